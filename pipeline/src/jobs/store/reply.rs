//! What a store answers to each change.

use serde::{Deserialize, Serialize};

use super::consumer::TypeHolder;
use crate::jobs::model::{JobError, RunDetails, State, limits};

/// The answer to one [`Change`](super::Change).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum ChangeReply {
    Done,
    NotFound,
    /// The claim's token did not match, or another process has fired the schedule already.
    Stale,
    /// The job is in this state, which the change's guard does not allow.
    WrongState(State),
    /// The checkpoint was recorded, but the job is being cancelled.
    Cancelling,
    /// The job has [`limits::SIGNALS`] signals already.
    TooManySignals,
    /// The job was added, or its key was there already. `last_event` is the number of the last event before the write.
    Saved {
        id: u64,
        last_event: u64,
    },
    /// The claim got these jobs, which may be none.
    Claimed {
        jobs: Vec<ClaimedJob>,
        /// Whether the claim ended for another reason than a lack of jobs or a limit of the type.
        may_have_more: bool,
        /// In how many milliseconds the type's rate limit allows another job, if it allows none now.
        rate_wait: Option<u64>,
        last_event: u64,
        /// The store's time.
        now: u64,
    },
    /// Another consumer holds the type.
    Held(TypeHolder),
    /// The leases were renewed, except for the claims with these indices.
    Renewed {
        lost: Vec<usize>,
    },
    /// Some groups were woken. If more may follow, this is the key of the last.
    Woken {
        last_key: Option<String>,
    },
    /// A sweep ran at the time `now`. `next_due` is when the next job or schedule is due.
    Swept {
        now: u64,
        next_due: Option<u64>,
        has_due_schedule: bool,
        lost: Vec<LostLease>,
    },
}

impl ChangeReply {
    /// Returns the jobs that the change has claimed.
    pub fn claimed_jobs(&mut self) -> &mut [ClaimedJob] {
        match self {
            Self::Claimed { jobs, .. } => jobs,
            _ => &mut [],
        }
    }

    /// Turns the reply to a change of job `id` into its caller's result.
    pub fn into_result(self, id: u64) -> Result<(), JobError> {
        match self {
            Self::NotFound => Err(JobError::NotFound(id)),
            Self::Stale => Err(JobError::Stale(id)),
            Self::WrongState(state) => Err(JobError::WrongState { id, state }),
            Self::TooManySignals => Err(JobError::TooManySignals(id)),
            _ => Ok(()),
        }
    }
}

/// A job that a claim has made active.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClaimedJob {
    pub id: u64,
    pub attempts: u32,
    pub lost_leases: u32,
    /// Whether the job has failed by losing its leases, so that only its undo and its failure hook are left.
    pub is_failing: bool,
    pub run: RunFlags,
    pub definition: String,
}

/// What an attempt has to know of its job's [`RunDetails`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunFlags {
    pub has_entries: bool,
    pub has_checkpoints: bool,
    /// Whether the job has been cancelled, so that the attempt only undoes its steps.
    pub is_cancelled: bool,
}

impl From<&RunDetails> for RunFlags {
    fn from(run: &RunDetails) -> Self {
        let RunDetails { has_entries, has_checkpoints, cancellation, .. } = *run;
        Self { has_entries, has_checkpoints, is_cancelled: cancellation.is_some() }
    }
}

impl ClaimedJob {
    /// Whether one more lost lease could fail the job. It must then be clear that no other job killed the process.
    pub fn must_run_alone(&self) -> bool {
        !self.is_failing && self.lost_leases + 1 >= limits::LOST_LEASES
    }
}

/// A job that a sweep took from its worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LostLease {
    pub id: u64,
    pub job_type: String,
    /// Whether the job failed for good, rather than going back to the queue.
    pub has_failed: bool,
}

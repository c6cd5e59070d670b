//! A job in the form in which a store returns it.

use serde::{Deserialize, Serialize};

use super::run_details::{Cancellation, RunDetails};
use super::state::{Priority, State};
use super::substate::Substate;

/// All that a store keeps of one job, except its log and its entries.
#[derive(Debug, PartialEq)]
pub(crate) struct StoredJob {
    pub id: u64,
    pub status: JobStatus,
    /// The JSON of its [`JobDefinition`](super::JobDefinition).
    pub definition: String,
    pub result: Option<String>,
    pub error: Option<String>,
}

/// The part of a job that changes. PostgreSQL keeps it as a MessagePack array, so new fields go last.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobStatus {
    pub job_type: String,
    pub state: State,
    pub priority: Priority,
    /// How many of the job's attempts have failed.
    pub attempts: u32,
    pub lost_leases: u32,
    pub progress: u8,
    /// The token of the job's latest claim, or 0 if it has had none. The claim holds only while the job is active.
    pub token: u64,
    /// When the job is promoted if it is delayed, loses its lease if it is active, or is pruned if it is complete.
    /// Otherwise it is 0.
    pub due_at: u64,
    /// How many lines the job's log has ever had.
    pub lines: u64,
    /// How many milliseconds the last attempt took. The times below are milliseconds since the epoch.
    pub duration: u64,
    pub created_at: u64,
    /// When the job was or will be due to run.
    pub promote_at: u64,
    pub started_at: u64,
    pub updated_at: u64,
    pub failed_at: u64,
    /// The length of the job's definition, which bounds a claim.
    pub bytes: usize,
    pub details: JobDetails,
}

/// The part of a status that has its default in most jobs. It is kept as a MessagePack array, so new fields go last.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct JobDetails {
    /// While the job is active, how long its worker gets to renew the lease after an outage. `store/lease.rs` has the
    /// rules.
    pub grace: u64,
    /// Whether the job is active, and the only one that runs in its worker's process.
    pub is_alone: bool,
    /// Whether the job runs alone, in a worker that has a hook for its final failure.
    pub has_failure_hook: bool,
    /// Whether the job has lost its last lease, and is claimed once more only so that its failure hook is called.
    pub is_failing: bool,
    /// Whether the job has failed because an operator cancelled it.
    pub is_cancelled: bool,
    pub group: Option<String>,
    pub sequence: Option<SequenceMember>,
    /// The key by which a newer job replaces this one. The job has it only until its first delay ends.
    pub debounce_key: Option<String>,
    pub run: Option<Box<RunDetails>>,
}

/// A job's place in its sequence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SequenceMember {
    pub key: String,
    /// Whether the job leaves the sequence when it fails for good.
    pub continues_after_failure: bool,
    /// A number that orders the sequence's jobs, or 0 if the job has left the sequence.
    pub position: u64,
    /// Whether an earlier job is still in the sequence.
    pub is_blocked: bool,
}

/// The keys that decide when a job runs, relative to the other jobs of its type.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct QueueingKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence: Option<String>,
    /// Whether the rest of the sequence goes on if this job fails for good.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues_after_failure: bool,
    /// The key of the delayed job that this one replaces. It has an effect only together with a delay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debounce_key: Option<String>,
}

impl JobStatus {
    /// Returns the details of the job's run, and gives the job some if it has none.
    pub fn run_mut(&mut self) -> &mut RunDetails {
        self.details.run.get_or_insert_default()
    }

    /// Returns whether a worker must undo the job's steps before the job can fail.
    pub fn needs_undo(&self) -> bool {
        self.details.run.as_ref().is_some_and(|run| run.needs_undo)
    }

    pub fn cancellation(&self) -> Option<Cancellation> {
        self.details.run.as_ref()?.cancellation
    }

    /// Returns whether an earlier job of the job's sequence keeps it from running.
    pub fn is_blocked(&self) -> bool {
        self.details.sequence.as_ref().is_some_and(|member| member.is_blocked)
    }

    /// Returns whether the job is the first of those that are in its sequence.
    pub fn leads_sequence(&self) -> bool {
        self.details.sequence.as_ref().is_some_and(|member| member.position > 0 && !member.is_blocked)
    }

    /// Returns whether the job has failed for good, and keeps the rest of its sequence waiting.
    pub fn holds_sequence(&self) -> bool {
        self.state == State::Failed && self.leads_sequence()
    }

    /// Returns the job's substate, if the job is delayed or has failed. `queueing.lua` has the same rules.
    pub fn substate(&self) -> Option<Substate> {
        match self.state {
            State::Delayed => Some(match self.details.run.as_ref().and_then(|run| run.waiting.as_ref()) {
                Some(waiting) if waiting.is_stuck => Substate::Stuck,
                Some(_) => Substate::Waiting,
                None if self.attempts > 0 => Substate::Retrying,
                None => Substate::Scheduled,
            }),
            State::Failed if self.details.is_cancelled => Some(Substate::Cancelled),
            State::Failed if self.holds_sequence() => Some(Substate::HoldsSequence),
            State::Failed => Some(Substate::Errored),
            State::Inactive | State::Active | State::Complete => None,
        }
    }

    /// Returns since when an inactive job has been waiting for a worker.
    pub fn inactive_since(&self) -> u64 {
        let has_history = self.started_at > 0 || self.failed_at > 0;
        // A change of priority also sets `updated_at`, and an operator may have queued the job before it was due.
        if has_history { self.updated_at } else { self.promote_at.min(self.updated_at) }
    }
}

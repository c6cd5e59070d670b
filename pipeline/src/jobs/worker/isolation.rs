//! Runs a job that may kill its process apart from the process's other jobs.
//!
//! All jobs of a process lose their leases when it dies, so a lost lease does not show which job was at fault. A job
//! therefore fails for its lost leases only if the store knew it to be alone. A job that has lost enough leases is a
//! suspect: its process stops claiming, the running jobs end, and the suspect starts alone.
//!
//! Jobs can run for days, or wait for each other, so the suspect holds the others up only for a limited time. That
//! limit doubles with each lost lease, so that a job that kills its process late is found too.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::logging;
use crate::jobs::client::occupancy::{self, ClaimPause, ExclusiveGuard, RunningGuard, SuspectGuard};
use crate::jobs::client::{Job, POLL_INTERVAL};
use crate::jobs::model::limits;
use crate::jobs::store::Change;

/// The limit before any doubling is two leases, but no more than this.
const FIRST_LIMIT: Duration = Duration::from_secs(60);
/// The longest time for which a suspect runs before other jobs may start.
const LONGEST_TURN: Duration = Duration::from_secs(3600);
/// The longest time for which a suspect waits for the running jobs to end.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A suspect that could not be alone, and goes back to the queue for this long.
pub(super) struct Postponed(pub Duration);

/// The plan to run one claimed job alone. The process claims no jobs from the moment that it is made.
pub(super) struct Isolation {
    /// Keeps the process's workers from claiming, until the suspect has had its turn.
    pause: Option<ClaimPause>,
    _suspect: SuspectGuard,
    token: u64,
    lost_leases: u32,
    /// The limit before any doubling.
    first_limit: Duration,
    /// Whether the worker has a failure hook, which has to be called before a lost lease can fail the job.
    has_failure_hook: bool,
}

impl Isolation {
    /// Makes the plan for a job that was claimed under `token`, and pauses all claims.
    pub fn new(token: u64, lost_leases: u32, lease: Duration, has_failure_hook: bool) -> Self {
        let first_limit = (lease * 2).min(FIRST_LIMIT);
        Self {
            _suspect: SuspectGuard::new(),
            pause: Some(ClaimPause::new()),
            token,
            lost_leases,
            first_limit,
            has_failure_hook,
        }
    }

    /// Runs the job's `work` once the other jobs have ended.
    ///
    /// If they do not end in time, a job that has just become a suspect runs beside them, since most crashes are no
    /// job's fault. A job that has lost yet another lease is postponed instead, so that it cannot go on killing them.
    pub async fn run<T>(mut self, job_type: &str, job: &Job, work: impl Future<Output = T>) -> Result<T, Postponed> {
        logging::suspect(job_type, job, self.lost_leases);
        let wait = self.doubled_limit(occupancy::failed_waits()).min(LONGEST_WAIT);
        let (running, mut exclusive) = match occupancy::start_alone(wait).await {
            Some((running, exclusive)) => (running, Some(exclusive)),
            None if self.lost_leases >= limits::LOST_LEASES => {
                logging::not_alone(job_type, job, "goes back to the queue, and will try again");
                return Err(Postponed(occupancy::until_next_wait().max(self.first_limit)));
            }
            None => {
                logging::not_alone(job_type, job, "runs beside them");
                self.pause = None;
                (occupancy::start().await, None)
            }
        };
        if exclusive.is_some() {
            self.record_alone(job, true).await;
        }

        let mut work = pin!(work);
        let output = tokio::select! {
            output = &mut work => output,
            never = self.track_other_jobs(job, &running, &mut exclusive) => never,
        };
        // The job's outcome is not recorded yet, and a job that starts next could kill the process before it is.
        if exclusive.is_some() {
            self.record_alone(job, false).await;
        }
        Ok(output)
    }

    /// Lets other jobs start once the suspect has had its turn, and keeps the store informed of whether it is alone.
    async fn track_other_jobs<T>(
        &mut self,
        job: &Job,
        running: &RunningGuard,
        exclusive: &mut Option<ExclusiveGuard>,
    ) -> T {
        if exclusive.is_some() {
            // The turn doubles with each lease that the job has lost since it became a suspect.
            let turn = self.doubled_limit(self.lost_leases + 1 - limits::LOST_LEASES).min(LONGEST_TURN);
            let _ = timeout(turn, occupancy::until_a_handler_awaits_a_job()).await;
            self.pause = None;
        }
        loop {
            if exclusive.is_some() {
                occupancy::until_a_job_wants_to_start().await;
                self.record_alone(job, false).await;
                *exclusive = None;
            }
            // The pause keeps a stream of short jobs from costing two more writes each.
            sleep(POLL_INTERVAL).await;
            *exclusive = Some(running.until_alone().await);
            self.record_alone(job, true).await;
        }
    }

    /// Tells the store whether the job is alone. It gives up after a while, as the other workers of the process may
    /// have stores that work.
    async fn record_alone(&self, job: &Job, is_alone: bool) {
        let recording = async {
            let Self { token, has_failure_hook, .. } = *self;
            let change = Change::SetAlone { id: job.id(), token, is_alone, has_failure_hook };
            while job.queue().write_one(change.clone()).await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
        };
        let _ = timeout(self.first_limit, recording).await;
    }

    /// Returns the first limit, doubled that many times.
    fn doubled_limit(&self, times: u32) -> Duration {
        self.first_limit.saturating_mul(2_u32.saturating_pow(times))
    }
}

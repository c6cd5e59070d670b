//! Puts off a job whose checkpoints do not fit this worker's code.
//!
//! During a rollout, another worker may have code that fits, and after a mistake a later deploy will. So the job uses
//! no attempt, and comes back after a wait that doubles for as long as the reason stays the same.

use std::time::Duration;

use super::logging;
use crate::Backoff;
use crate::core::{millis, truncate};
use crate::jobs::client::Job;
use crate::jobs::model::{State, Waiting, limits};
use crate::jobs::store::{RunUpdate, Suspension, Transition};

/// The name of the entry that holds how often the job has been put off, and after a space the reason.
const ENTRY: &str = "stuck";
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Turns the job's `release` into a wait that shows the reason.
pub(super) async fn postpone(job_type: &str, job: &Job, reason: &str, release: Transition) -> Transition {
    let reason = truncate(reason, limits::LINE_BYTES);
    let entries = job.queue().0.store.entries(job.id()).await.unwrap_or_default();
    let earlier = entries.iter().find(|(name, _)| name == ENTRY).and_then(|(_, value)| value.split_once(' '));
    let earlier_count = earlier.filter(|&(_, earlier)| earlier == reason).and_then(|(count, _)| count.parse().ok());
    let count = earlier_count.unwrap_or(0_u32).saturating_add(1);
    if count == 1 {
        logging::stuck(job_type, job, &reason);
        job.log(format!("stuck | {reason}"));
    }

    let wait = Backoff::exponential(Duration::from_secs(1)).capped(LONGEST_WAIT).delay_after(count);
    let update = RunUpdate { entries: vec![(ENTRY.into(), format!("{count} {reason}"))], ..RunUpdate::default() };
    let waiting =
        Waiting { reason: format!("code that fits its checkpoints: {reason}"), is_stuck: true, wake_after: 0 };
    let suspension = Suspension { waiting, until: Some(job.store_time() + millis(wait)), children: Vec::new() };
    Transition { to: State::Delayed, update: Some(update.into()), suspension: Some(suspension.into()), ..release }
}

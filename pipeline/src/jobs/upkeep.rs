//! What has to happen when its time comes. Every open queue does it; the store lets only one of them win.

use std::sync::Weak;
use std::time::Duration;

use tokio::sync::broadcast;

use super::events::{Hint, woken};
use super::queue::{POLL, Shared};
use super::storage::{Change, Happening, Reply};
use super::{JobError, Queue, limits};
use crate::core::report;

pub(super) async fn run(queue: Weak<Shared>, mut hints: broadcast::Receiver<Hint>) {
    let mut is_failing = false;
    while let Some(queue) = Queue::upgrade(&queue) {
        let wait = sweep(queue).await;
        if let (Err(error), false) = (&wait, is_failing) {
            report(format_args!("the job queue's upkeep failed, and will keep trying: {error}"));
        }
        is_failing = wait.is_err();
        woken(&mut hints, wait.unwrap_or(POLL).min(POLL), |event| event.happening == Happening::Delayed).await;
    }
}

/// Deals with a batch of what is due, and says how long it is until more is.
async fn sweep(queue: Queue) -> Result<Duration, JobError> {
    let change = Change::Sweep { limit: limits::BATCH, max_lost: limits::LOST_LEASES };
    let Reply::Swept { now, next_due, has_due_schedule } = queue.write_one(change).await? else { return Ok(POLL) };
    if has_due_schedule {
        queue.fire_schedules(now).await?;
    }
    Ok(next_due.map_or(POLL, |due| Duration::from_millis(due.saturating_sub(now))))
}

//! What has to happen when its time comes. Every open queue does it; the store lets only one of them win.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;

use super::events::{Hint, woken};
use super::queue::{POLL, Shared};
use super::storage::{Change, Happening, Reply, Request};
use super::{JobError, Queue, limits, logging};
use crate::core::{report, warn};

pub(super) async fn run(queue: Weak<Shared>, mut hints: broadcast::Receiver<Hint>) {
    let (mut request, mut is_failing, mut bad_schedule) = (Request::first(), false, None);
    while let Some(queue) = Queue::upgrade(&queue) {
        request = request.next();
        let wait = sweep(queue, request, &mut bad_schedule).await;
        match (&wait, is_failing) {
            (Err(error), false) => warn(format_args!("the job queue cannot use its store, and keeps trying: {error}")),
            (Ok(_), true) => warn(format_args!("the job queue can use its store again")),
            _ => {}
        }
        is_failing = wait.is_err();
        woken(&mut hints, wait.unwrap_or(POLL).min(POLL), |event| event.happening == Happening::Delayed).await;
    }
}

/// Deals with a batch of the jobs that are due, and says how long it is until more are.
async fn sweep(queue: Queue, request: Request, bad_schedule: &mut Option<JobError>) -> Result<Duration, JobError> {
    // The writer would hold a sweep through an outage, and so hide the outage from the log.
    let replies = queue.0.store.write(request, Arc::new([Change::Sweep { limit: limits::BATCH }])).await?;
    let Some(Reply::Swept { now, next_due, has_due_schedule, lost }) = replies.into_iter().next() else {
        return Ok(POLL);
    };
    logging::lost_leases(&lost);
    // A schedule that cannot fire is told of once, and holds nothing else up.
    if has_due_schedule
        && let Err(error) = queue.fire_schedules(now).await
        && bad_schedule.replace(error.clone()).as_ref() != Some(&error)
    {
        report(format_args!("a schedule could not fire: {error}"));
    }
    Ok(next_due.map_or(POLL, |due| Duration::from_millis(due.saturating_sub(now))))
}

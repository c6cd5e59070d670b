//! What has to happen when its time comes. Every open queue does it; the store lets only one of them win.

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;

use super::events::{Hint, woken};
use super::queue::{POLL, Shared};
use super::storage::{Change, Happening, Reply, Request};
use super::{JobError, Queue, limits};
use crate::core::{report, warn};

/// After an outage, live workers get this long to renew their leases before any are taken from them.
const GRACE: Duration = Duration::from_secs(1);

pub(super) async fn run(queue: Weak<Shared>, mut hints: broadcast::Receiver<Hint>) {
    let (mut request, mut is_failing, mut bad_schedule) = (Request::first(), false, None);
    while let Some(queue) = Queue::upgrade(&queue) {
        request = request.next();
        let wait = sweep(queue, request, if is_failing { 0 } else { limits::BATCH }, &mut bad_schedule).await;
        match (&wait, is_failing) {
            (Err(error), false) => warn(format_args!("the job queue's upkeep failed, and will keep trying: {error}")),
            (Ok(_), true) => tokio::time::sleep(GRACE).await,
            _ => {}
        }
        is_failing = wait.is_err();
        woken(&mut hints, wait.unwrap_or(POLL).min(POLL), |event| event.happening == Happening::Delayed).await;
    }
}

/// Deals with up to `limit` jobs that are due, and says how long it is until more are.
async fn sweep(
    queue: Queue,
    request: Request,
    limit: usize,
    bad_schedule: &mut Option<JobError>,
) -> Result<Duration, JobError> {
    // Not through the writer, which would hold it through an outage and deliver it first.
    let sweep = Arc::new([Change::Sweep { limit, max_lost: limits::LOST_LEASES }]);
    let Some(Reply::Swept { now, next_due, has_due_schedule }) = queue.0.store.write(request, sweep).await?.pop()
    else {
        return Ok(POLL);
    };
    // A schedule that cannot fire is told of once, and holds nothing else up.
    if has_due_schedule
        && let Err(error) = queue.fire_schedules(now).await
        && bad_schedule.replace(error.clone()).as_ref() != Some(&error)
    {
        report(format_args!("a schedule could not fire: {error}"));
    }
    Ok(next_due.map_or(POLL, |due| Duration::from_millis(due.saturating_sub(now))))
}

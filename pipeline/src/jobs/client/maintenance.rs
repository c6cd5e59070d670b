//! The background task that promotes delayed jobs, ends lost leases, prunes complete jobs and fires schedules.
//!
//! Every open queue runs one. Each sweep is a transaction, so the store lets only one of them deal with a given job.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::broadcast;

use super::hints::{Hint, POLL_INTERVAL, wait_for_hint};
use super::queue::{Queue, QueueInner};
use crate::core::{join_with_commas, report, warn};
use crate::jobs::model::{JobError, LoopTimer, limits};
use crate::jobs::store::{Change, ChangeReply, LostLease, RequestId, StoredEventKind};

/// The most ids that one line of the application's log names.
const NAMED_IDS: usize = 20;

/// Sweeps whenever something falls due, and at least every [`POLL_INTERVAL`], until the queue is dropped.
pub(super) async fn run_maintenance(
    inner: Weak<QueueInner>,
    mut hints: broadcast::Receiver<Hint>,
    mut timer: LoopTimer,
) {
    let mut request = RequestId::first();
    let mut is_store_failing = false;
    let mut last_schedule_error = None;
    while let Some(inner) = inner.upgrade() {
        request = request.next();
        let wait = match sweep(Queue(inner), request, &mut last_schedule_error).await {
            Ok(until_next_due) => {
                if is_store_failing {
                    warn(format_args!("the job queue can use its store again"));
                }
                is_store_failing = false;
                until_next_due.min(POLL_INTERVAL)
            }
            Err(error) => {
                if !is_store_failing {
                    warn(format_args!("the job queue cannot use its store, and keeps trying: {error}"));
                }
                is_store_failing = true;
                POLL_INTERVAL
            }
        };
        wait_for_hint(&mut hints, timer.sleep(wait), |event| event.kind == StoredEventKind::Delayed).await;
    }
}

/// Deals with a batch of the jobs that are due, fires the due schedules, and returns the time until more is due.
async fn sweep(
    queue: Queue,
    request: RequestId,
    last_schedule_error: &mut Option<JobError>,
) -> Result<Duration, JobError> {
    // The sweep bypasses the queue's writer, which would hold it through an outage and so hide the outage from the log.
    let replies = queue.0.store.write(request, Arc::new([Change::Sweep { limit: limits::BATCH }])).await?;
    let Some(ChangeReply::Swept { now, next_due, has_due_schedule, lost }) = replies.into_iter().next() else {
        return Ok(POLL_INTERVAL);
    };
    log_lost_leases(&lost);
    // A schedule that cannot fire is reported once, and holds nothing else up.
    if has_due_schedule
        && let Err(error) = queue.fire_schedules(now).await
        && last_schedule_error.as_ref() != Some(&error)
    {
        report(format_args!("a schedule could not fire: {error}"));
        *last_schedule_error = Some(error);
    }
    Ok(next_due.map_or(POLL_INTERVAL, |due| Duration::from_millis(due.saturating_sub(now))))
}

/// Logs the leases that a sweep has taken. A worker can die with thousands, so the jobs that run again share a line.
fn log_lost_leases(lost: &[LostLease]) {
    let mut requeued = BTreeMap::<&str, Vec<u64>>::new();
    for LostLease { id, job_type, has_failed } in lost {
        if *has_failed {
            report(format_args!("job {id} of type `{job_type}` failed for good: {}", limits::lost_leases_error()));
        } else {
            requeued.entry(job_type).or_default().push(*id);
        }
    }
    for (job_type, ids) in requeued {
        let mut named = join_with_commas(ids.iter().take(NAMED_IDS));
        if ids.len() > NAMED_IDS {
            named += &format!(" and {} more", ids.len() - NAMED_IDS);
        }
        warn(format_args!(
            "a worker died or stalled, so these jobs of type `{job_type}` lost their lease and will run again: {named}"
        ));
    }
}

//! The maintenance task that keeps only so many complete or failed jobs of each type. It runs only if a count is set.
//!
//! The task runs apart from the sweeps, because a long pause between sweeps would look like an outage to the store.

use std::sync::Weak;
use std::time::Duration;

use super::admin::Listing;
use super::bulk::Selection;
use super::queue::{Queue, QueueInner};
use crate::jobs::model::{JobError, LoopTimer, State};

/// The time between two looks at the counts.
const INTERVAL: Duration = Duration::from_secs(5);

/// Removes the jobs that are over the counts, until the queue is dropped.
pub(super) async fn run_retention(inner: Weak<QueueInner>, mut timer: LoopTimer) {
    while let Some(inner) = inner.upgrade() {
        // The sweeps report a store that fails, and the next pass removes what this one has left.
        let _ = remove_excess(Queue(inner)).await;
        timer.sleep(INTERVAL).await;
    }
}

async fn remove_excess(queue: Queue) -> Result<(), JobError> {
    let settings = &queue.0.settings;
    for job_type in queue.types().await? {
        for (state, kept) in [(State::Complete, settings.max_complete), (State::Failed, settings.max_failed)] {
            let Some(kept) = kept.filter(|&kept| job_type.counts.of(state) > kept) else { continue };
            // Counting from the newest job stays right even if another process removes jobs at the same time.
            let newest_excess = Listing::all().of_type(&job_type.name).in_state(state).newest_first().skip(kept);
            let Some(&last_id) = queue.ids(newest_excess.take(1)).await?.first() else { continue };
            let mut excess = Selection::all().of_type(&job_type.name).in_state(state);
            if state == State::Failed {
                excess = excess.sparing_sequences();
            }
            queue.remove_up_to(excess, last_id).await?;
        }
    }
    Ok(())
}

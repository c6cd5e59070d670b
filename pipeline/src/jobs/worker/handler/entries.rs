//! Reads the entries that earlier attempts, signals and children have left for an attempt.

use tokio::time::sleep;

use super::interface::HandlerOutcome;
use crate::core::warn;
use crate::jobs::client::{Job, POLL_INTERVAL};
use crate::store::StoreError;

/// Reads the job's entries, and waits for a store that fails. The error is the outcome of an attempt that was cancelled
/// meanwhile.
pub(super) async fn read_entries(job: &Job) -> Result<Vec<(String, String)>, HandlerOutcome> {
    if !job.claim().run_flags.has_entries {
        return Ok(Vec::new());
    }
    let mut has_warned = false;
    loop {
        let entries = tokio::select! {
            biased;
            () = job.cancelled() => return Err(HandlerOutcome::Cancelled),
            entries = job.queue().0.store.entries(job.id()) => entries,
        };
        match entries {
            Ok(entries) => return Ok(entries),
            // The queue's maintenance task reports an outage.
            Err(error) if has_warned || matches!(error, StoreError::Unavailable { .. }) => {}
            Err(error) => {
                has_warned = true;
                warn(format_args!(
                    "job {} cannot read what its earlier attempts did, and keeps trying: {error}",
                    job.id()
                ));
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

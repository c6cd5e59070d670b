//! How often a job has undone each of its calls. A call's uid depends on its count, so the counts outlive the attempt.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::time::sleep;

use super::interface::HandlerOutcome;
use crate::Error;
use crate::core::lock;
use crate::jobs::client::{Job, POLL_INTERVAL};
use crate::jobs::model::JobError;
use crate::jobs::store::{CallKey, Change};
use crate::jobs::worker::logging;
use crate::store::StoreError;

/// One attempt's copy of its job's undo counts. The default has none, and suits a pipeline that cannot undo.
#[derive(Default)]
pub(crate) struct UndoCounts(Mutex<HashMap<CallKey, u32>>);

impl UndoCounts {
    /// Reads the job's counts, and waits for a store that is unavailable. The error is the outcome of an attempt that
    /// must not start, because it was cancelled meanwhile or its uids cannot be known.
    pub(super) async fn read(job: &Job) -> Result<Self, HandlerOutcome> {
        loop {
            let counts = tokio::select! {
                biased;
                () = job.cancelled() => return Err(HandlerOutcome::Cancelled),
                counts = job.queue().0.store.undo_counts(job.id()) => counts,
            };
            match counts {
                Ok(counts) => return Ok(Self(Mutex::new(counts.into_iter().collect()))),
                // The queue's maintenance task reports the outage.
                Err(StoreError::Unavailable { .. }) => sleep(POLL_INTERVAL).await,
                Err(error) => {
                    let error = anyhow::Error::from(error).context("cannot read which steps the job has undone");
                    return Err(HandlerOutcome::Failed(error.into()));
                }
            }
        }
    }

    pub(super) fn get(&self, call: CallKey) -> u32 {
        lock(&self.0).get(&call).copied().unwrap_or(0)
    }

    /// Counts one more undo of the call in memory, and returns its new count.
    pub(super) fn increment(&self, call: CallKey) -> u32 {
        let mut counts = lock(&self.0);
        let count = counts.entry(call).or_default();
        *count = count.saturating_add(1);
        *count
    }
}

/// Writes a call's count, and returns once the store has it or the job is gone. Like the worker with an outcome, it
/// keeps trying after any error of the store, since the next attempt would otherwise reuse the call's uid.
pub(super) async fn store_undo_count(job_type: &str, job: &Job, call: CallKey, count: u32) -> Result<(), Error> {
    let mut has_warned = false;
    loop {
        match job.queue().write_one(Change::RaiseUndoCount { id: job.id(), call, count }).await {
            Ok(_) => return Ok(()),
            Err(error @ JobError::NoRuntime) => return Err(error.into()),
            Err(error) if !has_warned => {
                has_warned = true;
                logging::unrecorded_undo(job_type, job, &error);
            }
            Err(_) => {}
        }
        sleep(POLL_INTERVAL).await;
    }
}

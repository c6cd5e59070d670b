//! Keeps account of the work of one run that has no caller waiting for it.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::core::run::Run;
use crate::core::{lock, report};
use crate::{ComponentTag, Error};

/// How one background call ended, from [`Output::background`](crate::Output::background).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SinkOutcome {
    /// The call.
    pub tag: ComponentTag,
    /// `Ok` also if a handler recovered.
    pub result: Result<(), Error>,
}

#[derive(Default)]
pub(crate) struct TaskTracker {
    entries: Mutex<Entries>,
    idle: Notify,
}

#[derive(Default)]
struct Entries {
    pending: usize,
    outcomes: Vec<SinkOutcome>,
    /// Whether the foreground sinks end when their caller leaves, instead of going on.
    sinks_end_with_caller: bool,
}

impl TaskTracker {
    /// Whether no sink or blocking call of the run is under way.
    #[cfg(feature = "stream")]
    pub fn is_idle(&self) -> bool {
        lock(&self.entries).pending == 0
    }

    /// Makes the foreground sinks end when the run's future is dropped.
    #[cfg(feature = "stream")]
    pub fn cancel_sinks_with_caller(&self) {
        lock(&self.entries).sinks_end_with_caller = true;
    }

    pub(super) fn sinks_end_with_caller(&self) -> bool {
        lock(&self.entries).sinks_end_with_caller
    }

    pub async fn settled(&self) -> Vec<SinkOutcome> {
        loop {
            let idle = self.idle.notified();
            if let Entries { pending: 0, outcomes, .. } = &*lock(&self.entries) {
                return outcomes.clone();
            }
            idle.await;
        }
    }
}

/// Keeps [`TaskTracker::settled`] waiting while it lives.
pub(crate) struct Pending(Arc<TaskTracker>);

impl Pending {
    pub fn new(ledger: &Arc<TaskTracker>) -> Self {
        lock(&ledger.entries).pending += 1;
        Self(ledger.clone())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let mut entries = lock(&self.0.entries);
        entries.pending -= 1;
        if entries.pending == 0 {
            drop(entries);
            self.0.idle.notify_waiters();
        }
    }
}

/// Tells the run's ledger how a call ended. A failure is also logged, and kept for `close`.
pub(super) fn record(run: &Run, outcome: SinkOutcome) {
    if let SinkOutcome { tag, result: Err(error) } = &outcome {
        run.ticket.plans().for_each(|plan| plan.shutdown.note_failure(tag, error));
        let (sink, pipeline, uid) = (tag.id(), tag.pipeline_tag().pipeline(), tag.pipeline_tag().uid());
        report(format_args!(
            "background sink `{sink}` of pipeline `{pipeline}` failed in run {uid}: {:?}",
            error.to_string()
        ));
    }
    if let Some(ledger) = &run.output.ledger {
        lock(&ledger.entries).outcomes.push(outcome);
    }
}

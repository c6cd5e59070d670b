//! Keeps account of the work of one run that has no caller waiting for it.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tracing::dispatcher;
use tracing::subscriber::NoSubscriber;

use crate::core::error::contain;
use crate::core::lock;
use crate::core::run::Run;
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
pub(crate) struct Ledger {
    entries: Mutex<Entries>,
    idle: Notify,
}

#[derive(Default)]
struct Entries {
    pending: usize,
    outcomes: Vec<SinkOutcome>,
}

impl Ledger {
    pub async fn settled(&self) -> Vec<SinkOutcome> {
        loop {
            let idle = self.idle.notified();
            if let Entries { pending: 0, outcomes } = &*lock(&self.entries) {
                return outcomes.clone();
            }
            idle.await;
        }
    }
}

/// Keeps [`Ledger::settled`] waiting while it lives.
pub(crate) struct Pending(Arc<Ledger>);

impl Pending {
    pub fn new(ledger: &Arc<Ledger>) -> Self {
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
        log(tag, error);
    }
    if let Some(ledger) = &run.output.ledger {
        lock(&ledger.entries).outcomes.push(outcome);
    }
}

/// Nobody else will tell of this failure before `close`, so it must not vanish for want of a subscriber.
fn log(tag: &ComponentTag, error: &Error) {
    let (sink, pipeline) = (tag.id(), tag.pipeline_tag().pipeline());
    if dispatcher::get_default(|subscriber| subscriber.is::<NoSubscriber>()) {
        contain(|| eprintln!("background sink `{sink}` of pipeline `{pipeline}` failed: {error}"));
    } else {
        let run = tag.pipeline_tag().uid();
        tracing::error!(target: "pipeline", pipeline, sink, run, error = error.to_string(), "a background sink failed");
    }
}

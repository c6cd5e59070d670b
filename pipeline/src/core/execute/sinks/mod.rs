//! Calls the sinks of a run in written order.
//!
//! [`run_sinks`] awaits each foreground sink, and hands each background sink to [`BackgroundSinks`], which limits their
//! number and spawns them on the [`SinkExecutor`]. Once any sink has started, all of them must finish. So if the caller
//! drops the run, [`DetachOnDrop`] moves the remaining sinks to the executor too.

mod background;
mod executor;

use futures_util::future::BoxFuture;

pub(crate) use self::background::{BackgroundSinks, InOrderQueue};
use self::background::{detach_sinks, spawn_call};
pub(crate) use self::executor::LazyExecutor;
pub use self::executor::{SinkExecutor, SinkTask};
use super::call::Call;
use super::run::Run;
use crate::core::results::{RunFailure, Status};

/// Calls the run's sinks, in a way that lets them finish even if the returned future is dropped.
pub(crate) fn run_sinks(run: &Run) -> BoxFuture<'_, Result<(), Box<RunFailure>>> {
    Box::pin(async move {
        run.plan().background.wait_for_capacity().await;
        let fork = run.fork(None);
        let mut sinks = DetachOnDrop { run, rest: None };
        let result = sinks.rest.insert(Box::pin(async move { call_in_order(&fork).await })).await;
        sinks.rest = None;
        result
    })
}

/// Awaits or spawns each call of each sink, until a foreground call fails.
async fn call_in_order(run: &Run) -> Result<(), Box<RunFailure>> {
    for node in run.plan().sinks() {
        for index in 0..run.row_count(node) {
            let call = run.call(node, index);
            if !call.is_live() {
                continue;
            }
            if node.is_background() {
                spawn_call(&call).await;
            } else {
                // The guard lets a `close` that times out name this sink.
                let _in_flight = run.in_flight.fork(Some(node.position));
                call.execute().await.map_err(|error| RunFailure::of(&call, error))?;
            }
        }
    }
    Ok(())
}

impl Call<'_> {
    /// Returns whether a sink's call is due: it runs once, or its object was not discarded.
    pub(crate) fn is_live(&self) -> bool {
        self.node.kind.is_none() || self.row.is_live_at(self.node.position)
    }
}

/// Holds the sinks' future, which owns all that it uses, and passes it to the executor if the caller drops the run.
struct DetachOnDrop<'a> {
    run: &'a Run,
    rest: Option<BoxFuture<'static, Result<(), Box<RunFailure>>>>,
}

impl Drop for DetachOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take()
            && any_sink_started(self.run)
            && !self.run.output.tracker.as_ref().is_some_and(|tracker| tracker.sinks_end_with_caller())
        {
            detach_sinks(self.run, rest);
        }
    }
}

/// Returns whether any sink has started. After that, the sinks finish even if the caller drops the run.
pub(crate) fn any_sink_started(run: &Run) -> bool {
    let mut calls = run.plan().sinks().iter().flat_map(|node| run.calls(node));
    calls.any(|call| !matches!(call.cell().status(), Status::NotRun | Status::Skipped))
}

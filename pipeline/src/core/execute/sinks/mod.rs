//! Calls the sinks of a run in written order.
//!
//! [`start_sinks`] awaits each foreground sink, and hands each background sink to [`BackgroundSinks`], which limits
//! their number and spawns them on the [`SinkExecutor`]. Once any sink has started, all of them must finish. So their
//! future owns all that it uses, and if the caller drops the run, [`detach_sinks`] moves it to the executor too. Only
//! then is it counted as work in the background. If all sinks are background sinks, [`try_spawn_sinks`] can start
//! them without that future.

mod background;
mod executor;
mod in_order;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;

pub(crate) use self::background::BackgroundSinks;
use self::background::spawn_call;
pub(super) use self::background::{detach_sinks, detach_undo, record_failure, try_spawn_sinks};
pub(crate) use self::executor::LazyExecutor;
pub use self::executor::{SinkExecutor, SinkTask};
pub(crate) use self::in_order::{InOrderQueue, QueuedCall};
use super::call::{CallSeries, EarlyEnd};
use super::plan::PlanNode;
use super::run::{FuturePool, RecycledFuture, Run, run_ordered};
use crate::core::base::lock;
use crate::core::results::{RunFailure, Status};

/// The future that calls all sinks of a run.
pub(crate) type SinksFuture = RecycledFuture<(), Result<(), Box<RunFailure>>>;

/// Returns the future that calls the run's sinks.
#[inline]
pub(crate) fn start_sinks(run: &Run) -> SinksFuture {
    thread_local!(static POOL: FuturePool<(), Result<(), Box<RunFailure>>> = const { FuturePool::new(Vec::new()) });
    let new_future = |run: &Run, ()| {
        let run = run.share();
        async move { call_in_order(&run).await }
    };
    RecycledFuture::new(&POOL, new_future, run, ())
}

/// Awaits or spawns each call of each sink, until a foreground call fails.
async fn call_in_order(run: &Run) -> Result<(), Box<RunFailure>> {
    let plan = run.plan();
    if plan.background.has_detached_runs() {
        Box::pin(plan.background.wait_for_capacity()).await;
    }
    for node in plan.sinks() {
        if node.side_by_side > 1 && node.kind.is_some() && !node.is_background() {
            Box::pin(call_side_by_side(run, node)).await?;
            continue;
        }
        for index in 0..run.row_count(node) {
            let call = run.call(node, index);
            if node.is_background() {
                spawn_call(&call).await;
                continue;
            }
            let mut series = CallSeries::of(call);
            let mut calling = pin!(series.run());
            // The guard lets a `close` that times out name this sink. An async call needs it only if it waits.
            let mut in_flight = node.runs_inline.then(|| run.in_flight.name_call(node.position));
            let named_while_waiting = poll_fn(|context| {
                let poll = calling.as_mut().poll(context);
                if poll.is_pending() && in_flight.is_none() && !node.counts_own_calls() {
                    in_flight = Some(run.in_flight.name_call(node.position));
                }
                poll
            });
            named_while_waiting.await.map_err(EarlyEnd::into_failure)?;
        }
    }
    Ok(())
}

/// Calls a batched sink for all objects at once. After a failure no further call starts, but those that have started go
/// on, and the failure of the first object is returned.
async fn call_side_by_side(run: &Run, node: &PlanNode) -> Result<(), Box<RunFailure>> {
    let failures: &Mutex<Vec<Box<RunFailure>>> = &Mutex::default();
    let call_for = |index| async move {
        if lock(failures).is_empty()
            && let Err(end) = CallSeries::of(run.call(node, index)).run().await
        {
            lock(failures).push(end.into_failure());
        }
        Ok::<(), ()>(())
    };
    let _ = run_ordered(run.row_count(node), node.side_by_side, call_for).await;
    lock(failures).drain(..).min_by_key(|failure| failure.object_index).map_or(Ok(()), Err)
}

/// Returns whether any sink has started. After that, the sinks finish even if the caller drops the run.
pub(crate) fn any_sink_started(run: &Run) -> bool {
    let mut calls = run.plan().sinks().iter().flat_map(|node| run.calls(node));
    calls.any(|call| !matches!(call.cell().status(), Status::NotRun | Status::Skipped))
}

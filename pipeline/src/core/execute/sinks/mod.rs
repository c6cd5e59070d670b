//! Calls the sinks of a run in written order.
//!
//! [`start_sinks`] awaits each foreground sink, and hands each background sink to [`BackgroundSinks`], which limits
//! their number and spawns them on the [`SinkExecutor`]. Once any sink has started, all of them must finish. So their
//! future owns all that it uses, and if the caller drops the run, [`detach_sinks`] moves it to the executor too. Only
//! then is it counted as work in the background.

mod background;
mod executor;
mod in_order;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Mutex;

pub(crate) use self::background::BackgroundSinks;
use self::background::spawn_call;
pub(super) use self::background::{detach_sinks, detach_undo, record_failure};
pub(crate) use self::executor::LazyExecutor;
pub use self::executor::{SinkExecutor, SinkTask};
pub(crate) use self::in_order::{InOrderQueue, QueuedCall};
use super::call::{BlockingThread, Call, CallStart, ClockReading};
use super::plan::PlanNode;
use super::run::{FuturePool, RecycledFuture, Run, run_ordered};
use crate::core::base::lock;
use crate::core::results::{Error, RunFailure, Status};

/// The future that calls all sinks of a run.
pub(crate) type SinksFuture = RecycledFuture<Result<(), Box<RunFailure>>>;

/// Returns the future that calls the run's sinks.
#[inline]
pub(crate) fn start_sinks(run: &Run) -> SinksFuture {
    thread_local!(static POOL: FuturePool<Result<(), Box<RunFailure>>> = const { FuturePool::new(Vec::new()) });
    RecycledFuture::new(&POOL, call_in_order, run.share())
}

/// Awaits or spawns each call of each sink, until a foreground call fails.
async fn call_in_order(run: Run) -> Result<(), Box<RunFailure>> {
    let plan = run.plan();
    if plan.background.has_detached_runs() {
        Box::pin(plan.background.wait_for_capacity()).await;
    }
    let clock = &mut ClockReading::default();
    for node in plan.sinks() {
        if node.side_by_side > 1 && node.kind.is_some() && !node.is_background() {
            clock.expire();
            Box::pin(call_side_by_side(&run, node)).await?;
            continue;
        }
        for index in 0..run.row_count(node) {
            let call = run.call(node, index);
            if !call.is_live() {
                continue;
            }
            let result = match call.start(clock) {
                CallStart::Ended(result) => result,
                CallStart::MustWait(condition_error) if node.is_background() => {
                    spawn_call(&call, condition_error).await;
                    clock.expire();
                    continue;
                }
                CallStart::MustWait(condition_error) => {
                    let thread = BlockingThread::default();
                    let mut finishing = pin!(call.finish(condition_error, &thread, clock));
                    // The guard lets a `close` that times out name this sink. Only a call that waits needs it.
                    let mut in_flight = None;
                    poll_fn(|context| {
                        let poll = finishing.as_mut().poll(context);
                        if poll.is_pending() && in_flight.is_none() && !node.counts_own_calls() {
                            in_flight = Some(run.in_flight.name_call(node.position));
                        }
                        poll
                    })
                    .await
                }
            };
            result.map_err(|error| RunFailure::of(&call, error))?;
        }
    }
    Ok(())
}

/// Calls a batched sink for all objects at once. After a failure no further call starts, but those that have started go
/// on, and the failure of the first object is returned.
async fn call_side_by_side(run: &Run, node: &PlanNode) -> Result<(), Box<RunFailure>> {
    let failures: &Mutex<Vec<(usize, Error)>> = &Mutex::default();
    let call_for = |index| async move {
        let call = run.call(node, index);
        if call.is_live() && lock(failures).is_empty() {
            let clock = &mut ClockReading::default();
            if let CallStart::MustWait(condition_error) = call.start(clock)
                && let Err(error) = call.finish(condition_error, &BlockingThread::default(), clock).await
            {
                lock(failures).push((index, error));
            }
        }
        Ok::<(), ()>(())
    };
    let _ = run_ordered(run.row_count(node), node.side_by_side, call_for).await;
    match lock(failures).drain(..).min_by_key(|&(index, _)| index) {
        Some((index, error)) => Err(RunFailure::of(&run.call(node, index), error)),
        None => Ok(()),
    }
}

impl Call<'_> {
    /// Returns whether a sink's call is due: it runs once, or its object was not discarded.
    #[inline]
    pub(crate) fn is_live(&self) -> bool {
        self.node.kind.is_none() || self.row.is_live_at(self.node.position)
    }
}

/// Returns whether any sink has started. After that, the sinks finish even if the caller drops the run.
pub(crate) fn any_sink_started(run: &Run) -> bool {
    let mut calls = run.plan().sinks().iter().flat_map(|node| run.calls(node));
    calls.any(|call| !matches!(call.cell().status(), Status::NotRun | Status::Skipped))
}

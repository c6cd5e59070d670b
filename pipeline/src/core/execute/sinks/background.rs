//! Hands calls to the sink executor, within its capacity.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio::task::unconstrained;
use tracing::instrument::WithSubscriber;

use super::SinksFuture;
use super::executor::LazyExecutor;
use crate::core::base::{contain, report};
use crate::core::execute::call::{Call, CallSeries, runtime};
use crate::core::execute::plan::Dispatch;
use crate::core::execute::run::{ForkedRun, FuturePool, RecycledFuture, Run};
use crate::core::lineage::ComponentTag;
use crate::core::results::{Error, FailedUndo, Fault, SinkOutcome, Status, WorkKind};

/// A pipeline's sink executor, and the limit on the work that is outstanding there.
pub(crate) struct BackgroundSinks {
    /// The user's executor. Without one, the caller's tokio runtime is used.
    executor: Option<LazyExecutor>,
    /// One permit for each background call that may still be started.
    permits: Semaphore,
    /// The number of runs whose sinks or undos go on after the caller dropped them. Those have begun and cannot wait
    /// for a permit, so later runs wait before their first sink instead.
    detached_runs: AtomicUsize,
    /// Wakes those later runs whenever a background task ends.
    capacity_freed: Notify,
}

impl BackgroundSinks {
    pub fn new(executor: Option<LazyExecutor>, capacity: usize) -> Self {
        let permits = Semaphore::new(capacity.min(Semaphore::MAX_PERMITS));
        Self { executor, permits, detached_runs: AtomicUsize::new(0), capacity_freed: Notify::new() }
    }

    #[inline]
    pub(super) fn has_detached_runs(&self) -> bool {
        self.detached_runs.load(SeqCst) > 0
    }

    /// Waits while detached runs fill the capacity that background calls have left.
    pub(crate) async fn wait_for_capacity(&self) {
        while self.has_detached_runs() {
            let capacity_freed = self.capacity_freed.notified();
            if self.detached_runs.load(SeqCst) < self.permits.available_permits().max(1) {
                return;
            }
            capacity_freed.await;
        }
    }

    /// Starts a task on the executor. If the executor panics, the task is dropped, which reports it as abandoned.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = task.with_current_subscriber();
        let caller_runtime = runtime();
        let Some(executor) = &self.executor else { return drop(caller_runtime.spawn(task)) };
        let mut task = Box::pin(task);
        // The wrappers need tokio's timers, also on an executor that is not tokio.
        let task = Box::pin(poll_fn(move |context| {
            let _entered = Handle::try_current().is_err().then(|| caller_runtime.enter());
            task.poll_unpin(context)
        }));
        contain(|| executor.spawn(task));
    }

    /// Calls a sync sink's function on the executor.
    pub fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        match &self.executor {
            Some(executor) => contain(|| executor.spawn_blocking(job)),
            None => drop(runtime().spawn_blocking(job)),
        }
    }
}

/// If the call is due and its conditions hold, waits for a permit and starts the call on the executor.
pub(super) async fn spawn_call(call: &Call<'_>) {
    let Some(checked) = check(call) else { return };
    // The call has not started while it waits for a permit, which matters if the run is dropped meanwhile.
    let permit = call.run.plan().background.permits.acquire().await.expect("the semaphore is never closed");
    spawn_with_permit(call, checked, permit);
}

/// Starts all sinks of a run at once, if each is one call in the background and there is room for them. Returns whether
/// the sinks were started. Such a run never waits for its sinks, so it needs no future for them.
#[inline]
pub(crate) fn try_spawn_sinks(run: &Run) -> bool {
    let plan = run.plan();
    let sinks = plan.sinks();
    if !sinks.iter().all(|sink| sink.is_background() && sink.kind.is_none()) || plan.background.has_detached_runs() {
        return false;
    }
    // Unlike `try_acquire_many`, this uses the task's budget, so a caller in a loop lets the sinks run now and then.
    let Some(Ok(mut permits)) = plan.background.permits.acquire_many(sinks.len() as u32).now_or_never() else {
        return false;
    };
    for sink in sinks {
        let call = run.call(sink, 0);
        if let Some(checked) = check(&call) {
            spawn_with_permit(&call, checked, permits.split(1).expect("there is a permit for each sink"));
        }
    }
    true
}

/// Returns `None` if the call is not to be made. If a condition has panicked, the call consists of handling that error.
fn check(call: &Call<'_>) -> Option<Result<(), Error>> {
    // The resumer tests the conditions, unless it has recorded what came of them.
    if call.run.is_resumable() {
        return call.is_due().then_some(Ok(()));
    }
    match call.is_due().then(|| call.check_conditions())? {
        Ok(is_due) => is_due.then_some(Ok(())),
        Err(panic) => Some(Err(panic)),
    }
}

/// A background call that has its permit.
struct AdmittedCall {
    position: usize,
    index: usize,
    checked: Result<(), Error>,
}

fn spawn_with_permit(call: &Call<'_>, checked: Result<(), Error>, permit: SemaphorePermit<'_>) {
    // The future is in a box, because tokio copies a task several times.
    thread_local!(static POOL: FuturePool<AdmittedCall, ()> = const { FuturePool::new(Vec::new()) });
    permit.forget();
    call.cell().set_status(Status::Running);
    let admitted = AdmittedCall { position: call.node.position, index: call.row.index, checked };
    call.run.plan().background.spawn(RecycledFuture::new(&POOL, make_call, call.run, admitted));
}

/// Counts a background call and puts it in line, and returns the future that makes it and records its outcome.
fn make_call(run: &Run, AdmittedCall { position, index, checked }: AdmittedCall) -> impl Future<Output = ()> + use<> {
    let mut tracked = BackgroundTask {
        run: run.fork(Some(position), WorkKind::GoesOn),
        kind: BackgroundTaskKind::Call { position, index },
        is_recorded: false,
    };
    let mut queued = match &run.plan().nodes[position].dispatch {
        Dispatch::InOrder(queue) => Some(queue.push()),
        _ => None,
    };
    async move {
        if let Some(queued) = &mut queued {
            queued.wait().await;
        }
        let call = tracked.run.call(&tracked.run.plan().nodes[position], index);
        let mut series = CallSeries::of(call);
        series.checked = Some(checked);
        let result = {
            let mut finishing = pin!(series.run());
            poll_fn(|context| {
                if call.node.batcher.is_none() || queued.is_none() {
                    return finishing.as_mut().poll(context);
                }
                // The first poll makes the call a member of its batch. The next call may then join behind it, and the
                // batches keep the order among themselves.
                let poll = unconstrained(finishing.as_mut()).poll_unpin(context);
                queued = None;
                poll
            })
            .await
        };
        match result {
            Ok(()) => record_success(&call),
            Err(end) => record_failure(&tracked.run, call.tag().clone(), end.into_failure().error),
        }
        tracked.is_recorded = true;
        if series.thread.has_been_used() {
            Box::pin(series.thread.wait_until_idle()).await;
        }
        drop((queued, tracked));
    }
}

/// Moves the rest of a run's sinks to the executor. If one of them fails there, the run's steps are undone.
pub(crate) fn detach_sinks(run: &Run, rest: SinksFuture) {
    let mut tracked = BackgroundTask::detached(run, BackgroundTaskKind::DetachedSinks);
    run.plan().background.spawn(async move {
        match rest.await {
            Ok(()) => tracked.run.send_late_answer(),
            Err(failure) => {
                if let Some(tag) = failure.component {
                    record_failure(&tracked.run, tag, failure.error);
                }
                tracked.kind = BackgroundTaskKind::DetachedUndo;
                tracked.run.record_failed_undos(tracked.run.start_undo().await);
            }
        }
        tracked.is_recorded = true;
        drop(tracked);
    });
}

/// Moves the rest of a run's undo to the executor.
pub(crate) fn detach_undo(run: &Run, rest: BoxFuture<'static, Vec<FailedUndo>>) {
    let mut tracked = BackgroundTask::detached(run, BackgroundTaskKind::DetachedUndo);
    run.plan().background.spawn(async move {
        tracked.run.record_failed_undos(rest.await);
        tracked.is_recorded = true;
        drop(tracked);
    });
}

/// Accounts for one task on the executor. However the task ends, dropping this records an outcome and gives the task's
/// capacity back.
struct BackgroundTask {
    run: ForkedRun,
    kind: BackgroundTaskKind,
    /// Whether the task ran to its end and recorded its own outcome.
    is_recorded: bool,
}

/// What a background task does: one call of a background sink, or the remaining sinks or undos of a dropped run.
enum BackgroundTaskKind {
    Call { position: usize, index: usize },
    DetachedSinks,
    DetachedUndo,
}

impl BackgroundTask {
    /// Counts the rest of a dropped run against the background's capacity.
    fn detached(run: &Run, kind: BackgroundTaskKind) -> Self {
        run.plan().background.detached_runs.fetch_add(1, SeqCst);
        Self { run: run.fork(None, WorkKind::GoesOn), kind, is_recorded: false }
    }

    /// Returns the call to blame if the executor drops the task before its end.
    fn abandoned_call(&self) -> Option<Call<'_>> {
        let plan = self.run.plan();
        match self.kind {
            BackgroundTaskKind::Call { position, index } => Some(self.run.call(&plan.nodes[position], index)),
            BackgroundTaskKind::DetachedSinks => {
                let mut calls = plan.sinks().iter().flat_map(|node| self.run.calls(node)).filter(Call::is_due);
                calls.find(|call| match call.cell().status() {
                    Status::Running => !call.node.is_background(),
                    status => status == Status::NotRun,
                })
            }
            BackgroundTaskKind::DetachedUndo => plan.steps().iter().rev().find_map(|step| {
                let undo = &plan.nodes[step.undo?];
                let is_left = |(step, undo): &(Call<'_>, Call<'_>)| {
                    step.cell().is_marked_for_undo() || undo.cell().status() == Status::Running
                };
                Some(self.run.calls(step).zip(self.run.calls(undo)).find(is_left)?.1)
            }),
        }
    }
}

impl Drop for BackgroundTask {
    fn drop(&mut self) {
        if !self.is_recorded
            && let Some(call) = self.abandoned_call()
        {
            call.cell().set_status(Status::Cancelled);
            record_failure(&self.run, call.tag().clone(), Fault::Abandoned.into());
        }
        let background = &self.run.plan().background;
        match self.kind {
            BackgroundTaskKind::Call { .. } => background.permits.add_permits(1),
            BackgroundTaskKind::DetachedSinks | BackgroundTaskKind::DetachedUndo => {
                background.detached_runs.fetch_sub(1, SeqCst);
            }
        }
        // Runs wait only while there are detached ones, of which this may have been the last.
        if background.has_detached_runs() || !matches!(self.kind, BackgroundTaskKind::Call { .. }) {
            background.capacity_freed.notify_waiters();
        }
    }
}

/// Tells the run's tracker that a background call has succeeded.
fn record_success(call: &Call<'_>) {
    let Run { output, in_flight, .. } = call.run;
    // Usually the caller has dropped its output by now. Nobody can then ask for the outcome, so it needs no tag.
    let can_be_asked_for = output.results.frame.is_shared() || in_flight.is_nested();
    if can_be_asked_for && let Some(tracker) = &output.tracker {
        tracker.record(SinkOutcome { tag: call.tag().clone(), result: Ok(()) });
    }
}

/// Logs the failure of a sink that has no caller, keeps it for `close`, and tells the run's tracker.
pub(crate) fn record_failure(run: &Run, tag: ComponentTag, error: Error) {
    let snoozes_job = error.is_snooze() && run.output.frame().job_scope().is_some();
    if !snoozes_job {
        for plan in run.in_flight.plans() {
            plan.shutdown.record_failure(&tag, &error);
        }
        let sink = tag.id();
        let pipeline = tag.pipeline_tag().pipeline();
        let uid = tag.pipeline_tag().uid();
        report(format_args!(
            "background sink `{sink}` of pipeline `{pipeline}` failed in run {uid}: {:?}",
            error.to_string()
        ));
    }
    if let Some(tracker) = &run.output.tracker {
        tracker.record(SinkOutcome { tag, result: Err(error) });
    }
}

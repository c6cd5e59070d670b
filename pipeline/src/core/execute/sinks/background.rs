//! Hands calls to the sink executor, within its capacity.

use std::future::poll_fn;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, oneshot};
use tracing::instrument::WithSubscriber;

use super::executor::{LazyExecutor, SinkExecutor, SinkTask};
use crate::core::base::{contain, lock, report};
use crate::core::execute::call::{BlockingThread, Call, runtime};
use crate::core::execute::plan::Dispatch;
use crate::core::execute::run::{ForkedRun, Run};
use crate::core::results::{Error, Fault, RunFailure, SinkOutcome, Status};

/// A pipeline's sink executor, and the limit on the work that is outstanding there.
pub(crate) struct BackgroundSinks {
    /// The user's executor. Without one, the caller's tokio runtime is used.
    executor: Option<LazyExecutor>,
    /// One permit for each background call that may still be started.
    permits: Semaphore,
    /// The number of runs whose sinks go on after the caller dropped them. Those sinks have begun and cannot wait for a
    /// permit, so later runs wait before their first sink instead.
    detached_runs: AtomicUsize,
    /// Wakes those later runs whenever a background task ends.
    capacity_freed: Notify,
}

impl BackgroundSinks {
    pub fn new(executor: Option<LazyExecutor>, capacity: usize) -> Self {
        let permits = Semaphore::new(capacity.min(Semaphore::MAX_PERMITS));
        Self { executor, permits, detached_runs: AtomicUsize::new(0), capacity_freed: Notify::new() }
    }

    /// Waits while detached runs fill the capacity that background calls have left.
    pub(crate) async fn wait_for_capacity(&self) {
        while self.detached_runs.load(SeqCst) > 0 {
            let capacity_freed = self.capacity_freed.notified();
            if self.detached_runs.load(SeqCst) < self.permits.available_permits().max(1) {
                return;
            }
            capacity_freed.await;
        }
    }

    /// Starts a task on the executor. If the executor panics, the task is dropped, which reports it as abandoned.
    fn spawn(&self, task: SinkTask) {
        let mut task = task.with_current_subscriber();
        let caller_runtime = runtime();
        let Some(executor) = &self.executor else { return SinkExecutor::spawn(&caller_runtime, Box::pin(task)) };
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

/// Lines up the calls of a sink that runs in order: each waits for the one before it.
#[derive(Default)]
pub(crate) struct InOrderQueue(Mutex<Option<oneshot::Receiver<()>>>);

/// One call's position in an [`InOrderQueue`].
struct QueuedCall {
    /// Resolves when the call before this one has ended.
    previous: Option<oneshot::Receiver<()>>,
    /// Lets the next call start when it is dropped.
    _ended: oneshot::Sender<()>,
}

impl InOrderQueue {
    /// Adds a call at the end of the queue.
    fn push(&self) -> QueuedCall {
        let (sender, receiver) = oneshot::channel();
        QueuedCall { previous: lock(&self.0).replace(receiver), _ended: sender }
    }
}

/// If the sink's conditions hold, waits for a permit and starts the call on the executor.
pub(crate) async fn spawn_call(call: &Call<'_>) {
    let condition_error = match call.check_conditions() {
        Ok(false) => return,
        checked => checked.err(),
    };
    let background = &call.run.plan().background;
    // The call has not started while it waits for a permit, which matters if the run is dropped meanwhile.
    call.cell().set_status(Status::NotRun);
    background.permits.acquire().await.expect("the semaphore is never closed").forget();
    call.cell().set_status(Status::Running);

    let position = call.node.position;
    let index = call.index;
    let mut tracked = BackgroundTask {
        run: call.run.fork(Some(position)),
        kind: BackgroundTaskKind::Call { position, index },
        is_recorded: false,
    };
    let mut queued = match &call.node.dispatch {
        Dispatch::InOrder(queue) => Some(queue.push()),
        _ => None,
    };
    background.spawn(Box::pin(async move {
        if let Some(QueuedCall { previous: Some(previous), .. }) = &mut queued {
            let _ = previous.await;
        }
        let thread = BlockingThread::default();
        let call = tracked.run.call(&tracked.run.plan().nodes[position], index);
        let result = call.execute_checked(condition_error, &thread).await;
        record(&tracked.run, SinkOutcome { tag: call.tag().clone(), result: result.map(drop) });
        tracked.is_recorded = true;
        thread.wait_until_idle().await;
        drop((queued, tracked));
    }));
}

/// Moves the rest of a run's sinks to the executor.
pub(crate) fn detach_sinks(run: &Run, rest: impl Future<Output = Result<(), Box<RunFailure>>> + Send + 'static) {
    let background = &run.plan().background;
    background.detached_runs.fetch_add(1, SeqCst);
    let mut tracked =
        BackgroundTask { run: run.fork(None), kind: BackgroundTaskKind::DetachedSinks, is_recorded: false };
    background.spawn(Box::pin(async move {
        if let Err(failure) = rest.await
            && let Some(tag) = failure.component
        {
            record(&tracked.run, SinkOutcome { tag, result: Err(failure.error) });
        }
        tracked.is_recorded = true;
        drop(tracked);
    }));
}

/// Accounts for one task on the executor. However the task ends, dropping this records an outcome and gives the task's
/// capacity back.
struct BackgroundTask {
    run: ForkedRun,
    kind: BackgroundTaskKind,
    /// Whether the task ran to its end and recorded its own outcome.
    is_recorded: bool,
}

/// What a background task does: one call of a background sink, or all remaining sinks of a dropped run.
enum BackgroundTaskKind {
    Call { position: usize, index: usize },
    DetachedSinks,
}

impl BackgroundTask {
    /// Returns the call to blame if the executor drops the task before its end.
    fn abandoned_call(&self) -> Option<Call<'_>> {
        let plan = self.run.plan();
        match self.kind {
            BackgroundTaskKind::Call { position, index } => Some(self.run.call(&plan.nodes[position], index)),
            BackgroundTaskKind::DetachedSinks => {
                let mut calls = plan.sinks().iter().flat_map(|node| self.run.calls(node)).filter(Call::is_live);
                calls.find(|call| match call.cell().status() {
                    Status::Running => !call.node.is_background(),
                    status => status == Status::NotRun,
                })
            }
        }
    }
}

impl Drop for BackgroundTask {
    fn drop(&mut self) {
        if !self.is_recorded
            && let Some(call) = self.abandoned_call()
        {
            call.cell().set_status(Status::Cancelled);
            record(&self.run, SinkOutcome { tag: call.tag().clone(), result: Err(Error::from(Fault::Abandoned)) });
        }
        let background = &self.run.plan().background;
        match self.kind {
            BackgroundTaskKind::Call { .. } => background.permits.add_permits(1),
            BackgroundTaskKind::DetachedSinks => {
                background.detached_runs.fetch_sub(1, SeqCst);
            }
        }
        background.capacity_freed.notify_waiters();
    }
}

/// Tells the run's tracker how a call ended. A failure is also logged, and kept for `close`.
fn record(run: &Run, outcome: SinkOutcome) {
    if let SinkOutcome { tag, result: Err(error) } = &outcome {
        for plan in run.in_flight.plans() {
            plan.shutdown.record_failure(tag, error);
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
        tracker.record(outcome);
    }
}

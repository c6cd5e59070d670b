//! Hands calls to the sink executor, within its capacity.

use std::future::poll_fn;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, oneshot};
use tracing::instrument::WithSubscriber;

use super::ledger::record;
use super::{Executor, SinkExecutor, SinkOutcome, SinkTask};
use crate::core::error::contain;
use crate::core::lock;
use crate::core::run::{Dispatch, Failure, Fork, Run, Thread, runtime};
use crate::{Call, Error, Fault, Status};

pub(crate) struct Background {
    executor: Option<Executor>,
    /// One for each background call that may still be made.
    places: Semaphore,
    /// Runs whose sinks are under way without their caller. They cannot wait for a place, as they have begun, so it is
    /// later runs that wait for them.
    orphans: AtomicUsize,
    room: Notify,
}

impl Background {
    pub fn new(executor: Option<Executor>, capacity: usize) -> Self {
        let places = Semaphore::new(capacity.min(Semaphore::MAX_PERMITS));
        Self { executor, places, orphans: AtomicUsize::new(0), room: Notify::new() }
    }

    /// Waits while orphans fill what background calls have left of the capacity.
    pub(super) async fn room_for_sinks(&self) {
        while self.orphans.load(SeqCst) > 0 {
            let room = self.room.notified();
            if self.orphans.load(SeqCst) < self.places.available_permits().max(1) {
                return;
            }
            room.await;
        }
    }

    /// If the executor panics, the task is dropped, and that reports it.
    fn spawn(&self, task: SinkTask) {
        let (mut task, callers) = (task.with_current_subscriber(), runtime());
        let Some(executor) = &self.executor else { return SinkExecutor::spawn(&callers, Box::pin(task)) };
        // The wrappers need tokio's timers, also on an executor that is not tokio.
        let task = Box::pin(poll_fn(move |context| {
            let _entered = Handle::try_current().is_err().then(|| callers.enter());
            task.poll_unpin(context)
        }));
        contain(|| executor.spawn(task));
    }

    pub fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let Some(executor) = &self.executor else { return drop(runtime().spawn_blocking(job)) };
        contain(|| executor.spawn_blocking(job));
    }
}

/// Lines up the calls of a sink that runs in order: each waits for the one before it.
#[derive(Default)]
pub(crate) struct Turns(Mutex<Option<oneshot::Receiver<()>>>);

impl Turns {
    /// The end of the turn before, and what ends this one when it is dropped.
    fn next(&self) -> (Option<oneshot::Receiver<()>>, oneshot::Sender<()>) {
        let (mine, end) = oneshot::channel();
        (lock(&self.0).replace(end), mine)
    }
}

/// Waits for a place, and starts the call there.
pub(super) async fn dispatch(call: &Call<'_>) {
    let refusal = match call.admit() {
        Ok(false) => return,
        admitted => admitted.err(),
    };
    let background = &call.run.plan().background;
    call.cell().set_status(Status::NotRun);
    background.places.acquire().await.expect("the semaphore is never closed").forget();
    call.cell().set_status(Status::Running);

    let (position, index) = (call.node.position, call.index);
    let mut work =
        Work { run: call.run.fork(Some(position)), what: Claim::Call { position, index }, is_recorded: false };
    let (before, turn) = match &call.node.dispatch {
        Dispatch::InOrder(turns) => Some(turns.next()).unzip(),
        _ => (None, None),
    };
    background.spawn(Box::pin(async move {
        if let Some(before) = before.flatten() {
            let _ = before.await;
        }
        let thread = Thread::default();
        let call = work.run.call(&work.run.plan().nodes[position], index);
        let result = call.carry_out(refusal, &thread).await;
        record(&work.run, SinkOutcome { tag: call.tag().clone(), result: result.map(drop) });
        work.is_recorded = true;
        thread.vacated().await;
        drop((turn, work));
    }));
}

/// Moves the rest of a run's sinks to the executor.
pub(super) fn adopt(run: &Run, rest: impl Future<Output = Result<(), Box<Failure>>> + Send + 'static) {
    let background = &run.plan().background;
    background.orphans.fetch_add(1, SeqCst);
    let mut work = Work { run: run.fork(None), what: Claim::Orphan, is_recorded: false };
    background.spawn(Box::pin(async move {
        if let Err(failure) = rest.await
            && let Some(tag) = failure.component
        {
            record(&work.run, SinkOutcome { tag, result: Err(failure.error) });
        }
        work.is_recorded = true;
        drop(work);
    }));
}

/// Work on the executor. However it ends, it is accounted for and its claim on the capacity is given back.
struct Work {
    run: Fork,
    what: Claim,
    is_recorded: bool,
}

enum Claim {
    Call { position: usize, index: usize },
    Orphan,
}

impl Work {
    fn abandoned_call(&self) -> Option<Call<'_>> {
        let plan = self.run.plan();
        match self.what {
            Claim::Call { position, index } => Some(self.run.call(&plan.nodes[position], index)),
            Claim::Orphan => {
                let mut calls = plan.sinks().iter().flat_map(|node| self.run.calls(node)).filter(Call::is_live);
                calls.find(|call| match call.cell().status() {
                    Status::Running => !call.node.is_background(),
                    status => status == Status::NotRun,
                })
            }
        }
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if !self.is_recorded
            && let Some(call) = self.abandoned_call()
        {
            call.cell().set_status(Status::Cancelled);
            record(&self.run, SinkOutcome { tag: call.tag().clone(), result: Err(Error::from(Fault::Abandoned)) });
        }
        let background = &self.run.plan().background;
        match self.what {
            Claim::Call { .. } => background.places.add_permits(1),
            Claim::Orphan => drop(background.orphans.fetch_sub(1, SeqCst)),
        }
        background.room.notify_waiters();
    }
}

//! Starts the futures of a run, takes its checkpoints, and ends it.
//!
//! The [`Supervisor`] hands all [`RunFutures`] to the scheduler. While the readers read, it has the [`Checkpointer`]
//! send a barrier through the workflow at intervals. When they have finished it takes a last checkpoint, waits for the
//! acknowledgements, and stops the peers. A failure of any future, or a stop that takes too long, cuts that short.
//!
//! Terms:
//! - A *runner* is the future of one task, or of one shard of its windows. Each input also has a *reader*, and an
//!   *acknowledger* that reports to its plugin what all tasks have finished.
//! - A *barrier* is the message at which each task reports its state as named *parts*. The *sequencer* sends it in
//!   order with the input, and the *manifest* is the part that says how far the inputs had been read.
//! - The *outbox* holds an output's records back until a checkpoint covers them.
//! - The run's *frontier* is the position in input order before which every task has finished.
//! - A *peer* is one concurrent instance of a task's function. A task's *pool* holds its peers, and runs their periodic
//!   calls, the *ticks*.
//! - An input is *drained* once it has ended.
//! - A *segment* is one value that flows through a workflow. An input is *caught up* while it has read all that its
//!   source has, and *idle* once it has been caught up and quiet for its timeout.
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs. A run is *stopped* when the
//!   user asks it to end early. It *loses* its partition when another process of the cluster takes that over.

mod checkpointer;

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use checkpointer::Checkpointer;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::{EarlyExit, SharedRunState};
use super::pool::WorkerPool;
use super::scheduler::run_futures;
use super::sources::{SharedSequencer, announce_idle_inputs};
use crate::Error;
use crate::core::catch_async;
use crate::stream::model::StreamError;
use crate::stream::observe::Ending;

/// The time from the start of one checkpoint to that of the next, which leaves a quarter of a second to take it.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(750);
/// A stopped run waits this long for the segments in flight. After that it ends without a final checkpoint, and the
/// next run resumes from the previous one.
pub const STOP_GRACE: Duration = Duration::from_secs(5);

/// One concurrent part of a run.
type RunFuture = BoxFuture<'static, Result<(), EarlyExit>>;

/// The futures of a run's tasks and inputs, each with the index of the task that a panic in it fails.
#[derive(Default)]
pub struct RunFutures {
    pub runners: Vec<(usize, RunFuture)>,
    pub readers: Vec<(usize, RunFuture)>,
    pub acknowledgers: Vec<(usize, RunFuture)>,
}

/// Drives one run from its first read to its end.
pub struct Supervisor {
    pub shared: Arc<SharedRunState>,
    pub sequencer: SharedSequencer,
    /// The pool of each task.
    pub pools: Vec<Arc<WorkerPool>>,
    pub checkpointer: Checkpointer,
    /// Whether a checkpoint is taken before anything is read, since a new output has no bookmark to go back to yet.
    pub checkpoints_first: bool,
}

/// How the supervisor starts the readers, and learns that they and the acknowledgers have finished.
struct InputSignals {
    may_read: Arc<SetOnce<()>>,
    /// Closes when all readers have finished.
    readers: mpsc::Receiver<()>,
    /// Closes when all acknowledgers have finished.
    acknowledgers: mpsc::Receiver<()>,
}

impl Supervisor {
    /// Runs the futures until the inputs are drained, one of the futures fails, or `stop` ends.
    pub async fn run(mut self, futures: RunFutures, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        let (exit_sender, mut exits) = mpsc::unbounded_channel();
        let (mut spawned, mut signals) = self.spawn(futures, &exit_sender);

        let shared = self.shared.clone();
        let grace_has_ended = async {
            stop.await;
            let _ = shared.stopping.set(());
            sleep(STOP_GRACE).await;
        };
        let result = tokio::select! {
            biased;
            result = self.checkpoint_until_end(&mut signals) => result,
            Some(exit) = exits.recv() => Err(exit),
            () = grace_has_ended => Err(EarlyExit::Stopped),
        };

        spawned.shutdown().await;
        let mut stopped = Ok(());
        for pool in &self.pools {
            stopped = stopped.and(pool.stop().await);
        }
        match (result, stopped) {
            (Err(EarlyExit::Failed(error)), _) | (_, Err(EarlyExit::Failed(error))) => Err(*error),
            (Ok(ending), _) => Ok(ending),
            (Err(_), _) => self.interrupted(),
        }
    }

    /// Spawns the futures, with those for ticks and idle inputs. Any that ends early says why on `exits`.
    fn spawn(&self, futures: RunFutures, exits: &mpsc::UnboundedSender<EarlyExit>) -> (JoinSet<()>, InputSignals) {
        let may_read = Arc::new(SetOnce::new());
        let (reader_guard, readers) = mpsc::channel(1);
        let (acknowledger_guard, acknowledgers) = mpsc::channel(1);
        let mut all = Vec::new();
        let mut add = |task: usize, future: RunFuture, guard: Option<mpsc::Sender<()>>| {
            all.push(report_early_exit(future, self.pools[task].clone(), exits.clone(), guard).boxed());
        };
        for (task, reader) in futures.readers {
            let may_read = may_read.clone();
            let gated = async move {
                may_read.wait().await;
                reader.await
            };
            add(task, gated.boxed(), Some(reader_guard.clone()));
        }
        for (task, acknowledger) in futures.acknowledgers {
            add(task, acknowledger, Some(acknowledger_guard.clone()));
        }
        for (task, runner) in futures.runners {
            add(task, runner, None);
        }
        for pool in &self.pools {
            add(pool.task, pool.clone().run_ticks().boxed(), None);
        }
        add(0, announce_idle_inputs(self.shared.clone(), self.sequencer.clone()).boxed(), None);

        let mut spawned = JoinSet::new();
        spawned.spawn(run_futures(all, self.shared.threads));
        (spawned, InputSignals { may_read, readers, acknowledgers })
    }

    /// Lets the readers start, and takes checkpoints until they have finished and all that they read is acknowledged.
    async fn checkpoint_until_end(&mut self, signals: &mut InputSignals) -> Result<Ending, EarlyExit> {
        if self.checkpoints_first {
            self.checkpointer.checkpoint(false).await?;
        }
        let _ = signals.may_read.set(());
        let outbox = &self.shared.outbox;
        let mut next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL;
        loop {
            tokio::select! {
                biased;
                _ = signals.readers.recv() => break,
                () = outbox.until_full_is(true) => {}
                () = sleep_until(next_checkpoint) => {}
            }
            next_checkpoint = Instant::now() + CHECKPOINT_INTERVAL;
            if self.checkpointer.store.is_some() || outbox.is_used() {
                self.checkpointer.checkpoint(false).await?;
            }
        }
        self.checkpointer.checkpoint(true).await?;
        self.shared.acks.close();
        signals.acknowledgers.recv().await;
        let is_complete = self.checkpointer.manifest.progress.values().all(|progress| progress.is_drained);
        Ok(if is_complete { Ending::Completed } else { Ending::Stopped })
    }

    /// Ends a run that was stopped before its last checkpoint. That is an error if it has lost segments for good.
    fn interrupted(&self) -> Result<Ending, StreamError> {
        let frontier = self.shared.acks.frontier();
        match self.shared.inputs.iter().find(|input| input.needs_draining && frontier < input.end.load(Relaxed)) {
            Some(input) => Err(StreamError::Undrained { input: input.name.clone() }),
            None => Ok(Ending::Interrupted),
        }
    }
}

/// Awaits one future of a run, and drops `_guard` if it succeeds, which tells the supervisor that it has finished. If
/// the future fails, this sends the reason and then waits for ever with the guard held, so that the supervisor cannot
/// mistake the failure for a normal end.
async fn report_early_exit(
    future: RunFuture,
    pool: Arc<WorkerPool>,
    exits: mpsc::UnboundedSender<EarlyExit>,
    _guard: Option<mpsc::Sender<()>>,
) {
    let result = catch_async(future.map(Ok::<_, Error>)).await;
    match result.unwrap_or_else(|panic| Err(pool.failure(panic, None))) {
        Ok(()) => return,
        Err(EarlyExit::Abandoned) => {}
        Err(exit) => drop(exits.send(exit)),
    }
    pending().await
}

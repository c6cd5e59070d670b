//! Starts a workflow's tasks, takes its checkpoints, and ends it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::crew::WorkerPool;
use super::idle::announce_idle_inputs;
use super::manifest::Manifest;
use super::stay::staying;
use super::{Halt, Shared};
use crate::Error;
use crate::core::catch_async;
use crate::stream::checkpoint::{Flow, Part, PendingWrite, Saving, Store};
use crate::stream::model::StreamError;
use crate::stream::observe::Ending;
use crate::stream::operators::Barrier;

/// From the start of one to that of the next, which leaves a quarter of a second to take it.
const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(750);
/// A stop waits this long for the segments in flight. After that the last checkpoint stands.
pub const GRACE: Duration = Duration::from_secs(5);

pub type Job = BoxFuture<'static, Result<(), Halt>>;

pub(crate) struct Supervisor {
    pub shared: Arc<Shared>,
    pub crews: Vec<Arc<WorkerPool>>,
    pub store: Option<Box<dyn Store>>,
    pub manifest: Manifest,
    /// An output that is new has no bookmark to go back to yet.
    pub cuts_first: bool,
    /// The last checkpoint, if one that is the same need not be saved.
    pub saved: Option<Vec<Part>>,
    /// The names of the parts that the first checkpoint deletes, or replaces.
    pub discarded: Vec<String>,
}

/// Each with its task.
#[derive(Default)]
pub struct Jobs {
    pub runners: Vec<(usize, Job)>,
    pub readers: Vec<(usize, Job)>,
    pub acknowledgers: Vec<(usize, Job)>,
}

async fn watched(
    job: Job,
    crew: Arc<WorkerPool>,
    halts: mpsc::UnboundedSender<Halt>,
    _is_running: Option<mpsc::Sender<()>>,
) {
    let result = catch_async(job.map(Ok::<_, Error>)).await;
    match result.unwrap_or_else(|panic| Err(crew.failure(panic, None))) {
        Ok(()) => return,
        Err(Halt::Abandoned) => {}
        Err(halt) => drop(halts.send(halt)),
    }
    // It must not pass for one that has finished.
    std::future::pending().await
}

impl Supervisor {
    pub async fn run(mut self, jobs: Jobs, stop: impl Future<Output = ()>) -> Result<Ending, StreamError> {
        let (halts, mut halted) = mpsc::unbounded_channel();
        let [(reading, mut readers), (acknowledging, mut acknowledgers)] = [(); 2].map(|()| mpsc::channel(1));
        let tickers = self.crews.iter().map(|crew| (crew.task, Box::pin(crew.clone().tick()) as Job));
        let tickers = tickers.chain([(0, announce_idle_inputs(self.shared.clone()).boxed())]).collect();
        let may_read = Arc::new(SetOnce::new());
        let gated = jobs.readers.into_iter().map(|(task, reader)| {
            let may_read = may_read.clone();
            (task, async move { *may_read.wait().await }.then(|()| reader).boxed())
        });
        let kinds = [
            (gated.collect(), Some(reading)),
            (jobs.acknowledgers, Some(acknowledging)),
            (jobs.runners, None),
            (tickers, None),
        ];
        let all = kinds.into_iter().flat_map(|(jobs, is_running)| {
            Vec::from_iter(
                jobs.into_iter()
                    .map(|(task, job)| watched(job, self.crews[task].clone(), halts.clone(), is_running.clone())),
            )
        });
        // All on one thread at a time. Handing light work to another costs more than it gains, above all in the allocator,
        // so only a peer with enough to do is spawned.
        let mut work = JoinSet::from_iter([staying(FuturesUnordered::from_iter(all).count())]);

        let shared = self.shared.clone();
        let interruption = async {
            stop.await;
            let _ = shared.stopping.set(());
            sleep(GRACE).await;
        };
        let interrupted = async {
            match select(pin!(halted.recv()), pin!(interruption)).await {
                Either::Left((Some(halt), _)) => halt,
                _ => Halt::Stopped,
            }
        };

        let result =
            match select(pin!(self.oversee(&may_read, &mut readers, &mut acknowledgers)), pin!(interrupted)).await {
                Either::Left((result, _)) => result,
                Either::Right((halt, _)) => Err(halt),
            };
        work.shutdown().await;
        let mut stopped = Ok(());
        for crew in &self.crews {
            stopped = stopped.and(crew.stop().await);
        }
        match (result, stopped) {
            (Err(Halt::Failed(error)), _) | (_, Err(Halt::Failed(error))) => Err(*error),
            (Ok(ending), _) => Ok(ending),
            (Err(_), _) => self.interrupted(),
        }
    }

    /// Ends a run that was stopped before its last checkpoint. That is an error if it has lost segments for good.
    fn interrupted(&self) -> Result<Ending, StreamError> {
        let done = self.shared.ledger.done();
        match self.shared.inputs.iter().find(|input| input.needs_draining && done < input.end.load(Relaxed)) {
            Some(input) => Err(StreamError::Undrained { input: input.name.clone() }),
            None => Ok(Ending::Interrupted),
        }
    }

    /// The channels close when all of their kind have finished.
    async fn oversee(
        &mut self,
        may_read: &SetOnce<()>,
        readers: &mut mpsc::Receiver<()>,
        acknowledgers: &mut mpsc::Receiver<()>,
    ) -> Result<Ending, Halt> {
        if self.cuts_first {
            self.cut(false).await?;
        }
        let _ = may_read.set(());
        let mut next = Instant::now() + CHECKPOINT_INTERVAL;
        let outbox = self.shared.outbox.clone();
        while !matches!(
            timeout_at(next, select(pin!(readers.recv()), pin!(outbox.until_full_is(true)))).await,
            Ok(Either::Left(_))
        ) {
            next = Instant::now() + CHECKPOINT_INTERVAL;
            if self.store.is_some() || outbox.is_used() {
                self.cut(false).await?;
            }
        }
        self.cut(true).await?;
        self.shared.ledger.close();
        acknowledgers.recv().await;
        Ok(if self.manifest.progress.values().all(|progress| progress.is_drained) {
            Ending::Completed
        } else {
            Ending::Stopped
        })
    }

    /// Sends a barrier through the workflow, and saves what the tasks report.
    async fn cut(&mut self, is_last: bool) -> Result<(), Halt> {
        let (reports, mut reported) = mpsc::unbounded_channel();
        let (flow, on_saved) = {
            let mut sequence = self.shared.sequence.lock().await;
            let mut undrained = self.shared.inputs.iter().zip(&sequence.progress).filter(|(_, read)| !read.is_drained);
            let flow = if sequence.progress.iter().all(|progress| progress.is_drained) {
                Flow::Drained
            } else if undrained.all(|(input, _)| input.activity.caught_up_at(Instant::now()).is_some()) {
                Flow::Idle
            } else {
                Flow::Busy
            };
            let names = self.shared.inputs.iter().map(|input| input.name.clone());
            (self.manifest.position, self.manifest.progress) =
                (sequence.position, names.zip(sequence.progress.clone()).collect());
            (flow, sequence.cut(Barrier { reports, is_checkpoint: self.store.is_some(), is_last }).await)
        };
        let mut saving = Saving::default();
        self.manifest.save(&mut saving)?;
        for _ in &self.crews {
            match reported.recv().await {
                Some(parts) => saving.parts.extend(parts),
                // A task has failed, and is about to say so.
                None => std::future::pending().await,
            }
        }
        self.save(saving).await?;
        self.shared.outbox.announce(flow).await;
        on_saved.into_iter().for_each(|callback| callback());
        Ok(())
    }

    /// What outputs have held back is added with it. Where that cannot be, it is saved with it, and then delivered.
    async fn save(&mut self, mut saving: Saving) -> Result<(), Halt> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let (atomic, later): (Vec<_>, Vec<_>) =
            self.shared.outbox.take().into_iter().partition(|parcel| parcel.is_atomic);
        let unsaveable = |error: Error| StreamError::State(error.to_string());
        saving.value("outbox", &later).map_err(unsaveable)?;
        let mut parts = saving.parts;
        for name in self.discarded.drain(..) {
            match parts.iter_mut().find(|part| part.name == name) {
                Some(part) => part.is_whole = true,
                None => parts.push(Part { name, is_whole: true, blocks: Vec::new() }),
            }
        }
        parts.retain(|part| part.is_whole || !part.blocks.is_empty());
        parts.sort_by(|a, b| a.name.cmp(&b.name));
        let monitor = &self.shared.monitor;
        let mut commit = async |parts, parcels: Vec<PendingWrite>| match store.commit(parts, parcels).await {
            Ok(true) => Ok(()),
            Ok(false) => {
                monitor.alert("a partition has lost its lease, and starts again from its last checkpoint".into());
                Err(Halt::Stopped)
            }
            Err(error) => Err(StreamError::Store(error).into()),
        };
        if self.saved.as_ref() != Some(&parts) {
            let is_small = parts.iter().flat_map(|part| &part.blocks).map(Vec::len).sum::<usize>() < 1 << 16;
            self.saved = is_small.then(|| parts.clone());
            commit(parts, atomic).await?;
        }
        if !later.is_empty() {
            self.shared.outbox.deliver(&later).await?;
            let mut emptied = Saving::default();
            emptied.value("outbox", &&later[..0]).map_err(unsaveable)?;
            commit(emptied.parts, Vec::new()).await?;
        }
        self.shared.monitor.note_checkpoint();
        Ok(())
    }
}

//! Waits for jobs to end, for all callers of [`Job::result`](super::Job::result) together.
//!
//! One task reads the outcomes of many jobs at once: when a caller starts to wait, when a hint says that a job has
//! ended, and at every poll. So a thousand callers cost the store little more than one.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::broadcast::error::TryRecvError;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::hints::{Hint, POLL_INTERVAL};
use super::queue::{Queue, QueueInner};
use crate::jobs::model::{JobError, limits};
use crate::jobs::store::{JobEnding, StoredEventKind};

/// The most jobs that one read asks for. The store also bounds the bytes of its reply.
const JOBS_PER_READ: usize = limits::BATCH / 2;

/// Takes a job's result as JSON, or the reason why there is none.
type Waiter = oneshot::Sender<Result<Option<String>, JobError>>;

type Requests = mpsc::UnboundedReceiver<(u64, Waiter)>;

/// Brings callers to the task, which is started for the first of them.
#[derive(Default)]
pub(super) struct ResultWaiters(OnceLock<mpsc::UnboundedSender<(u64, Waiter)>>);

impl Queue {
    /// Waits until the job has ended, and returns its result as JSON if it has one.
    pub(super) async fn result_json(&self, id: u64) -> Result<Option<String>, JobError> {
        let requests = self.0.result_waiters.0.get_or_init(|| {
            // Each caller has one request in the channel at most.
            let (sender, requests) = mpsc::unbounded_channel();
            self.spawn(serve(Arc::downgrade(&self.0), requests, self.hints()));
            sender
        });
        let (waiter, answer) = oneshot::channel();
        requests.send((id, waiter)).map_err(|_| JobError::NoRuntime)?;
        answer.await.unwrap_or(Err(JobError::NoRuntime))
    }
}

/// The callers that wait, and the jobs that have to be read for them.
#[derive(Default)]
struct Awaited {
    waiters: HashMap<u64, Vec<Waiter>>,
    unread: BTreeSet<u64>,
}

impl Awaited {
    fn add(&mut self, (id, waiter): (u64, Waiter)) {
        self.waiters.entry(id).or_default().push(waiter);
        self.unread.insert(id);
    }

    fn apply_hint(&mut self, hint: Hint) {
        let Some(events) = hint else { return self.read_all() };
        let ends =
            [StoredEventKind::Complete, StoredEventKind::Failed, StoredEventKind::Cancelled, StoredEventKind::Remove];
        let ended = events.iter().filter(|event| ends.contains(&event.kind) && self.waiters.contains_key(&event.id));
        self.unread.extend(ended.map(|event| event.id));
    }

    /// Forgets the callers that have left, and has the jobs of all others read.
    fn read_all(&mut self) {
        self.waiters.retain(|_, waiters| {
            waiters.retain(|waiter| !waiter.is_closed());
            !waiters.is_empty()
        });
        self.unread = self.waiters.keys().copied().collect();
    }

    fn answer(&mut self, id: u64, answer: &Result<Option<String>, JobError>) {
        for waiter in self.waiters.remove(&id).into_iter().flatten() {
            // The caller may have stopped waiting.
            let _ = waiter.send(answer.clone());
        }
    }

    /// Takes the requests and hints that have arrived, so that one read serves them all.
    fn take_arrivals(&mut self, requests: &mut Requests, hints: &mut broadcast::Receiver<Hint>) {
        while let Ok(request) = requests.try_recv() {
            self.add(request);
        }
        loop {
            match hints.try_recv() {
                Ok(hint) => self.apply_hint(hint),
                Err(TryRecvError::Lagged(_)) => self.read_all(),
                Err(TryRecvError::Empty | TryRecvError::Closed) => return,
            }
        }
    }

    /// Reads the unread jobs, and answers the callers of those that have ended.
    async fn read_unread(&mut self, queue: Queue) {
        let mut unread = VecDeque::from_iter(std::mem::take(&mut self.unread));
        while !unread.is_empty() {
            let ids: Vec<u64> = unread.iter().copied().take(JOBS_PER_READ).collect();
            let endings = match queue.read(|store| store.endings(ids.clone())).await {
                Ok(endings) => endings,
                // The callers whose jobs come later have waited for the store just as long.
                Err(error) => return unread.into_iter().for_each(|id| self.answer(id, &Err(error.clone()))),
            };
            for (id, ending) in unread.drain(..endings.len()).zip(endings) {
                match ending {
                    JobEnding::NotYet => {}
                    JobEnding::Complete(result) => self.answer(id, &Ok(result)),
                    JobEnding::Failed(error) => self.answer(id, &Err(JobError::Failed { id, error })),
                    JobEnding::NotFound => self.answer(id, &Err(JobError::NotFound(id))),
                }
            }
        }
    }
}

/// Serves the callers until the queue is dropped.
async fn serve(inner: Weak<QueueInner>, mut requests: Requests, mut hints: broadcast::Receiver<Hint>) {
    let mut awaited = Awaited::default();
    let mut next_poll = Instant::now() + POLL_INTERVAL;
    loop {
        let is_idle = awaited.waiters.is_empty();
        tokio::select! {
            biased;
            Some(request) = requests.recv() => {
                // The hints so far are older than the read that follows.
                if is_idle {
                    hints = hints.resubscribe();
                    next_poll = Instant::now() + POLL_INTERVAL;
                }
                awaited.add(request);
            }
            hint = hints.recv(), if !is_idle => awaited.apply_hint(hint.unwrap_or(None)),
            () = sleep_until(next_poll), if !is_idle => {}
            else => return,
        }
        if Instant::now() >= next_poll {
            awaited.read_all();
            next_poll = Instant::now() + POLL_INTERVAL;
        }
        awaited.take_arrivals(&mut requests, &mut hints);
        let Some(inner) = inner.upgrade() else { return };
        awaited.read_unread(Queue(inner)).await;
    }
}

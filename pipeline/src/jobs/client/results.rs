//! Waits for jobs to end, for all callers of [`Job::result`](super::Job::result) together.
//!
//! One task reads the outcomes of many jobs at once: when a caller starts to wait, when a hint says that a job has
//! ended, and at every poll. So a thousand callers cost the store little more than one.

use std::collections::{BTreeSet, HashMap};
use std::sync::{OnceLock, Weak};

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

/// Brings callers to the task, which is started for the first of them.
#[derive(Default)]
pub(super) struct ResultWaiters(OnceLock<mpsc::UnboundedSender<(u64, Waiter)>>);

impl Queue {
    /// Waits until the job has ended, and returns its result as JSON if it has one.
    pub(super) async fn result_json(&self, id: u64) -> Result<Option<String>, JobError> {
        let requests = self.0.result_waiters.0.get_or_init(|| {
            // Each caller has one request in the channel at most.
            let (sender, requests) = mpsc::unbounded_channel();
            self.spawn(serve(std::sync::Arc::downgrade(&self.0), requests, self.hints()));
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
        let ends = [StoredEventKind::Complete, StoredEventKind::Failed, StoredEventKind::Remove];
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

    /// Reads some of the unread jobs, and answers the callers of those that have ended.
    async fn read_some(&mut self, queue: Queue) {
        let ids: Vec<u64> = self.unread.iter().copied().take(JOBS_PER_READ).collect();
        let endings = queue.read(|store| store.endings(ids.clone())).await;
        let read_count = endings.as_ref().map_or(ids.len(), Vec::len);
        for id in &ids[..read_count] {
            self.unread.remove(id);
        }
        match endings {
            Ok(endings) => {
                for (id, ending) in ids.into_iter().zip(endings) {
                    match ending {
                        JobEnding::NotYet => {}
                        JobEnding::Complete(result) => self.answer(id, &Ok(result)),
                        JobEnding::Failed(error) => self.answer(id, &Err(JobError::Failed { id, error })),
                        JobEnding::NotFound => self.answer(id, &Err(JobError::NotFound(id))),
                    }
                }
            }
            // The callers whose jobs are still unread have waited for the store just as long.
            Err(error) => {
                for id in ids.into_iter().chain(std::mem::take(&mut self.unread)) {
                    self.answer(id, &Err(error.clone()));
                }
            }
        }
    }
}

/// Serves the callers until the queue is dropped.
async fn serve(
    inner: Weak<QueueInner>,
    mut requests: mpsc::UnboundedReceiver<(u64, Waiter)>,
    mut hints: broadcast::Receiver<Hint>,
) {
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
        loop {
            while let Ok(request) = requests.try_recv() {
                awaited.add(request);
            }
            loop {
                match hints.try_recv() {
                    Ok(hint) => awaited.apply_hint(hint),
                    Err(broadcast::error::TryRecvError::Lagged(_)) => awaited.read_all(),
                    Err(_) => break,
                }
            }
            match inner.upgrade().filter(|_| !awaited.unread.is_empty()) {
                Some(inner) => awaited.read_some(Queue(inner)).await,
                None => break,
            }
            if Instant::now() >= next_poll && awaited.unread.is_empty() {
                break;
            }
        }
    }
}

//! The event log as subscribers read it, and as a source of hints for all that waits.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::Stream;
use tokio::sync::broadcast;

use super::queue::POLL;
use super::storage::{Entry, Happening, Logged, Store};
use super::{JobError, Queue, StoreError};

/// Something that happened in a queue.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its position in the store's event log. The numbers rise, but skip some values.
    pub number: u64,
    /// What it was.
    pub kind: EventKind,
    /// The job; absent for [`EventKind::Error`].
    pub job_id: Option<u64>,
    /// The job's type, or the one that the worker serves.
    pub job_type: String,
    /// When, in milliseconds since the epoch.
    pub at: u64,
}

/// The kinds of [`Event`]. Errors in them are cut to [`EVENT_TEXT_BYTES`](super::limits::EVENT_TEXT_BYTES).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A worker took the job.
    Start,
    /// Its delay is over.
    Promotion,
    /// It has got this far, from 0 to 100.
    Progress(u8),
    /// A run failed, and it has attempts left.
    FailedAttempt(String),
    /// It failed for good.
    Failed(String),
    /// It succeeded.
    Complete,
    /// It was removed or pruned.
    Remove,
    /// A worker had a fault of its own.
    Error(String),
}

impl EventKind {
    /// Its name, such as `complete`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Promotion => "promotion",
            Self::Progress(_) => "progress",
            Self::FailedAttempt(_) => "failed_attempt",
            Self::Failed(_) => "failed",
            Self::Complete => "complete",
            Self::Remove => "remove",
            Self::Error(_) => "error",
        }
    }
}

/// Its name as an event of the whole queue: `job_complete` and so on, and `error`.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.job_id.is_some() { "job_" } else { "" }, self.kind.name())
    }
}

impl Event {
    fn new(Logged { happening, id, job_type, detail }: Logged, number: u64, at: u64) -> Option<Self> {
        let kind = match happening {
            Happening::Ready | Happening::Taken | Happening::Delayed => return None,
            Happening::Start => EventKind::Start,
            Happening::Promotion => EventKind::Promotion,
            Happening::Progress => EventKind::Progress(detail.parse().ok()?),
            Happening::FailedAttempt => EventKind::FailedAttempt(detail),
            Happening::Failed => EventKind::Failed(detail),
            Happening::Complete => EventKind::Complete,
            Happening::Remove => EventKind::Remove,
            Happening::Error => EventKind::Error(detail),
        };
        Some(Self { number, kind, job_id: (id > 0).then_some(id), job_type, at })
    }
}

/// A subscription to the events of a queue or of one job, from any process, in order.
#[derive(Debug)]
pub struct Events {
    queue: Queue,
    job: Option<u64>,
    /// The number of the last event that was read.
    cursor: u64,
    unread: VecDeque<Result<Event, JobError>>,
    hints: broadcast::Receiver<Hint>,
}

impl Queue {
    /// Subscribes to all events from now on.
    pub async fn events(&self) -> Result<Events, JobError> {
        Ok(Events::new(self.clone(), None, self.read(Store::last_event).await?))
    }

    /// Subscribes to all events after the one with that [number](Event::number), to go on where a subscriber left off.
    ///
    /// The subscription starts with [`JobError::Lagged`] if the log does not reach back that far, or has no such number.
    pub async fn events_after(&self, number: u64) -> Result<Events, JobError> {
        let last = self.read(Store::last_event).await?;
        let mut events = Events::new(self.clone(), None, number.min(last));
        if number > last {
            events.unread.push_back(Err(JobError::Lagged { missed: number - last }));
        }
        Ok(events)
    }
}

impl Events {
    pub(super) fn new(queue: Queue, job: Option<u64>, cursor: u64) -> Self {
        Self { hints: queue.hints(), queue, job, cursor, unread: VecDeque::new() }
    }

    /// Waits for the next event. The subscription goes on after an error, such as [`JobError::Lagged`].
    pub async fn next(&mut self) -> Result<Event, JobError> {
        loop {
            if let Some(event) = self.unread.pop_front() {
                return event;
            }
            let entries = self.queue.read(|store| store.events(self.cursor)).await?;
            if entries.is_empty()
                && !woken(&mut self.hints, POLL, |event| self.job.is_none_or(|id| id == event.id)).await
            {
                let last = self.queue.read(Store::last_event).await?;
                // After a failover the log can be shorter than what was read of it.
                if last < self.cursor {
                    return Err(JobError::Lagged { missed: std::mem::replace(&mut self.cursor, last) - last });
                }
            }
            entries.into_iter().for_each(|entry| self.take_in(entry));
        }
    }

    /// The [number](Event::number) up to which the log has been read. Before the first call of [`next`](Self::next), that is
    /// where the subscription starts.
    #[cfg(feature = "admin")]
    pub(crate) fn position(&self) -> u64 {
        self.cursor
    }

    /// The events as a stream that never ends.
    pub fn into_stream(self) -> impl Stream<Item = Result<Event, JobError>> + Send + Unpin {
        Box::pin(futures_util::stream::unfold(self, async |mut events| Some((events.next().await, events))))
    }

    fn take_in(&mut self, Entry { last, at, events }: Entry) {
        let first = last + 1 - events.len() as u64;
        let missed = first.saturating_sub(self.cursor + 1);
        if missed > 0 {
            self.unread.push_back(Err(JobError::Lagged { missed }));
        }
        for (number, event) in (first..).zip(events) {
            if number > self.cursor && self.job.is_none_or(|id| id == event.id) {
                self.unread.extend(Event::new(event, number, at).map(Ok));
            }
        }
        self.cursor = last;
    }
}

/// Some new events, or `None` if anything may have happened.
pub(super) type Hint = Option<Arc<[Logged]>>;

/// Waits for a hint that matters, for at most `limit`. It says whether one came.
pub(super) async fn woken(
    hints: &mut broadcast::Receiver<Hint>,
    limit: Duration,
    matters: impl Fn(&Logged) -> bool,
) -> bool {
    let hinted = async {
        while let Ok(Some(events)) = hints.recv().await
            && !events.iter().any(&matters)
        {}
    };
    let is_woken = tokio::time::timeout(limit, hinted).await.is_ok();
    // The caller is about to look for itself, which answers all hints so far.
    *hints = hints.resubscribe();
    is_woken
}

/// Follows the log, and passes on what is new as hints.
pub(super) async fn watch(store: Arc<dyn Store>, hints: broadcast::Sender<Hint>) {
    let store = store.sibling().await;
    loop {
        // Whoever has work to do reports an outage.
        let _: Result<(), StoreError> = async {
            let mut cursor = store.last_event().await?;
            let _ = hints.send(None);
            loop {
                let entries = store.await_events(cursor).await?;
                match entries.last() {
                    Some(newest) => cursor = newest.last,
                    None => cursor = cursor.min(store.last_event().await?),
                }
                if !entries.is_empty() {
                    let _ = hints.send(Some(entries.into_iter().flat_map(|entry| entry.events).collect()));
                }
            }
        }
        .await;
        tokio::time::sleep(POLL / 5).await;
    }
}

/// Wakes whoever waits for jobs without being a worker.
#[cfg(feature = "stream")]
pub(crate) struct Arrivals(broadcast::Receiver<Hint>);

#[cfg(feature = "stream")]
impl Arrivals {
    pub fn new(queue: &Queue) -> Self {
        Self(queue.hints())
    }

    /// Ends once there may be new jobs of that type.
    pub async fn wait(&mut self, job_type: &str) {
        woken(&mut self.0, POLL, |event| event.happening == Happening::Ready && event.job_type == job_type).await;
    }
}

//! Subscriptions to the event log.

use std::collections::VecDeque;
use std::fmt;

use futures_util::Stream;
use tokio::sync::broadcast;
use tokio::time::sleep;

use super::hints::{Hint, POLL_INTERVAL, wait_for_hint};
use super::queue::Queue;
use crate::jobs::model::JobError;
use crate::jobs::store::{EventPage, JobStore, LogEntry, StoredEvent, StoredEventKind};

/// Something that happened in a queue.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The event's position in the store's event log. The numbers rise, but skip some values.
    pub number: u64,
    /// What happened.
    pub kind: EventKind,
    /// The job's id, or `None` for [`EventKind::Error`].
    pub job_id: Option<u64>,
    /// The job's type, or for [`EventKind::Error`] the type that the worker serves.
    pub job_type: String,
    /// When the event happened, in milliseconds since the epoch.
    pub at: u64,
    /// Whether the event is an [`EventKind::Failed`] of a job that was [cancelled](Queue::cancel).
    pub is_cancelled: bool,
}

/// The kinds of [`Event`]. Errors in them are cut to [`EVENT_TEXT_BYTES`](crate::jobs::limits::EVENT_TEXT_BYTES).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A worker took the job.
    Start,
    /// The job's delay or backoff is over.
    Promotion,
    /// The job has got this far, from 0 to 100.
    Progress(u8),
    /// An attempt failed with this error, and the job has attempts left.
    FailedAttempt(String),
    /// The job failed for good with this error.
    Failed(String),
    /// The job succeeded.
    Complete,
    /// The job was removed or pruned.
    Remove,
    /// A worker had this error of its own, such as a store that it could not write to.
    Error(String),
}

impl EventKind {
    /// Returns the kind's name, such as `complete`.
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

/// Writes the event's name among those of the whole queue: `job_complete` and so on, or `error`.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.job_id.is_some() { "job_" } else { "" }, self.kind.name())
    }
}

impl Event {
    /// Returns the public form of a stored event, or `None` if it is only a hint.
    fn from_stored(stored: StoredEvent, number: u64, at: u64) -> Option<Self> {
        let StoredEvent { kind, id, job_type, detail } = stored;
        let is_cancelled = kind == StoredEventKind::Cancelled;
        let kind = match kind {
            StoredEventKind::Ready | StoredEventKind::Taken | StoredEventKind::Delayed => return None,
            StoredEventKind::Start => EventKind::Start,
            StoredEventKind::Promotion => EventKind::Promotion,
            StoredEventKind::Progress => EventKind::Progress(detail.parse().ok()?),
            StoredEventKind::FailedAttempt => EventKind::FailedAttempt(detail),
            StoredEventKind::Failed | StoredEventKind::Cancelled => EventKind::Failed(detail),
            StoredEventKind::Complete => EventKind::Complete,
            StoredEventKind::Remove => EventKind::Remove,
            StoredEventKind::Error => EventKind::Error(detail),
        };
        Some(Self { number, kind, job_id: (id > 0).then_some(id), job_type, at, is_cancelled })
    }
}

/// A subscription to the events of a queue or of one job, from any process, in order.
#[derive(Debug)]
pub struct Events {
    queue: Queue,
    /// The only job whose events are wanted, if there is one.
    job_id: Option<u64>,
    /// The number of the last event that was read.
    cursor: u64,
    /// What has been read from the log and not yet returned.
    unread: VecDeque<Result<Event, JobError>>,
    hints: broadcast::Receiver<Hint>,
}

impl Queue {
    /// Subscribes to all events from now on.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn events(&self) -> Result<Events, JobError> {
        Ok(Events::new(self.clone(), None, self.read(JobStore::last_event).await?))
    }

    /// Subscribes to all events after the one with that [number](Event::number), to go on where a subscriber left off.
    ///
    /// The subscription starts with [`JobError::Lagged`] if the log does not reach back that far, or has no such
    /// number.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn events_after(&self, number: u64) -> Result<Events, JobError> {
        let last = self.read(JobStore::last_event).await?;
        let mut events = Events::new(self.clone(), None, number.min(last));
        if number > last {
            events.unread.push_back(Err(JobError::Lagged { missed: number - last }));
        }
        Ok(events)
    }
}

impl Events {
    pub(crate) fn new(queue: Queue, job_id: Option<u64>, cursor: u64) -> Self {
        Self { hints: queue.hints(), queue, job_id, cursor, unread: VecDeque::new() }
    }

    /// Waits for the next event. The subscription goes on after an error.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Lagged`] if the log has dropped events that were not read yet, and [`JobError::Store`] if
    /// the store fails or stays unavailable.
    pub async fn next(&mut self) -> Result<Event, JobError> {
        loop {
            if let Some(event) = self.unread.pop_front() {
                return event;
            }
            let EventPage { missed, entries } = self.queue.read(|store| store.events(self.cursor)).await?;
            if entries.is_empty() {
                self.wait_for_entries().await?;
            } else if missed > 0 {
                self.unread.push_back(Err(JobError::Lagged { missed }));
            }
            for entry in entries {
                self.buffer(entry);
            }
        }
    }

    /// Waits until the log may have grown. Fails with [`JobError::Lagged`] if it has shrunk, as it can in a failover.
    async fn wait_for_entries(&mut self) -> Result<(), JobError> {
        let matters = |event: &StoredEvent| self.job_id.is_none_or(|id| id == event.id);
        if wait_for_hint(&mut self.hints, sleep(POLL_INTERVAL), matters).await {
            return Ok(());
        }
        let last = self.queue.read(JobStore::last_event).await?;
        if last < self.cursor {
            let missed = self.cursor - last;
            self.cursor = last;
            return Err(JobError::Lagged { missed });
        }
        Ok(())
    }

    /// Returns the [number](Event::number) up to which the log has been read. Before the first call of
    /// [`next`](Self::next), that is where the subscription starts.
    #[cfg(feature = "admin")]
    pub(crate) fn position(&self) -> u64 {
        self.cursor
    }

    /// Turns the subscription into a stream that never ends.
    pub fn into_stream(self) -> impl Stream<Item = Result<Event, JobError>> + Send + Unpin {
        Box::pin(futures_util::stream::unfold(self, async |mut events| Some((events.next().await, events))))
    }

    /// Adds the wanted events of an entry to `unread`.
    fn buffer(&mut self, entry: LogEntry) {
        let LogEntry { last, at, events } = entry;
        let first = last + 1 - events.len() as u64;
        for (number, event) in (first..).zip(events) {
            if number > self.cursor
                && self.job_id.is_none_or(|id| id == event.id)
                && let Some(event) = Event::from_stored(event, number, at)
            {
                self.unread.push_back(Ok(event));
            }
        }
        self.cursor = last;
    }
}

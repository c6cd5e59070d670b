//! The [`Queue`] itself, and the ways in which the rest of the module reads, writes and waits through it.

use std::fmt;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::hints::{Hint, follow_event_log};
use super::results::ResultWaiters;
use super::writer::BatchWriter;
use crate::core::lock;
use crate::jobs::model::{JobError, QueueClock};
use crate::jobs::store::{Change, ChangeReply, JobStore, StoredEvent, StoredEventKind};
use crate::store::{StoreError, retry_until};

/// A connection to a job store, from [`Queue::open`]. Clones are cheap and share the connection.
///
/// While a queue is open, it also promotes delayed jobs, takes jobs back from workers that have died, fires schedules
/// and prunes old jobs. Its tasks run on the runtime that opened it.
#[derive(Clone)]
pub struct Queue(pub(crate) Arc<QueueInner>);

/// What the clones of a [`Queue`] share.
pub(crate) struct QueueInner {
    pub store: Arc<dyn JobStore>,
    pub settings: QueueSettings,
    pub(super) writer: BatchWriter,
    pub(super) result_waiters: ResultWaiters,
    hints: broadcast::Sender<Hint>,
    /// Starts the task that follows the event log, when something first waits for hints.
    start_following: Once,
    runtime: Handle,
    /// The queue's background tasks, which end when it is dropped.
    tasks: Mutex<JoinSet<()>>,
}

/// The settings that an open queue still needs.
#[derive(Debug, Clone)]
pub(crate) struct QueueSettings {
    /// For how many milliseconds a complete job is kept, or `None` to keep it for ever.
    pub keep_complete: Option<u64>,
    /// How many complete jobs of each type are kept, or `None` for any number.
    pub max_complete: Option<u64>,
    /// How many failed jobs of each type are kept, or `None` for any number.
    pub max_failed: Option<u64>,
    /// How long a call waits for a store that is unavailable.
    pub patience: Duration,
    /// Whether the queue sends hints. Without them, waiting tasks only poll.
    pub wake_ups: bool,
    pub clock: QueueClock,
}

impl Queue {
    /// Makes a queue for an open store. Returns it with a receiver of hints for its maintenance task.
    pub(super) fn new(
        store: Arc<dyn JobStore>,
        settings: QueueSettings,
        runtime: Handle,
    ) -> (Self, broadcast::Receiver<Hint>) {
        // A receiver that falls more than this many hints behind looks at the store instead.
        let (hints, receiver) = broadcast::channel(256);
        let writer = BatchWriter::start(store.clone(), settings.patience);
        let inner = QueueInner {
            store,
            settings,
            writer,
            result_waiters: ResultWaiters::default(),
            hints,
            start_following: Once::new(),
            runtime,
            tasks: Mutex::default(),
        };
        (Self(Arc::new(inner)), receiver)
    }

    /// Runs a task on the queue's runtime until the last clone of the queue is dropped.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        lock(&self.0.tasks).spawn_on(task, &self.0.runtime);
    }

    pub(crate) fn clock(&self) -> &QueueClock {
        &self.0.settings.clock
    }

    /// Applies the changes in one transaction. They are written even if the future is dropped.
    pub(crate) fn write(
        &self,
        changes: Vec<Change>,
    ) -> impl Future<Output = Result<Vec<ChangeReply>, JobError>> + use<> {
        self.0.writer.write(changes)
    }

    /// Like [`Self::write`], for one change.
    pub(crate) fn write_one(&self, change: Change) -> impl Future<Output = Result<ChangeReply, JobError>> + use<> {
        let replies = self.write(vec![change]);
        async { Ok(replies.await?.remove(0)) }
    }

    /// Reads from the store, and tries again while the store is unavailable and the queue's patience lasts.
    pub(super) async fn read<'a, T>(
        &'a self,
        read: impl Fn(&'a dyn JobStore) -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Result<T, JobError> {
        Ok(retry_until(Instant::now() + self.0.settings.patience, || read(&*self.0.store)).await?)
    }

    /// Subscribes to hints of what has happened in the store. Any hint may be lost.
    pub(crate) fn hints(&self) -> broadcast::Receiver<Hint> {
        let inner = &self.0;
        let receiver = inner.hints.subscribe();
        if inner.settings.wake_ups {
            inner.start_following.call_once(|| self.spawn(follow_event_log(inner.store.clone(), inner.hints.clone())));
        }
        receiver
    }

    /// Tells this process's workers of a new job sooner than the event log would.
    pub(super) fn wake_workers(&self, job_type: String) {
        // One of the receivers is the maintenance task, which has no use for this hint.
        if self.0.hints.receiver_count() > 1 && self.0.settings.wake_ups {
            let ready = StoredEvent { kind: StoredEventKind::Ready, id: 0, job_type, detail: String::new() };
            let _ = self.0.hints.send(Some(Arc::new([ready])));
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

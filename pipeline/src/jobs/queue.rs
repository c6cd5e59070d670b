use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::events::Hint;
use super::storage::{self, Change, Happening, Logged, Reply, Store};
use super::writer::Writer;
use super::{JobError, StoreError, Synchronous, upkeep};
use crate::core::{lock, millis};
use crate::store::{Address, patiently, sqlite};

/// How often anything that waits looks for itself, in case it was not woken.
pub(super) const POLL: Duration = Duration::from_millis(500);

/// A connection to a job store. Clones are cheap and share it.
///
/// While it is open, it also moves delayed jobs on, takes jobs back from vanished workers, fires schedules and prunes
/// old jobs. Its tasks run on the runtime that opened it.
#[derive(Clone)]
pub struct Queue(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub hints: broadcast::Sender<Hint>,
    pub writer: Writer,
    runtime: tokio::runtime::Handle,
    /// Upkeep, and then the watcher once something waits for hints. They end with the queue.
    tasks: Mutex<JoinSet<()>>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub keep_complete: Option<u64>,
    patience: Duration,
    wake_ups: bool,
    sqlite: sqlite::Settings,
}

/// A queue about to be opened, from [`Queue::open`]. Await it.
#[must_use = "await it to open the queue"]
pub struct OpenQueue {
    address: PathBuf,
    settings: Settings,
}

impl Queue {
    /// Opens a SQLite file, which is made if need be, or a `redis://` or `rediss://` URL.
    pub fn open(address: impl AsRef<Path>) -> OpenQueue {
        let (keep_complete, patience) = (Some(7 * 86_400_000), Duration::from_secs(30));
        let settings = Settings { keep_complete, patience, wake_ups: true, sqlite: sqlite::Settings::default() };
        OpenQueue { address: address.as_ref().into(), settings }
    }

    pub(super) fn write(&self, changes: Vec<Change>) -> impl Future<Output = Result<Vec<Reply>, JobError>> + use<> {
        self.0.writer.write(changes)
    }

    pub(super) fn write_one(&self, change: Change) -> impl Future<Output = Result<Reply, JobError>> + use<> {
        let replies = self.write(vec![change]);
        async { Ok(replies.await?.remove(0)) }
    }

    pub(super) async fn read<'a, T>(
        &'a self,
        read: impl Fn(&'a dyn Store) -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Result<T, JobError> {
        Ok(patiently(Instant::now() + self.0.settings.patience, || read(&*self.0.store)).await?)
    }

    /// Hints of what has happened in the store. Any of them may be lost.
    pub(super) fn hints(&self) -> broadcast::Receiver<Hint> {
        let (mut tasks, hints) = (lock(&self.0.tasks), self.0.hints.subscribe());
        if tasks.len() == 1 && self.0.settings.wake_ups {
            tasks.spawn_on(super::events::watch(self.0.store.clone(), self.0.hints.clone()), &self.0.runtime);
        }
        hints
    }

    /// Tells this process's workers of a new job sooner than the event log would.
    pub(super) fn wake_workers(&self, job_type: String) {
        // One of the receivers is the upkeep.
        if self.0.hints.receiver_count() > 1 && self.0.settings.wake_ups {
            let ready = Logged { happening: Happening::Ready, id: 0, job_type, detail: String::new() };
            let _ = self.0.hints.send(Some(Arc::new([ready])));
        }
    }

    pub(super) fn upgrade(queue: &Weak<Shared>) -> Option<Self> {
        queue.upgrade().map(Self)
    }
}

impl OpenQueue {
    /// How long the jobs that this process completes stay in the store. The default is 7 days; `None` is for ever.
    pub fn keep_complete(mut self, retention: impl Into<Option<Duration>>) -> Self {
        self.settings.keep_complete = retention.into().map(millis);
        self
    }

    /// How long opening, and each later call, waits for a store that is unavailable. The default is 30 seconds. Workers
    /// never give up.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = Duration::from_millis(millis(patience));
        self
    }

    /// Relies on polling alone, twice a second, and so holds no connection for wake-ups.
    pub fn without_wake_ups(mut self) -> Self {
        self.settings.wake_ups = false;
        self
    }

    /// For SQLite: when a commit counts as done. The default is [`Synchronous::Full`].
    pub fn synchronous(mut self, synchronous: Synchronous) -> Self {
        self.settings.sqlite.synchronous = synchronous;
        self
    }

    /// For SQLite: refuses jobs that would make the file larger, with [`StoreError::Full`].
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.settings.sqlite.max_bytes = Some(bytes);
        self
    }

    async fn open(self) -> Result<Queue, JobError> {
        let Self { address, settings } = self;
        let runtime = tokio::runtime::Handle::try_current().map_err(|_| JobError::NoRuntime)?;
        let store: Arc<dyn Store> = match Address::parse(address)? {
            Address::Sqlite(path) => {
                let open = || storage::Sqlite::open(path.clone(), settings.sqlite);
                Arc::new(patiently(Instant::now() + settings.patience, open).await?)
            }
            #[cfg(feature = "redis")]
            Address::Redis(address) => {
                let open = || storage::Redis::open((*address).clone());
                Arc::new(patiently(Instant::now() + settings.patience, open).await?)
            }
        };
        let (writer, hints) = (Writer::start(store.clone(), settings.patience), broadcast::Sender::new(256));
        let queue = Queue(Arc::new(Shared { store, settings, hints, writer, runtime, tasks: Mutex::default() }));
        lock(&queue.0.tasks).spawn(upkeep::run(Arc::downgrade(&queue.0), queue.0.hints.subscribe()));
        Ok(queue)
    }
}

impl IntoFuture for OpenQueue {
    type Output = Result<Queue, JobError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open())
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

/// Leaves the address out, as it may hold a password.
impl fmt::Debug for OpenQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

//! Opens a queue: its settings, the choice of a store, and the start of its maintenance.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::maintenance::run_maintenance;
use super::queue::{Queue, QueueSettings};
use super::retention::run_retention;
use crate::core::millis;
use crate::jobs::model::{JobError, ManualClock, QueueClock};
use crate::jobs::store::JobStore;
#[cfg(feature = "postgres")]
use crate::jobs::store::PostgresStore;
#[cfg(feature = "redis")]
use crate::jobs::store::RedisStore;
#[cfg(feature = "jobs")]
use crate::jobs::store::SqliteStore;
#[cfg(feature = "jobs")]
use crate::store::sqlite::{Synchronous, WriteSettings};
use crate::store::{Address, retry_until};

const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 86_400);
const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

/// A queue that is about to be opened, from [`Queue::open`]. Await it to open the queue.
#[must_use = "await it to open the queue"]
pub struct OpenQueue {
    address: PathBuf,
    settings: QueueSettings,
    #[cfg(feature = "jobs")]
    sqlite: WriteSettings,
}

impl Queue {
    /// Opens a SQLite file, which is created if need be, or a `postgres://`, `redis://` or `rediss://` URL. These need
    /// the features `jobs`, `postgres` and `redis`.
    ///
    /// # Errors
    ///
    /// Awaiting the result fails with [`JobError::Store`] if the address is wrong, if the store stays unavailable, or
    /// if it holds something else, has a newer format or could lose data. It fails with [`JobError::NoRuntime`] outside
    /// a tokio runtime.
    pub fn open(address: impl AsRef<Path>) -> OpenQueue {
        let settings = QueueSettings {
            keep_complete: Some(millis(DEFAULT_RETENTION)),
            max_complete: None,
            max_failed: None,
            patience: DEFAULT_PATIENCE,
            wake_ups: true,
            clock: QueueClock::System,
        };
        OpenQueue {
            address: address.as_ref().into(),
            settings,
            #[cfg(feature = "jobs")]
            sqlite: WriteSettings::default(),
        }
    }
}

impl OpenQueue {
    /// Sets how long the jobs that this process completes stay in the store. The default is 7 days; `None` is for ever.
    pub fn keep_complete(mut self, retention: impl Into<Option<Duration>>) -> Self {
        self.settings.keep_complete = retention.into().map(millis);
        self
    }

    /// Keeps at most this many complete jobs of each type: those that were saved last. The default is any number.
    ///
    /// While the queue is open, it removes the others about every five seconds, whichever process has completed them.
    /// [`keep_complete`](Self::keep_complete) still limits the age of the jobs that are left.
    pub fn max_complete(mut self, jobs: u64) -> Self {
        self.settings.max_complete = Some(jobs);
        self
    }

    /// Like [`max_complete`](Self::max_complete), for failed jobs. A job that
    /// [holds its sequence](crate::jobs::JobRecord::holds_sequence) is never removed for this count.
    pub fn max_failed(mut self, jobs: u64) -> Self {
        self.settings.max_failed = Some(jobs);
        self
    }

    /// Sets how long opening, and each later call, waits for a store that is unavailable. The default is 30 seconds.
    /// Workers never give up.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = Duration::from_millis(millis(patience));
        self
    }

    /// Makes the queue rely on polling alone, twice a second, so that it holds no connection for wake-ups.
    pub fn without_wake_ups(mut self) -> Self {
        self.settings.wake_ups = false;
        self
    }

    /// Sets when a SQLite commit counts as done. The default is [`Synchronous::Full`]. Other stores ignore it.
    #[cfg(feature = "jobs")]
    pub fn synchronous(mut self, synchronous: Synchronous) -> Self {
        self.sqlite.synchronous = synchronous;
        self
    }

    /// Refuses jobs that would make a SQLite file larger than this, with
    /// [`StoreError::Full`](crate::jobs::StoreError::Full). The default is no limit. Other stores ignore it.
    #[cfg(feature = "jobs")]
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.sqlite.max_bytes = Some(bytes);
        self
    }

    /// Runs the queue, its store and its workers by a clock that a test moves. Every queue that opens the same store
    /// must get the same clock. The default is the system's clock for SQLite, and otherwise the server's.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.settings.clock = QueueClock::Manual(clock.clone());
        self
    }

    /// Connects to the store, waiting for it as long as the patience lasts, and starts the queue's maintenance. The
    /// queue uses the store through what `wrap` makes of it.
    pub(crate) async fn open_through(
        self,
        wrap: impl FnOnce(Arc<dyn JobStore>) -> Arc<dyn JobStore>,
    ) -> Result<Queue, JobError> {
        let Self { address, settings, .. } = self;
        let runtime = Handle::try_current().map_err(|_| JobError::NoRuntime)?;
        let deadline = Instant::now() + settings.patience;
        let store: Arc<dyn JobStore> = match Address::parse(address)? {
            #[cfg(feature = "jobs")]
            Address::Sqlite(path) => {
                let open = || SqliteStore::open(path.clone(), self.sqlite, settings.clock.clone());
                Arc::new(retry_until(deadline, open).await?)
            }
            #[cfg(all(feature = "stream", not(feature = "jobs")))]
            Address::Sqlite(_) => {
                let problem = "a queue in a SQLite file needs the feature `jobs` of `annotated-pipeline`";
                return Err(crate::store::StoreError::Address(problem.into()).into());
            }
            #[cfg(feature = "postgres")]
            Address::Postgres(address) => {
                let open = || PostgresStore::open((*address).clone(), settings.clock.clone());
                Arc::new(retry_until(deadline, open).await?)
            }
            #[cfg(feature = "redis")]
            Address::Redis(address) => {
                let open = || RedisStore::open((*address).clone(), settings.clock.clone());
                Arc::new(retry_until(deadline, open).await?)
            }
        };
        let (queue, hints) = Queue::new(wrap(store), settings, runtime);
        queue.spawn(run_maintenance(Arc::downgrade(&queue.0), hints, queue.clock().timer()));
        if queue.0.settings.max_complete.is_some() || queue.0.settings.max_failed.is_some() {
            queue.spawn(run_retention(Arc::downgrade(&queue.0), queue.clock().timer()));
        }
        Ok(queue)
    }
}

impl IntoFuture for OpenQueue {
    type Output = Result<Queue, JobError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.open_through(|store| store))
    }
}

/// Leaves the address out, as it may hold a password.
impl fmt::Debug for OpenQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("OpenQueue");
        fields.field("settings", &self.settings);
        #[cfg(feature = "jobs")]
        fields.field("sqlite", &self.sqlite);
        fields.finish_non_exhaustive()
    }
}

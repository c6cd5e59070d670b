//! The job store in a PostgreSQL schema.
//!
//! A job that is saved, whether by a queue or inside a user's transaction, goes into the [`inbox`]. That takes no lock
//! that any other save needs. Every other write is a short transaction of a queue, and those run one at a time. The
//! [`writer`] runs the state machine on what [`load`] has read, which *admits* the inbox's committed jobs and applies
//! the changes, and [`commit`] stores the result. Counts, event numbers, turns and positions in sequences are thus only
//! ever written by a queue, and in the order in which jobs become visible.
//!
//! [`checkpoints`] has a shorter way for writes that only record the progress of resumable runs.
//! [`reads`] and [`events`] have the other reads. [`schema`] creates the tables and functions in the `.sql` files, and
//! [`statement`] sends all SQL. [`housekeeping`] has two rare checks.
//! The parent module explains the other terms.

mod checkpoints;
mod commit;
mod events;
mod housekeeping;
mod inbox;
mod lists;
mod load;
mod reads;
mod schema;
mod statement;
mod writer;

use std::sync::Arc;

use futures_util::future::{self, BoxFuture};

use self::events::EventWatch;
use self::housekeeping::Housekeeping;
pub(crate) use self::schema::migration_sql;
use self::writer::WriterState;
use super::change::{Change, RequestId};
use super::event::{EventPage, LogEntry};
use super::interface::{JobStore, StoreFuture};
use super::query::{IdPage, JobEnding, JobFilter, StoredSchedule, StoredType, StoredWorker};
use super::reply::ChangeReply;
use super::type_limits::StoredLimits;
use crate::jobs::model::{Counts, GroupRecord, HistoryMinute, QueueClock, StoredJob};
use crate::store::StoreError;
use crate::store::postgres::{Pool, PoolThread, PostgresAddress};

/// A job store in one schema. Clones share its connections and its thread.
#[derive(Clone)]
pub(crate) struct PostgresStore {
    thread: Arc<PoolThread>,
    shared: Arc<Shared>,
}

/// What the store's tasks share.
struct Shared {
    /// The connections of the store's thread.
    pool: Pool,
    /// The connection for saves. Those hold no lock while the server waits for this process, so they run on the
    /// caller's runtime, which saves two switches of thread.
    inbox_pool: Pool,
    clock: QueueClock,
    writer: tokio::sync::Mutex<WriterState>,
    events: EventWatch,
    housekeeping: Housekeeping,
}

/// What a save in the user's own transaction needs to know of the store.
pub(crate) struct EnqueueTarget {
    pub schema: String,
    /// The number of a recent event, after which the job's own events come.
    #[cfg_attr(not(any(feature = "sqlx", feature = "tokio-postgres")), allow(dead_code, reason = "for `save_in`"))]
    pub last_event: u64,
}

impl Shared {
    /// Returns the time of a test's clock, or `None` if the server's clock applies.
    fn manual_time(&self) -> Option<u64> {
        matches!(self.clock, QueueClock::Manual(_)).then(|| self.clock.now_millis())
    }
}

impl PostgresStore {
    /// Connects, and creates the schema if need be.
    pub async fn open(address: PostgresAddress, clock: QueueClock) -> Result<Self, StoreError> {
        let thread = Arc::new(PoolThread::start(address.name()).await?);
        let shared = Shared {
            inbox_pool: Pool::new(address.clone()),
            pool: Pool::new(address),
            clock,
            writer: Default::default(),
            events: EventWatch::default(),
            housekeeping: Housekeeping::default(),
        };
        let store = Self { thread, shared: Arc::new(shared) };
        let opening = store.run(|shared| async move {
            schema::migrate(&shared.pool).await?;
            shared.events.note_last(shared.head().await?.last_event);
            Ok(())
        });
        opening.await?;
        Ok(store)
    }

    /// Runs a request on the store's thread.
    fn run<T: Send + 'static, F>(&self, request: impl FnOnce(Arc<Shared>) -> F) -> StoreFuture<'_, T>
    where
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        Box::pin(self.thread.run(request(self.shared.clone())))
    }
}

impl JobStore for PostgresStore {
    fn write(&self, request: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>> {
        if inbox::takes(&changes) {
            let Shared { inbox_pool, .. } = &*self.shared;
            return Box::pin(
                async move { inbox::save(inbox_pool, request, &changes, self.shared.manual_time()).await },
            );
        }
        self.run(|shared| async move {
            let replies = shared.write(request, &changes).await?;
            if matches!(*changes, [Change::Sweep { .. }]) {
                tokio::spawn(shared.keep_house());
            }
            Ok(replies)
        })
    }

    fn jobs(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<Option<StoredJob>>> {
        self.run(|shared| async move { shared.jobs(ids).await })
    }

    fn ids(&self, filter: JobFilter, page: IdPage) -> StoreFuture<'_, Vec<u64>> {
        self.run(|shared| async move { shared.ids(filter, page).await })
    }

    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>> {
        self.run(|shared| async move { shared.log(id).await })
    }

    fn endings(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<JobEnding>> {
        self.run(|shared| async move { shared.endings(&ids).await })
    }

    fn entries(&self, id: u64) -> StoreFuture<'_, Vec<(String, String)>> {
        self.run(|shared| async move { shared.entries(id).await })
    }

    fn id_of_key(&self, job_type: String, key: String) -> StoreFuture<'_, Option<u64>> {
        self.run(|shared| async move { shared.id_of_key(&job_type, &key).await })
    }

    fn limits(&self, job_type: String) -> StoreFuture<'_, StoredLimits> {
        self.run(|shared| async move { Ok(shared.type_state(&job_type).await?.limits) })
    }

    fn workers(&self, after: u64) -> StoreFuture<'_, Vec<StoredWorker>> {
        self.run(|shared| async move { shared.workers(after).await })
    }

    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts> {
        self.run(|shared| async move { shared.counts(job_type).await })
    }

    fn types(&self, after: String) -> StoreFuture<'_, Vec<StoredType>> {
        self.run(|shared| async move { shared.types(&after).await })
    }

    fn groups(&self, job_type: String) -> StoreFuture<'_, Vec<GroupRecord>> {
        self.run(|shared| async move { shared.groups(&job_type).await })
    }

    fn history(&self) -> StoreFuture<'_, Vec<HistoryMinute>> {
        self.run(|shared| async move { shared.history().await })
    }

    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>> {
        self.run(|shared| async move { shared.paused_types(&after).await })
    }

    fn schedules(&self, (next_at, name): (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>> {
        self.run(|shared| async move { shared.schedules(next_at, &name).await })
    }

    fn last_event(&self) -> StoreFuture<'_, u64> {
        self.run(|shared| async move { Ok(shared.head().await?.last_event) })
    }

    fn events(&self, after: u64) -> StoreFuture<'_, EventPage> {
        self.run(|shared| async move { Ok(EventPage::of_consecutive(after, shared.read_events(after).await?)) })
    }

    fn await_events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>> {
        self.run(|shared| async move { shared.await_events(after).await })
    }

    fn enqueue_target(&self) -> Option<EnqueueTarget> {
        Some(EnqueueTarget { schema: self.shared.pool.address.schema.clone(), last_event: self.shared.events.last() })
    }

    fn independent_handle(&self) -> BoxFuture<'_, Arc<dyn JobStore>> {
        Box::pin(future::ready(Arc::new(self.clone()) as _))
    }
}

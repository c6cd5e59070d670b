//! The job store on Redis.
//!
//! [`RedisStore`] does nearly everything through three [`scripts`], whose files are in the folder `lua`. One reads, one
//! saves a single plain job, and the general one applies any changes by the rules of [`machine`](super::machine). Start
//! with `layout.lua` and `status.lua`, which say what is stored. [`request`] encodes the changes, and [`reply`] and
//! [`log_entry`] decode what the scripts have written.
//!
//! The general script first applies all changes to working copies (`pending.lua`, `lines.lua`), and then writes those
//! with a few commands (`commit.lua`). A job that is saved, claimed and completed is never unpacked: its claim is
//! recorded once for the batch, and its completion is appended to its status (`completions.lua`).
//!
//! A *namespace* is the prefix that all keys of one store share.

mod log_entry;
mod reply;
mod request;
mod scripts;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use redis::{FromRedisValue, ScriptInvocation, ToRedisArgs, cmd};
use serde::de::DeserializeOwned;

use self::log_entry::RawEntry;
use self::reply::{decode_replies, decode_single_save};
use self::request::{add_save_arguments, key_field, pack_changes, single_plain_save, worker_name};
use self::scripts::{EVENTS, KEYS, META, NEWER_FORMAT, READ, SAVE_ONE, SAVE_ONE_KEYS, VERSION, WRITE};
use super::change::{Change, RequestId};
use super::event::{EventPage, LogEntry};
use super::interface::{JobStore, StoreFuture};
use super::query::{IdPage, JobFilter, StatusFilter, StoredSchedule, StoredType, StoredWorker};
use super::reply::ChangeReply;
use super::type_limits::StoredLimits;
use crate::jobs::model::{Counts, GroupRecord, HistoryMinute, QueueClock, ScheduleFiring, StoredJob, SubstateCounts};
use crate::store::StoreError;
use crate::store::redis::{Link, RedisAddress};

/// A job store in one namespace of a Redis server.
pub(crate) struct RedisStore {
    link: Link,
    /// The full name of each of the [`KEYS`].
    keys: [String; KEYS.len()],
    clock: QueueClock,
}

impl RedisStore {
    /// Connects, and refuses a namespace that holds other keys or a newer layout.
    pub async fn open(address: RedisAddress, clock: QueueClock) -> Result<Self, StoreError> {
        let link = Link::new(address);
        let store = Self { keys: KEYS.map(|name| link.key(&format!("jobs:{name}"))), link, clock };
        let version: u32 = store.read("check_keys", None::<u8>).await?;
        if (1..VERSION).contains(&version) {
            // Any write marks the namespace with this format, after which the programs of the older one cannot write.
            store.write(RequestId::first().next(), Arc::new([])).await?;
        }
        Ok(store)
    }

    /// Runs a script, and recognizes its refusal of a newer layout.
    async fn invoke<T: FromRedisValue>(&self, invocation: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        self.link.invoke(invocation).await.map_err(|error| {
            if let StoreError::Failed { store, reason } = &error
                && let Some((_, version)) = reason.split_once(NEWER_FORMAT)
                && let Ok(found) = version.parse()
            {
                return StoreError::Newer { store: store.clone(), found, supported: VERSION };
            }
            error
        })
    }

    /// Calls the function `name` of the script that reads.
    fn read<T: FromRedisValue + Send>(&self, name: &str, arguments: impl ToRedisArgs) -> StoreFuture<'_, T> {
        let mut invocation = READ.key(&self.keys[..]);
        invocation.arg(name).arg(arguments);
        Box::pin(async move { self.invoke(&invocation).await })
    }

    /// Returns the time as a script takes it. An empty text makes the script ask the server for its own.
    fn time_argument(&self) -> String {
        match &self.clock {
            QueueClock::System => String::new(),
            QueueClock::Manual(clock) => clock.now().to_string(),
        }
    }

    /// Decodes MessagePack that a script wrote.
    fn unpack<T: DeserializeOwned>(&self, packed: &[u8]) -> Result<T, StoreError> {
        rmp_serde::from_slice(packed).map_err(|error| self.damaged(error))
    }

    fn unpack_entry(&self, packed: &[u8]) -> Result<LogEntry, StoreError> {
        self.unpack::<RawEntry>(packed)?.decode().ok_or_else(|| self.damaged("an event without a job's id"))
    }

    fn damaged(&self, reason: impl ToString) -> StoreError {
        StoreError::Failed { store: self.link.name(), reason: format!("it holds damaged data: {}", reason.to_string()) }
    }
}

impl JobStore for RedisStore {
    fn write(&self, request: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>> {
        Box::pin(async move {
            let sender = format!("sender:{}", request.sender);
            if let Some(job) = single_plain_save(&changes) {
                let mut invocation = SAVE_ONE.key(&self.keys[..SAVE_ONE_KEYS]);
                add_save_arguments(invocation.arg(&sender).arg(request.number), job, &self.time_argument());
                if let Some(record) = self.invoke::<Option<Vec<u8>>>(&invocation).await? {
                    return Ok(vec![decode_single_save(&record).map_err(|error| self.damaged(error))?]);
                }
            }
            let mut invocation = WRITE.key(&self.keys[..]);
            invocation.arg(sender).arg(request.number).arg(pack_changes(&changes)).arg(self.time_argument());
            let (last_event, replies, definitions): (u64, Vec<u8>, _) = self.invoke(&invocation).await?;
            decode_replies(changes.len(), self.unpack(&replies)?, last_event, definitions)
                .ok_or_else(|| self.damaged("an unknown reply"))
        })
    }

    fn jobs(&self, ids: Vec<u64>) -> StoreFuture<'_, Vec<Option<StoredJob>>> {
        type JobFields = (u64, Vec<u8>, String, Option<String>, Option<String>);
        Box::pin(async move {
            let stored = |(id, status, definition, result, error): JobFields| {
                Ok(StoredJob { id, status: self.unpack(&status)?, definition, result, error })
            };
            let found: Vec<Option<JobFields>> = self.read("jobs", ids).await?;
            found.into_iter().map(|fields| fields.map(stored).transpose()).collect()
        })
    }

    fn ids(&self, filter: JobFilter, page: IdPage) -> StoreFuture<'_, Vec<u64>> {
        let IdPage { after, skip, take, newest_first } = page;
        let JobFilter { job_type, status } = filter;
        let names = match status {
            StatusFilter::Any => Vec::new(),
            StatusFilter::InState(state) => vec![state.as_str()],
            StatusFilter::InSubstates(substates) => substates.iter().map(|substate| substate.as_str()).collect(),
        };
        // 2^53 is above every id, and is as far as Lua counts exactly.
        let after = after.unwrap_or(if newest_first { 1 << 53 } else { 0 });
        self.read("ids", (after, skip, take, newest_first, names.join(" "), job_type))
    }

    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>> {
        self.read("log", id)
    }

    fn entries(&self, id: u64) -> StoreFuture<'_, Vec<(String, String)>> {
        Box::pin(async move {
            let mut entries = Vec::new();
            loop {
                let (count, page): (usize, Vec<(String, String)>) = self.read("entries", (id, entries.len())).await?;
                entries.extend(page);
                if entries.len() >= count {
                    return Ok(entries);
                }
            }
        })
    }

    fn id_of_key(&self, job_type: String, key: String) -> StoreFuture<'_, Option<u64>> {
        self.read("id_of_key", key_field(&job_type, &key))
    }

    fn limits(&self, job_type: String) -> StoreFuture<'_, StoredLimits> {
        Box::pin(async move {
            let packed: Option<Vec<u8>> = self.read("limits", job_type).await?;
            packed.map_or(Ok(StoredLimits::default()), |packed| self.unpack(&packed))
        })
    }

    fn workers(&self, after: u64) -> StoreFuture<'_, Vec<StoredWorker>> {
        Box::pin(async move {
            let workers: Vec<(u64, u64, String)> =
                self.read("workers", (worker_name(after), self.time_argument())).await?;
            Ok(workers
                .into_iter()
                .map(|(id, seen_at, description)| StoredWorker { id, seen_at, description })
                .collect())
        })
    }

    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts> {
        Box::pin(async {
            let (by_state, work_time) = self.read("counts", job_type).await?;
            Ok(Counts::new(by_state, work_time))
        })
    }

    fn types(&self, after: String) -> StoreFuture<'_, Vec<StoredType>> {
        type TypeFields = (String, [u64; 5], SubstateCounts, Option<(String, u64)>);
        Box::pin(async {
            let types: Vec<TypeFields> = self.read("types", after).await?;
            let stored = |(name, counts, substates, reader)| StoredType { name, counts, substates, reader };
            Ok(types.into_iter().map(stored).collect())
        })
    }

    fn groups(&self, job_type: String) -> StoreFuture<'_, Vec<GroupRecord>> {
        Box::pin(async {
            let groups: Vec<(String, u64, bool)> = self.read("groups", job_type).await?;
            Ok(groups.into_iter().map(|(key, waiting, is_limited)| GroupRecord { key, waiting, is_limited }).collect())
        })
    }

    fn history(&self) -> StoreFuture<'_, Vec<HistoryMinute>> {
        Box::pin(async {
            let slots: Vec<Option<Vec<u8>>> = self.read("history", None::<u8>).await?;
            slots.into_iter().flatten().map(|packed| self.unpack(&packed)).collect()
        })
    }

    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>> {
        self.read("paused_types", after)
    }

    fn schedules(&self, after: (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>> {
        Box::pin(async {
            let schedules: Vec<(String, u64, String, Option<String>)> = self.read("schedules", after).await?;
            let stored = |(name, next_at, definition, firing)| StoredSchedule {
                name,
                next_at,
                definition,
                last_firing: ScheduleFiring::parse(firing),
            };
            Ok(schedules.into_iter().map(stored).collect())
        })
    }

    fn last_event(&self) -> StoreFuture<'_, u64> {
        Box::pin(async {
            let last: Option<u64> = self.link.query(cmd("HGET").arg(&self.keys[META]).arg("event")).await?;
            Ok(last.unwrap_or(0))
        })
    }

    fn events(&self, after: u64) -> StoreFuture<'_, EventPage> {
        Box::pin(async move {
            // An entry's id in the stream is the number of its last event, followed by `-0`.
            let entries: Vec<Vec<u8>> = self.read("events", format!("{after}-0")).await?;
            let entries = entries.iter().map(|packed| self.unpack_entry(packed)).collect::<Result<_, _>>()?;
            Ok(EventPage::of_consecutive(after, entries))
        })
    }

    fn await_events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>> {
        type XreadReply = Option<Vec<(String, Vec<(String, (String, Vec<u8>))>)>>;
        // A script cannot wait, and XREAD cannot count bytes. So XREAD reads only enough to tell whether there is more.
        const FEW: usize = 2;
        Box::pin(async move {
            // The server waits up to 1,000 ms for a new entry.
            let xread = cmd("XREAD").arg(("BLOCK", 1000, "COUNT", FEW, "STREAMS", &self.keys[EVENTS], after)).take();
            let streams: XreadReply = self.link.query(&xread).await?;
            let mut entries: Vec<LogEntry> = Vec::new();
            for (_key, stream) in streams.unwrap_or_default() {
                for (_id, (_field, packed)) in stream {
                    entries.push(self.unpack_entry(&packed)?);
                }
            }
            if entries.len() == FEW {
                let after = entries[FEW - 1].last;
                entries.extend(self.events(after).await?.entries);
            }
            Ok(entries)
        })
    }

    fn independent_handle(&self) -> BoxFuture<'_, Arc<dyn JobStore>> {
        Box::pin(async {
            Arc::new(Self { link: self.link.sibling().await, keys: self.keys.clone(), clock: self.clock.clone() }) as _
        })
    }
}

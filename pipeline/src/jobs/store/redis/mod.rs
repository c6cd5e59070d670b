//! The job store on Redis.
//!
//! [`RedisStore`] does nearly everything through three Lua scripts, each of which starts with `keys.lua`, the layout of
//! the keys. `read.lua` has the reads. A write is `request.lua`, which recognizes a resent request and logs the events,
//! followed by `add.lua` if the changes add jobs and by `write.lua` otherwise. [`reply`] decodes what those two answer.
//!
//! Terms:
//! - A job's *definition* is the JSON of its data and settings, which never changes. Its *status* is the part that
//!   does.
//! - A *claim* makes waiting jobs active for one worker, on a *lease* that the worker must renew. A *sweep* deals with
//!   the jobs that are due, and takes back those whose leases have ended.
//! - A type is *held* by whoever takes its jobs: workers, or one stream workflow.
//! - A *namespace* is the prefix that all keys of one store share.

mod reply;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;
use redis::{FromRedisValue, Script, ScriptInvocation, ToRedisArgs, cmd};
use serde::de::DeserializeOwned;

use self::reply::RawReply;
use super::budget::{ENTRIES_PER_READ, NAMES_PER_READ};
use super::call_key::CallKey;
use super::change::{Change, RequestId};
use super::consumer::{WORKERS_LEASE, WORKERS_TOKEN};
use super::event::LogEntry;
use super::interface::{JobStore, StoreFuture};
use super::lease::LONGEST_SILENCE;
use super::query::{IdPage, JobFilter, StoredSchedule};
use super::reply::ChangeReply;
use crate::jobs::model::{Counts, QueueClock, StoredJob, limits};
use crate::store::StoreError;
use crate::store::redis::{Link, RedisAddress};

/// The version of the layout that this release writes.
const VERSION: u32 = 2;
/// The names of the keys, in the order in which `keys.lua` expects them.
const KEYS: [&str; 8] = ["meta", "jobs", "index", "due", "schedules", "senders", "paused", "events"];
/// The index of the hash `meta` in [`KEYS`].
const META: usize = 0;
/// The index of the event stream in [`KEYS`].
const EVENTS: usize = 7;

static READ: LazyLock<Script> = LazyLock::new(|| script(&[include_str!("read.lua")]));
static ADD: LazyLock<Script> = LazyLock::new(|| script(&[include_str!("request.lua"), include_str!("add.lua")]));
static WRITE: LazyLock<Script> = LazyLock::new(|| script(&[include_str!("request.lua"), include_str!("write.lua")]));

/// Joins the parts into a script, after the constants that they use and the layout of the keys.
fn script(parts: &[&str]) -> Script {
    let constants = [
        ("VERSION", VERSION.to_string()),
        ("LOG_LINES", limits::LOG_LINES.to_string()),
        ("KEPT_EVENTS", limits::EVENTS.to_string()),
        ("LOST_LEASES", limits::LOST_LEASES.to_string()),
        ("LOST_LEASES_ERROR", format!("{:?}", limits::lost_leases_error())),
        ("LONGEST_SILENCE", LONGEST_SILENCE.to_string()),
        ("WORKERS_TOKEN", WORKERS_TOKEN.to_string()),
        ("WORKERS_LEASE", WORKERS_LEASE.to_string()),
        ("TRANSFER_BYTES", limits::TRANSFER_BYTES.to_string()),
        ("ENTRIES_PER_READ", ENTRIES_PER_READ.to_string()),
        ("NAMES_PER_READ", NAMES_PER_READ.to_string()),
    ];
    let constants = constants.map(|(name, value)| format!("local {name} = {value}\n")).concat();
    Script::new(&(constants + include_str!("keys.lua") + &parts.concat()))
}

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
        match store.read("version", None::<u8>).await? {
            Some(found) if found > VERSION => {
                Err(StoreError::Newer { store: store.link.name(), found, supported: VERSION })
            }
            _ => Ok(store),
        }
    }

    fn invocation(&self, script: &'static Script) -> ScriptInvocation<'static> {
        script.key(&self.keys[..])
    }

    /// Calls the function `name` of `read.lua`.
    fn read<T: FromRedisValue + Send>(&self, name: &str, arguments: impl ToRedisArgs) -> StoreFuture<'_, T> {
        let mut invocation = self.invocation(&READ);
        invocation.arg(name).arg(arguments);
        Box::pin(async move { self.link.invoke(&invocation).await })
    }

    /// Decodes MessagePack that a script wrote.
    fn unpack<T: DeserializeOwned>(&self, packed: &[u8]) -> Result<T, StoreError> {
        rmp_serde::from_slice(packed).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, reason: impl ToString) -> StoreError {
        StoreError::Failed { store: self.link.name(), reason: format!("it holds damaged data: {}", reason.to_string()) }
    }
}

impl JobStore for RedisStore {
    fn write(&self, request: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>> {
        Box::pin(async move {
            let packed = rmp_serde::to_vec_named(&*changes).expect("changes hold only numbers and text");
            let added_types: BTreeSet<_> =
                changes.iter().filter_map(Change::inserted_job).map(|job| &job.job_type).collect();
            let mut invocation = self.invocation(if added_types.is_empty() { &WRITE } else { &ADD });
            invocation.arg(request.sender).arg(request.number).arg(packed);
            // Without a time, the script asks the server for its own.
            match &self.clock {
                QueueClock::System => invocation.arg(""),
                QueueClock::Manual(clock) => invocation.arg(clock.now()),
            };
            // The remaining arguments name the fields of the hash `meta` that the script reads as it starts.
            //
            // `gaps` records when the store was last seen to work, so that an outage ends no lease. `hungry:TYPE`
            // exists while a worker waits for that type, and makes a new job log an event that wakes the worker.
            if added_types.is_empty() {
                invocation.arg("gaps");
            }
            for job_type in added_types {
                invocation.arg(format!("hungry:{job_type}"));
            }
            let (last_event, replies, definitions): (u64, Vec<u8>, Vec<Option<String>>) =
                self.link.invoke(&invocation).await?;
            let mut definitions = definitions.into_iter();
            let replies = self.unpack::<Vec<RawReply>>(&replies)?.into_iter();
            replies
                .map(|reply| {
                    reply.into_reply(last_event, &mut definitions).ok_or_else(|| self.damaged("an unknown reply"))
                })
                .collect()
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
        let (state, job_type) = match filter {
            JobFilter::All => ("", None),
            JobFilter::State(state) => (state.as_str(), None),
            JobFilter::Type(job_type) => ("", Some(job_type)),
            JobFilter::TypeAndState(job_type, state) => (state.as_str(), Some(job_type)),
        };
        // 2^53 is above every id, and is as far as Lua counts exactly.
        let after = after.unwrap_or(if newest_first { 1 << 53 } else { 0 });
        self.read("ids", (after, skip, take, newest_first, state, job_type))
    }

    fn log(&self, id: u64) -> StoreFuture<'_, Vec<String>> {
        self.read("log", id)
    }

    fn undo_counts(&self, id: u64) -> StoreFuture<'_, Vec<(CallKey, u32)>> {
        Box::pin(async move {
            let mut counts = Vec::new();
            loop {
                let page: Vec<(String, u32)> = self.read("undo_counts", (id, counts.len())).await?;
                for (call, count) in &page {
                    counts.push((call.parse::<CallKey>().map_err(|error| self.damaged(error))?, *count));
                }
                if page.len() < NAMES_PER_READ {
                    return Ok(counts);
                }
            }
        })
    }

    fn counts(&self, job_type: Option<String>) -> StoreFuture<'_, Counts> {
        Box::pin(async {
            let (by_state, work_time) = self.read("counts", job_type).await?;
            Ok(Counts::new(by_state, work_time))
        })
    }

    fn types(&self, after: String) -> StoreFuture<'_, Vec<(String, [u64; 5])>> {
        self.read("types", after)
    }

    fn paused_types(&self, after: String) -> StoreFuture<'_, Vec<String>> {
        self.read("paused_types", after)
    }

    fn schedules(&self, after: (u64, String)) -> StoreFuture<'_, Vec<StoredSchedule>> {
        Box::pin(async {
            let schedules: Vec<(String, u64, String)> = self.read("schedules", after).await?;
            Ok(schedules
                .into_iter()
                .map(|(name, next_at, definition)| StoredSchedule { name, next_at, definition })
                .collect())
        })
    }

    fn last_event(&self) -> StoreFuture<'_, u64> {
        Box::pin(async {
            let last: Option<u64> = self.link.query(cmd("HGET").arg(&self.keys[META]).arg("event")).await?;
            Ok(last.unwrap_or(0))
        })
    }

    fn events(&self, after: u64) -> StoreFuture<'_, Vec<LogEntry>> {
        Box::pin(async move {
            // An entry's id in the stream is the number of its last event, followed by `-0`.
            let entries: Vec<Vec<u8>> = self.read("events", format!("{after}-0")).await?;
            entries.iter().map(|packed| self.unpack(packed)).collect()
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
                    entries.push(self.unpack(&packed)?);
                }
            }
            if entries.len() == FEW {
                let after = entries[FEW - 1].last;
                entries.extend(self.events(after).await?);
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

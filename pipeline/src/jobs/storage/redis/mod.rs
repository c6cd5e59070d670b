//! Jobs on Redis. `keys.lua` has the layout.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use futures_util::future::BoxFuture;
use redis::{FromRedisValue, Script, ScriptInvocation, ToRedisArgs, cmd};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::consumer::WORKERS_LEASE;
use super::lease::LONGEST_SILENCE;
use super::{
    Answer, Change, Claimed, ENTRIES_PER_READ, Entry, Filter, Holder, LostLease, NAMES_PER_READ, Page, Reply, Request,
    Store, Stored, StoredSchedule, WORKERS,
};
use crate::jobs::{Counts, StoreError, limits};
use crate::store::redis::{Address, Link};

const VERSION: u32 = 2;
const KEYS: [&str; 8] = ["meta", "jobs", "index", "due", "schedules", "senders", "paused", "events"];
const META: usize = 0;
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
        ("WORKERS", WORKERS.to_string()),
        ("WORKERS_LEASE", WORKERS_LEASE.to_string()),
        ("TRANSFER_BYTES", limits::TRANSFER_BYTES.to_string()),
        ("ENTRIES_PER_READ", ENTRIES_PER_READ.to_string()),
        ("NAMES_PER_READ", NAMES_PER_READ.to_string()),
    ];
    let constants = constants.map(|(name, value)| format!("local {name} = {value}\n")).concat();
    Script::new(&(constants + include_str!("keys.lua") + &parts.concat()))
}

pub(in crate::jobs) struct Redis {
    link: Link,
    keys: [String; KEYS.len()],
}

impl Redis {
    pub async fn open(address: Address) -> Result<Self, StoreError> {
        let link = Link::new(address);
        let store = Self { keys: KEYS.map(|name| link.key(&format!("jobs:{name}"))), link };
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

    fn read<T: FromRedisValue + Send>(&self, name: &str, arguments: impl ToRedisArgs) -> Answer<'_, T> {
        let mut invocation = self.invocation(&READ);
        invocation.arg(name).arg(arguments);
        Box::pin(async move { self.link.invoke(&invocation).await })
    }

    fn unpack<T: DeserializeOwned>(&self, packed: &[u8]) -> Result<T, StoreError> {
        rmp_serde::from_slice(packed).map_err(|error| self.damaged(error))
    }

    fn damaged(&self, reason: impl ToString) -> StoreError {
        StoreError::Failed { store: self.link.name(), reason: format!("it holds damaged data: {}", reason.to_string()) }
    }
}

impl Store for Redis {
    fn write(&self, request: Request, changes: Arc<[Change]>) -> Answer<'_, Vec<Reply>> {
        Box::pin(async move {
            let packed = rmp_serde::to_vec_named(&*changes).expect("changes hold only numbers and text");
            let added = BTreeSet::from_iter(changes.iter().filter_map(Change::added).map(|job| &job.job_type));
            let mut invocation = self.invocation(if added.is_empty() { &WRITE } else { &ADD });
            invocation.arg(request.sender).arg(request.number).arg(packed);
            if added.is_empty() {
                invocation.arg("gaps");
            }
            for job_type in added {
                invocation.arg(format!("hungry:{job_type}"));
            }
            let (last_event, replies, definitions): (u64, Vec<u8>, Vec<Option<String>>) =
                self.link.invoke(&invocation).await?;
            let mut definitions = definitions.into_iter();
            let replies = self.unpack::<Vec<RawReply>>(&replies)?.into_iter();
            replies
                .map(|reply| reply.typed(last_event, &mut definitions).ok_or_else(|| self.damaged("an unknown reply")))
                .collect()
        })
    }

    fn jobs(&self, ids: Vec<u64>) -> Answer<'_, Vec<Option<Stored>>> {
        type Fields = (u64, Vec<u8>, String, Option<String>, Option<String>);
        Box::pin(async move {
            let stored = |(id, status, definition, result, error): Fields| {
                Ok(Stored { id, status: self.unpack(&status)?, definition, result, error })
            };
            let found: Vec<Option<Fields>> = self.read("jobs", ids).await?;
            found.into_iter().map(|fields| fields.map(stored).transpose()).collect()
        })
    }

    fn ids(&self, filter: Filter, Page { after, skip, take, newest_first }: Page) -> Answer<'_, Vec<u64>> {
        let (state, job_type) = match filter {
            Filter::All => ("", None),
            Filter::State(state) => (state.as_str(), None),
            Filter::Type(job_type) => ("", Some(job_type)),
            Filter::TypeAndState(job_type, state) => (state.as_str(), Some(job_type)),
        };
        let after = after.unwrap_or(if newest_first { 1 << 53 } else { 0 });
        self.read("ids", (after, skip, take, newest_first, state, job_type))
    }

    fn log(&self, id: u64) -> Answer<'_, Vec<String>> {
        self.read("log", id)
    }

    fn counts(&self, job_type: Option<String>) -> Answer<'_, Counts> {
        Box::pin(async {
            self.read("counts", job_type).await.map(|(by_state, work_time)| Counts::new(by_state, work_time))
        })
    }

    fn types(&self, after: String) -> Answer<'_, Vec<(String, [u64; 5])>> {
        self.read("types", after)
    }

    fn paused_types(&self, after: String) -> Answer<'_, Vec<String>> {
        self.read("paused_types", after)
    }

    fn schedules(&self, after: (u64, String)) -> Answer<'_, Vec<StoredSchedule>> {
        Box::pin(async {
            let schedules: Vec<(String, u64, String)> = self.read("schedules", after).await?;
            Ok(schedules
                .into_iter()
                .map(|(name, next_at, definition)| StoredSchedule { name, next_at, definition })
                .collect())
        })
    }

    fn last_event(&self) -> Answer<'_, u64> {
        Box::pin(async {
            Ok(self.link.query::<Option<u64>>(cmd("HGET").arg(&self.keys[META]).arg("event")).await?.unwrap_or(0))
        })
    }

    fn events(&self, after: u64) -> Answer<'_, Vec<Entry>> {
        Box::pin(async move {
            let entries: Vec<Vec<u8>> = self.read("events", format!("{after}-0")).await?;
            entries.iter().map(|packed| self.unpack(packed)).collect()
        })
    }

    fn await_events(&self, after: u64) -> Answer<'_, Vec<Entry>> {
        type Streams = Option<Vec<(String, Vec<(String, (String, Vec<u8>))>)>>;
        // A script cannot wait, and XREAD cannot count bytes. So XREAD reads only enough to tell whether there is more.
        const FEW: usize = 2;
        Box::pin(async move {
            let xread = cmd("XREAD").arg(("BLOCK", 1000, "COUNT", FEW, "STREAMS", &self.keys[EVENTS], after)).take();
            let streams: Streams = self.link.query(&xread).await?;
            let packed = streams.into_iter().flatten().flat_map(|(_, entries)| entries);
            let mut entries: Vec<Entry> =
                packed.map(|(_, (_, packed))| self.unpack(&packed)).collect::<Result<_, _>>()?;
            if entries.len() == FEW {
                let after = entries[FEW - 1].last;
                entries.extend(self.events(after).await?);
            }
            Ok(entries)
        })
    }

    fn sibling(&self) -> BoxFuture<'_, Arc<dyn Store>> {
        Box::pin(async { Arc::new(Self { link: self.link.sibling().await, keys: self.keys.clone() }) as _ })
    }
}

/// A reply as the script gives it: its name, some numbers, and perhaps some texts.
#[derive(Deserialize)]
struct RawReply(String, Vec<u64>, #[serde(default)] Vec<String>);

impl RawReply {
    fn typed(self, last_event: u64, definitions: &mut impl Iterator<Item = Option<String>>) -> Option<Reply> {
        Some(match (self.0.as_str(), &self.1[..]) {
            ("done", []) => Reply::Done,
            ("not_found", []) => Reply::NotFound,
            ("stale", []) => Reply::Stale,
            ("saved", &[id]) => Reply::Saved { id, last_event },
            ("claimed", [may_have_more, numbers @ ..]) => {
                // A job of a resent claim has no definition if it was removed in between.
                let jobs = numbers.as_chunks().0.iter().zip(definitions).filter_map(|(numbers, definition)| {
                    let &[id, attempts, lost_leases] = numbers;
                    let (attempts, lost_leases) = (attempts as u32, lost_leases as u32);
                    Some(Claimed { id, attempts, lost_leases, definition: definition? })
                });
                Reply::Claimed { jobs: jobs.collect(), may_have_more: *may_have_more > 0, last_event }
            }
            ("held", &[renewed_at]) => Reply::Held(Holder { workflow: self.2.into_iter().next(), renewed_at }),
            ("renewed", lost) => Reply::Renewed { lost: lost.iter().map(|&index| index as usize).collect() },
            ("swept", &[now, next_due, has_due_schedule, ref lost @ ..]) => {
                let lost = lost.as_chunks().0.iter().zip(self.2);
                Reply::Swept {
                    now,
                    next_due: (next_due > 0).then_some(next_due),
                    has_due_schedule: has_due_schedule > 0,
                    lost: lost
                        .map(|(&[id, failed], job_type)| LostLease { id, job_type, has_failed: failed > 0 })
                        .collect(),
                }
            }
            (state, _) => Reply::WrongState(state.parse().ok()?),
        })
    }
}

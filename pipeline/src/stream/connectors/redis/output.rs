//! Segments to the partitions of a Redis stream.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use futures_util::future::{BoxFuture, join_all};
use redis::Script;
use serde::{Deserialize, Serialize};

use super::entries::{Entries, weight_of};
use super::{APPEND, Keys, address};
use crate::Error;
use crate::core::{lock, random};
use crate::records::Value;
use crate::store::redis::{Address, Link};
use crate::store::{StoreError, retry_while};
use crate::stream::checkpoint::{Committer, Flow, PendingWrite};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::partitioning::partition_of;
use crate::stream::connectors::{About, OutputPlugin, Start};
use crate::stream::model::Segment;
use crate::stream::model::limits::PARTITIONS;
use crate::stream::observe::Monitor;

/// Adds each segment to a Redis stream, as [`from_redis`](super::from_redis) reads it. With checkpoints, it is added
/// when the next one is saved.
pub fn to_redis<T>(url: impl Into<String>, stream: impl Into<String>) -> RedisOutput<T> {
    RedisOutput { url: url.into(), stream: stream.into(), partitions: 1, key: None, assignment: None, writing: None }
}

type KeyOf<T> = Box<dyn Fn(&T) -> Result<Value, serde_json::Error> + Send>;

/// See [`to_redis`].
pub struct RedisOutput<T> {
    url: String,
    stream: String,
    partitions: u32,
    key: Option<KeyOf<T>>,
    assignment: Option<Assignment>,
    writing: Option<Writing>,
}

struct Writing {
    assignment: Assignment,
    post: Arc<RedisCommitter>,
    /// By partition, what has not been handed over.
    parcels: Vec<PendingWrite>,
    bytes: usize,
}

/// Entries are numbered for each partition. A run that starts afresh has another epoch.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Numbers {
    epoch: String,
    last: Vec<u64>,
}

struct RedisCommitter {
    partitions: Vec<(Keys, Arc<Link>)>,
    task: String,
    origin: String,
    handed_over: Mutex<Numbers>,
    monitor: Monitor,
}

static DELIVER: LazyLock<Script> =
    LazyLock::new(|| Script::new(&format!("{APPEND}check_stream(KEYS[1]) append(KEYS[1], ARGV[1])")));
static ANNOUNCE: LazyLock<Script> =
    LazyLock::new(|| Script::new(&format!("{APPEND}call('HSET', KEYS[1], ARGV[1], format('%d %s', now(), ARGV[2]))")));

impl<T> RedisOutput<T> {
    /// The default is 1. Without a key, segments go to each in turn.
    pub fn partitions(self, partitions: u32) -> Self {
        Self { partitions, ..self }
    }

    /// Sends each segment to the [partition of](partition_of) this key.
    pub fn partition_key<K: Serialize>(self, key: impl Fn(&T) -> K + Send + 'static) -> Self {
        Self { key: Some(Box::new(move |segment| Value::of(&key(segment)))), ..self }
    }
}

/// On a cluster each key may have another server. The runs of a process share these connections.
fn link_to(url: &str, address: &Address, key: &str) -> Arc<Link> {
    static LINKS: Mutex<BTreeMap<[String; 2], Weak<Link>>> = Mutex::new(BTreeMap::new());
    let mut links = lock(&LINKS);
    links.retain(|_, link| link.strong_count() > 0);
    let known = links.entry([url.into(), key.into()]).or_default();
    let link = known.upgrade().unwrap_or_else(|| Link::for_key(address.clone(), key).into());
    *known = Arc::downgrade(&link);
    link
}

impl<T: Segment> OutputPlugin<T> for RedisOutput<T> {
    fn about(&self) -> About {
        About::new(format!("Redis stream {}", self.stream))
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = Some(assignment.clone());
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        if !(1..=PARTITIONS).contains(&self.partitions) {
            return Err(format!("a stream has from 1 to {PARTITIONS} partitions").into());
        }
        let (address, assignment) = (address(&self.url, &self.stream)?, self.assignment.take().ok_or("it has no run")?);
        let Assignment { workflow, task, partition, partitions, outbox, .. } = &assignment;
        let saved = if let Start::Resume(saved) = start { saved.to().ok() } else { None };
        let mut numbers = saved.unwrap_or_else(|| Numbers { epoch: format!("{:016x}", random()), last: Vec::new() });
        numbers.last.resize(numbers.last.len().max(self.partitions as usize), 0);
        let (origin, mut targets, mut parcels) =
            (format!("{workflow}/{task}/{partition}/{partitions}"), Vec::new(), Vec::new());
        for (keys, &before) in (0..self.partitions).map(|target| Keys::of(&self.stream, target)).zip(&numbers.last) {
            let link = link_to(&self.url, &address, &keys.stream);
            let scope = match outbox.scope {
                // The state's Redis may be restarting, and this may be the same.
                Some(_) => through_outage(&assignment.monitor, task, || link.scope(&keys.stream)).await?,
                None => link.scope(&keys.stream).await?,
            };
            let (task, key, origin, epoch) = (task.clone(), keys.stream.clone(), origin.clone(), numbers.epoch.clone());
            parcels.push(PendingWrite {
                task,
                key,
                origin,
                epoch,
                before,
                records: Vec::new(),
                is_atomic: outbox.scope.as_ref().is_some_and(|home| home.is_that_of(&scope)),
            });
            targets.push((keys, link));
        }
        let post = Arc::new(RedisCommitter {
            partitions: targets,
            task: task.clone(),
            origin,
            handed_over: numbers.into(),
            monitor: assignment.monitor.clone(),
        });
        outbox.engage(task.clone(), post.clone());
        self.writing = Some(Writing { assignment, post, parcels, bytes: 0 });
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let writing = self.writing.as_mut().ok_or("the stream is not open")?;
        let turn = writing.parcels.iter().map(|parcel| parcel.before + parcel.records.len() as u64).sum::<u64>();
        let records = segments.iter().zip(turn..).map(|(segment, turn)| {
            let key = self.key.as_ref().map(|key| key(segment)).transpose()?;
            writing.assignment.note_key(key.as_ref());
            let partition =
                key.map_or(turn % u64::from(self.partitions), |key| partition_of(&key, self.partitions).into());
            Ok((partition as usize, serde_json::to_string(segment)?))
        });
        let records: Vec<_> = records.collect::<Result<_, serde_json::Error>>()?;
        let bytes = records.iter().map(|(_, record)| weight_of(record)).sum();
        records.into_iter().for_each(|(partition, record)| writing.parcels[partition].records.push(record));
        if writing.assignment.outbox.has_checkpoints {
            writing.bytes += bytes;
            writing.assignment.outbox.note_held(bytes);
            return Ok(());
        }
        let parcels = writing.hand_over();
        join_all(parcels.iter().map(|parcel| writing.post.deliver(parcel))).await.into_iter().collect()
    }

    async fn checkpoint(&mut self) -> Result<Value, Error> {
        let writing = self.writing.as_mut().ok_or("the stream is not open")?;
        let parcels = writing.hand_over();
        writing.assignment.outbox.post(parcels.into_iter(), mem::take(&mut writing.bytes));
        Ok(Value::of(&*lock(&writing.post.handed_over))?)
    }
}

impl Writing {
    fn hand_over(&mut self) -> Vec<PendingWrite> {
        let mut numbers = lock(&self.post.handed_over);
        let filled = self.parcels.iter_mut().zip(&mut numbers.last).filter(|(parcel, _)| !parcel.records.is_empty());
        Vec::from_iter(filled.map(|(parcel, last)| {
            let full = PendingWrite { records: mem::take(&mut parcel.records), ..parcel.clone() };
            *last += full.records.len() as u64;
            parcel.before = *last;
            full
        }))
    }
}

/// Tries until Redis is available and has room, and logs the first failure.
async fn through_outage<T, F: Future<Output = Result<T, StoreError>>>(
    monitor: &Monitor,
    task: &str,
    attempt: impl Fn() -> F,
) -> Result<T, StoreError> {
    let mut has_warned = false;
    retry_while(attempt, |error| {
        if error.may_pass() && !mem::replace(&mut has_warned, true) {
            monitor.alert(format!("task `{task}`: {error}; it is tried again"));
        }
        error.may_pass()
    })
    .await
}

impl Committer for RedisCommitter {
    fn deliver<'a>(&'a self, parcel: &'a PendingWrite) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let own = self.partitions.iter().find(|(keys, _)| keys.stream == parcel.key);
            let (_, link) =
                own.ok_or_else(|| format!("its state has segments for {}, to which it does not write", parcel.key))?;
            for entries in Entries::of(parcel) {
                let mut delivery = DELIVER.key(&parcel.key);
                delivery.arg(entries.packed());
                through_outage(&self.monitor, &parcel.task, || link.invoke::<()>(&delivery)).await?;
            }
            Ok(())
        })
    }

    fn announce(&self, flow: Flow) -> BoxFuture<'_, ()> {
        let Numbers { epoch, last } = lock(&self.handed_over).clone();
        let notes = self.partitions.iter().zip(last).map(move |((keys, link), last)| {
            let mut note = ANNOUNCE.key(&keys.writers);
            note.arg(&self.origin).arg(format!("{epoch}-{last} {}", flow.name()));
            async move {
                let send = || link.invoke::<()>(&note);
                // No note follows that of a drained run. Any other would be out of date after a wait, and its loss only
                // makes readers wait for the next.
                if flow == Flow::Drained {
                    drop(through_outage(&self.monitor, &self.task, send).await);
                } else {
                    drop(send().await);
                }
            }
        });
        Box::pin(async { drop(join_all(notes).await) })
    }
}

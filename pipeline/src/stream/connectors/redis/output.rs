//! Writes segments to the partitions of a Redis stream.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, LazyLock, Mutex, Weak};

use futures_util::future::{BoxFuture, join_all};
use redis::Script;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

use super::entries::{EntryChunk, request_bytes_of};
use super::keys::{PartitionKeys, address};
use super::protocol::COMMON_LUA;
use super::trim::Trimmer;
use super::writers::flow_name;
use crate::Error;
use crate::core::{lock, random};
use crate::records::Value;
use crate::store::redis::{Link, RedisAddress, Scope};
use crate::store::{StoreError, retry_while};
use crate::stream::checkpoint::{Committer, InputState, PendingWrite};
use crate::stream::connectors::assignment::Assignment;
use crate::stream::connectors::partitioning::partition_of;
use crate::stream::connectors::{About, OutputPlugin, Start};
use crate::stream::model::Segment;
use crate::stream::model::limits::PARTITIONS;
use crate::stream::observe::Monitor;

/// Appends each segment to a Redis stream, in the form that [`from_redis`](super::from_redis) reads. If the workflow
/// has checkpoints, a segment is appended when the next checkpoint is saved.
pub fn to_redis<T>(url: impl Into<String>, stream: impl Into<String>) -> RedisOutput<T> {
    RedisOutput {
        url: url.into(),
        stream: stream.into(),
        partitions: 1,
        key: None,
        trim_for: None,
        assignment: None,
        open: None,
    }
}

type PartitionKeyFn<T> = Box<dyn Fn(&T) -> Result<Value, serde_json::Error> + Send>;

/// An output that writes a Redis stream. Create it with [`to_redis`].
pub struct RedisOutput<T> {
    url: String,
    stream: String,
    partitions: u32,
    key: Option<PartitionKeyFn<T>>,
    /// The readers that the stream is trimmed for, if it is trimmed.
    trim_for: Option<Vec<String>>,
    assignment: Option<Assignment>,
    open: Option<OpenOutput>,
}

/// The state of a [`RedisOutput`] once it is open.
struct OpenOutput {
    assignment: Assignment,
    committer: Arc<RedisCommitter>,
    /// For each partition, the records that are being held back.
    writes: Vec<PendingWrite>,
    /// The size of those records, as the outbox has been told it.
    bytes: usize,
    /// Runs [`Trimmer::keep_trimming`] until it is dropped.
    _trimming: JoinSet<()>,
}

/// The output's bookmark. Entries are numbered for each partition, and a run that starts afresh has another epoch.
#[derive(Clone, Default, Serialize, Deserialize)]
struct EntryNumbers {
    epoch: String,
    /// For each partition, the number of its last entry.
    last: Vec<u64>,
}

/// Appends an output's records to its streams, and sends its heartbeats.
struct RedisCommitter {
    partitions: Vec<(PartitionKeys, Arc<Link>)>,
    task: String,
    /// The name of this writer: `WORKFLOW/TASK/PARTITION/PARTITIONS`.
    origin: String,
    /// The numbers of the last records that [`OpenOutput::take_writes`] has returned.
    taken_numbers: Mutex<EntryNumbers>,
    trimmer: Option<Arc<Trimmer>>,
    monitor: Monitor,
}

/// Appends one chunk of entries to a stream.
static DELIVER: LazyLock<Script> =
    LazyLock::new(|| Script::new(&format!("{COMMON_LUA}check_stream(KEYS[1]) append(KEYS[1], ARGV[1])")));
/// Stores a writer's heartbeat, stamped with the server's time.
static ANNOUNCE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(&format!("{COMMON_LUA}call('HSET', KEYS[1], ARGV[1], format('%d %s', now(), ARGV[2]))"))
});

impl<T> RedisOutput<T> {
    /// Sets how many partitions the stream has. The default is 1. Without a [key](Self::partition_key), segments go to
    /// each partition in turn.
    pub fn partitions(self, partitions: u32) -> Self {
        Self { partitions, ..self }
    }

    /// Sends each segment to the [partition of](partition_of) this key.
    pub fn partition_key<K: Serialize>(self, key: impl Fn(&T) -> K + Send + 'static) -> Self {
        Self { key: Some(Box::new(move |segment| Value::of(&key(segment)))), ..self }
    }

    /// Removes the entries that all readers of the stream have checkpointed. By default the stream is never trimmed.
    ///
    /// `readers` names the workflows that have to read every entry, so that nothing is trimmed before each of those has
    /// started with a state. Any other workflow that reads the stream holds its entries back from its first start on.
    /// The list must not be empty.
    pub fn trim_for(self, readers: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { trim_for: Some(readers.into_iter().map(Into::into).collect()), ..self }
    }

    /// Creates the trimmer of the stream's partitions that fall to this run, if the stream is trimmed.
    fn trimmer(&self, targets: &[(PartitionKeys, Arc<Link>)], assignment: &Assignment) -> Option<Arc<Trimmer>> {
        let own = targets.iter().skip(assignment.partition as usize).step_by(assignment.partitions as usize);
        let readers = self.trim_for.clone()?;
        Some(Arc::new(Trimmer { partitions: own.cloned().collect(), readers, assignment: assignment.clone() }))
    }
}

/// Checks the names of the readers that a stream is trimmed for.
pub(crate) fn check_readers(readers: &[String]) -> Result<(), Error> {
    if readers.is_empty() || readers.iter().any(String::is_empty) {
        return Err("`trim-for` needs the name of each workflow that reads the stream".into());
    }
    Ok(())
}

/// Returns the connection for a key, since on a cluster each key may have another server. The runs of a process share
/// these connections.
fn link_to(url: &str, address: &RedisAddress, key: &str) -> Arc<Link> {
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
        self.trim_for.as_deref().map_or(Ok(()), check_readers)?;
        let address = address(&self.url, &self.stream)?;
        let assignment = self.assignment.take().ok_or("it has no run")?;
        let Assignment { workflow, task, partition, partitions, outbox, .. } = &assignment;
        let saved = if let Start::Resume(saved) = start { saved.to().ok() } else { None };
        let mut numbers =
            saved.unwrap_or_else(|| EntryNumbers { epoch: format!("{:016x}", random()), last: Vec::new() });
        numbers.last.resize(numbers.last.len().max(self.partitions as usize), 0);
        let origin = format!("{workflow}/{task}/{partition}/{partitions}");
        let checkpoint_scope = outbox.scope.as_ref().and_then(|scope| scope.downcast_ref::<Scope>());
        let mut targets = Vec::new();
        let mut writes = Vec::new();
        for (target, &previous_number) in (0..self.partitions).zip(&numbers.last) {
            let keys = PartitionKeys::of(&self.stream, target);
            let link = link_to(&self.url, &address, &keys.stream);
            let scope = match checkpoint_scope {
                // The Redis that has the checkpoints may be restarting, and this may be the same server.
                Some(_) => retry_through_outage(&assignment.monitor, task, || link.scope(&keys.stream)).await?,
                None => link.scope(&keys.stream).await?,
            };
            writes.push(PendingWrite {
                task: task.clone(),
                destination: keys.stream.clone(),
                writer: origin.clone(),
                epoch: numbers.epoch.clone(),
                previous_number,
                records: Vec::new(),
                is_atomic: checkpoint_scope.is_some_and(|checkpoint_scope| checkpoint_scope.is_that_of(&scope)),
            });
            targets.push((keys, link));
        }
        let trimmer = self.trimmer(&targets, &assignment);
        let _trimming = trimmer.clone().map(Trimmer::keep_trimming).into_iter().collect();
        let committer = Arc::new(RedisCommitter {
            trimmer,
            partitions: targets,
            task: task.clone(),
            origin,
            taken_numbers: numbers.into(),
            monitor: assignment.monitor.clone(),
        });
        outbox.register(task.clone(), committer.clone());
        self.open = Some(OpenOutput { assignment, committer, writes, bytes: 0, _trimming });
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let open = self.open.as_mut().ok_or("the stream is not open")?;
        let turn = open.writes.iter().map(|write| write.previous_number + write.records.len() as u64).sum::<u64>();
        // All segments are encoded before any is kept, so that a write that fails leaves nothing behind.
        let mut records = Vec::with_capacity(segments.len());
        for (segment, turn) in segments.iter().zip(turn..) {
            let key = self.key.as_ref().map(|key| key(segment)).transpose()?;
            open.assignment.note_key(key.as_ref());
            let partition = match key {
                Some(key) => partition_of(&key, self.partitions) as usize,
                None => (turn % u64::from(self.partitions)) as usize,
            };
            records.push((partition, serde_json::to_string(segment)?));
        }
        let mut bytes = 0;
        for (partition, record) in records {
            bytes += request_bytes_of(&record);
            open.writes[partition].records.push(record);
        }
        if open.assignment.outbox.has_checkpoints {
            open.bytes += bytes;
            open.assignment.outbox.note_held(bytes);
            return Ok(());
        }
        let writes = open.take_writes();
        join_all(writes.iter().map(|write| open.committer.deliver(write))).await.into_iter().collect()
    }

    async fn checkpoint(&mut self) -> Result<Value, Error> {
        let open = self.open.as_mut().ok_or("the stream is not open")?;
        let writes = open.take_writes();
        open.assignment.outbox.submit(writes.into_iter(), mem::take(&mut open.bytes));
        Ok(Value::of(&*lock(&open.committer.taken_numbers))?)
    }
}

impl OpenOutput {
    /// Takes the records that have been held back, as one write for each partition that has any.
    fn take_writes(&mut self) -> Vec<PendingWrite> {
        let mut numbers = lock(&self.committer.taken_numbers);
        let mut taken = Vec::new();
        for (write, last) in self.writes.iter_mut().zip(&mut numbers.last) {
            if write.records.is_empty() {
                continue;
            }
            let records = mem::take(&mut write.records);
            *last += records.len() as u64;
            taken.push(PendingWrite { records, ..write.clone() });
            write.previous_number = *last;
        }
        taken
    }
}

/// Tries until Redis is available and has room, and logs the first failure.
async fn retry_through_outage<T, F: Future<Output = Result<T, StoreError>>>(
    monitor: &Monitor,
    task: &str,
    attempt: impl Fn() -> F,
) -> Result<T, StoreError> {
    let mut has_warned = false;
    retry_while(attempt, |error| {
        if error.is_transient() && !mem::replace(&mut has_warned, true) {
            monitor.alert(format!("task `{task}`: {error}; it is tried again"));
        }
        error.is_transient()
    })
    .await
}

impl Committer for RedisCommitter {
    fn deliver<'a>(&'a self, write: &'a PendingWrite) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let own = self.partitions.iter().find(|(keys, _)| keys.stream == write.destination);
            let (_, link) = own.ok_or_else(|| {
                format!("its state has segments for {}, to which it does not write", write.destination)
            })?;
            for entries in EntryChunk::of(write) {
                let mut delivery = DELIVER.key(&write.destination);
                delivery.arg(entries.packed());
                retry_through_outage(&self.monitor, &write.task, || link.invoke::<()>(&delivery)).await?;
            }
            Ok(())
        })
    }

    fn announce(&self, flow: InputState) -> BoxFuture<'_, ()> {
        let EntryNumbers { epoch, last } = lock(&self.taken_numbers).clone();
        let heartbeats = self.partitions.iter().zip(last).map(move |((keys, link), last)| {
            let mut heartbeat = ANNOUNCE.key(&keys.writers);
            heartbeat.arg(&self.origin).arg(format!("{epoch}-{last} {}", flow_name(flow)));
            async move {
                let send = || link.invoke::<()>(&heartbeat);
                // A drained run sends no further heartbeat, so this one is retried until it arrives. Any other is sent
                // only once: it would be out of date after a wait, and readers that miss it just wait for the next.
                if flow == InputState::Drained {
                    drop(retry_through_outage(&self.monitor, &self.task, send).await);
                } else {
                    drop(send().await);
                }
            }
        });
        Box::pin(async move {
            join_all(heartbeats).await;
            if let (InputState::Drained, Some(trimmer)) = (flow, &self.trimmer) {
                trimmer.trim_all().await;
            }
        })
    }
}

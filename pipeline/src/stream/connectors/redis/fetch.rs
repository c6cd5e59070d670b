//! Fetches the entries of a Redis stream, in replies of bounded size.
//!
//! Bounding a reply takes a script, which is slow work for Redis. So while the input works through one reply, the
//! [`Fetcher`] has the request for the next under way.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, LazyLock};

use redis::{Script, ScriptInvocation, cmd};
use tokio::task::JoinSet;

use super::keys::PartitionKeys;
use super::protocol::{COMMON_LUA, OVERHEAD_BYTES, REQUEST_BYTES};
use crate::store::StoreError;
use crate::store::redis::Link;

/// The most entries in one reply.
const FETCH_ENTRIES: usize = 1000;
/// How long a fetch at the stream's end waits for a new entry.
const BLOCK_MILLIS: u64 = 500;

static READ: LazyLock<Script> = LazyLock::new(|| Script::new(&[COMMON_LUA, include_str!("read.lua")].concat()));

/// What `read.lua` returns: the stream's counts and ids, the pages of entries as MessagePack, and whether the stream has no
/// more.
type ReadReply = ((u64, u64, [String; 2]), Vec<Vec<u8>>, bool);

/// An entry's id: its time in milliseconds, and its sequence number.
pub(super) type EntryId = (u64, u64);

/// One entry of a stream.
pub(super) struct StreamEntry {
    pub id: EntryId,
    /// The names and values of the entry's fields, in turn.
    pub fields: Vec<Vec<u8>>,
}

/// The entries that follow some id, and what the stream was like when they were read.
pub(super) struct FetchedEntries {
    pub entries: VecDeque<StreamEntry>,
    /// Whether the stream had no more entries.
    pub has_reached_end: bool,
    /// How many entries the stream has ever had.
    pub added: u64,
    /// How many of those have been trimmed or deleted.
    pub removed: u64,
    /// The id of the first entry that is left.
    pub first: EntryId,
    /// The greatest id that `XDEL` has taken.
    pub last_deleted: EntryId,
    /// The latest heartbeat of each workflow that writes to the stream.
    pub heartbeats: HashMap<String, String>,
}

/// Reads one partition from front to back.
pub(super) struct Fetcher {
    link: Arc<Link>,
    keys: PartitionKeys,
    /// The request for the entries that follow the last reply, if that reply did not reach the end.
    prefetch: JoinSet<Result<FetchedEntries, StoreError>>,
}

impl Fetcher {
    pub fn new(link: Arc<Link>, keys: PartitionKeys) -> Self {
        Self { link, keys, prefetch: JoinSet::new() }
    }

    /// Waits until the stream has an entry after `after`, but for at most half a second.
    pub async fn wait_for_entry(&self, after: EntryId) -> Result<(), StoreError> {
        let from = ("STREAMS", &self.keys.stream, format_id(after));
        self.link.query(cmd("XREAD").arg(("COUNT", 1, "BLOCK", BLOCK_MILLIS)).arg(from)).await
    }

    /// Returns the entries after `after`, which must be the last id of the previous reply if that had any entries.
    pub async fn next(&mut self, after: EntryId) -> Result<FetchedEntries, StoreError> {
        let fetched = match self.prefetch.join_next().await {
            Some(Ok(prefetched)) => prefetched?,
            _ => fetch(self.link.clone(), self.keys.clone(), after).await?,
        };
        if !fetched.has_reached_end
            && let Some(last) = fetched.entries.back()
        {
            self.prefetch.spawn(fetch(self.link.clone(), self.keys.clone(), last.id));
        }
        Ok(fetched)
    }
}

/// Returns how many entries the stream has ever had.
pub(super) async fn count_added(link: &Link, keys: &PartitionKeys) -> Result<u64, StoreError> {
    let ((added, ..), ..): ReadReply = link.invoke(&read_request(keys, (0, 0), 0)).await?;
    Ok(added)
}

async fn fetch(link: Arc<Link>, keys: PartitionKeys, after: EntryId) -> Result<FetchedEntries, StoreError> {
    // The heartbeats have a request of their own, since a node that migrates the slot refuses a request for two keys of
    // which one is missing. They come first, so that a read to the end has every entry that they speak of.
    let heartbeats = link.query(cmd("HGETALL").arg(&keys.writers)).await?;
    let ((added, len, ids), pages, has_reached_end): ReadReply =
        link.invoke(&read_request(&keys, after, FETCH_ENTRIES)).await?;
    let mut entries = VecDeque::new();
    for page in &pages {
        let page: Vec<(&str, Vec<&[u8]>)> = rmp_serde::from_slice(page)
            .map_err(|error| StoreError::Failed { store: link.name(), reason: error.to_string() })?;
        for (id, fields) in page {
            entries.push_back(StreamEntry { id: parse_id(id), fields: fields.into_iter().map(Vec::from).collect() });
        }
    }
    let [first, last_deleted] = ids.map(|id| parse_id(&id));
    let removed = added.saturating_sub(len);
    Ok(FetchedEntries { entries, has_reached_end, added, removed, first, last_deleted, heartbeats })
}

/// Builds a call of `read.lua`.
fn read_request(keys: &PartitionKeys, after: EntryId, most_entries: usize) -> ScriptInvocation<'static> {
    let mut request = READ.key(&keys.stream);
    request.arg(format_id(after)).arg(most_entries).arg(REQUEST_BYTES).arg(OVERHEAD_BYTES);
    request
}

/// Writes an id as Redis does.
pub(super) fn format_id((millis, sequence): EntryId) -> String {
    format!("{millis}-{sequence}")
}

fn parse_id(id: &str) -> EntryId {
    id.split_once('-').and_then(|(time, number)| Some((time.parse().ok()?, number.parse().ok()?))).unwrap_or_default()
}

//! Loads and saves the checkpoints of one partition, in requests of a bounded size.
//!
//! A small checkpoint is one request. A large one first writes its pieces, which have no effect yet (see [`super::layout`]),
//! then commits them in one small request, and then deletes the pieces that it has replaced. Every request carries the owner's
//! fencing token, and the next owner finishes or removes what a crash has left.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use redis::Script;

use super::layout::{HashContents, HashField, PieceRanges};
use crate::store::StoreError;
use crate::store::redis::Scope;
use crate::stream::checkpoint::{CheckpointPart, CheckpointReader, CheckpointStore, PendingWrite, TransactionScope};
use crate::stream::cluster::redis_state::{StateClient, state_script};
use crate::stream::connectors::{EntryChunk, OVERHEAD_BYTES, REQUEST_BYTES, request_bytes_of};

static SCRIPT: LazyLock<Script> = LazyLock::new(|| state_script(include_str!("checkpoint.lua")));

/// The most bytes of output that the commit itself appends. This is twice the amount at which a checkpoint is taken early.
const COMMITTED_OUTPUT_BYTES: usize = 4 << 20;
/// The most fields that one request deletes.
const DELETIONS_PER_REQUEST: usize = 512;
/// The part that holds a checkpoint's output until it has been appended, if it is too much for the commit. The names of all
/// other parts start with a quote.
const UNAPPENDED_PART: &str = "unappended";

/// The checkpoint store of a partition that this process has claimed.
pub(crate) struct RedisCheckpointStore {
    client: StateClient,
    partition: u32,
    /// The fencing token of the claim. Redis refuses it once the partition has been claimed again.
    token: u64,
    scope: Scope,
    /// How many writes have been sent under this token.
    writes: u64,
    layout: PieceRanges,
}

/// Changes that Redis applies together.
#[derive(Default)]
struct AtomicWrite {
    appended: Vec<EntryChunk>,
    set: Vec<HashField>,
    set_bytes: usize,
    deleted: Vec<String>,
}

/// Why a checkpoint could not be loaded or saved.
enum AccessError {
    /// The partition has another owner, or Redis has lost some of this owner's writes.
    OwnershipLost,
    Store(StoreError),
}

impl From<StoreError> for AccessError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn none_if_ownership_lost<T>(result: Result<T, AccessError>) -> Result<Option<T>, StoreError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(AccessError::OwnershipLost) => Ok(None),
        Err(AccessError::Store(error)) => Err(error),
    }
}

impl RedisCheckpointStore {
    pub(in crate::stream::cluster) fn new(client: StateClient, partition: u32, token: u64, scope: Scope) -> Self {
        Self { client, partition, token, scope, writes: 0, layout: PieceRanges::default() }
    }

    /// Loads the last checkpoint. Returns `None` if the partition is lost meanwhile.
    pub async fn restore(&mut self) -> Result<Option<CheckpointReader>, StoreError> {
        none_if_ownership_lost(self.recover().await)
    }

    /// Loads the last checkpoint, deletes what an unfinished one has left, and appends any output that it still holds.
    async fn recover(&mut self) -> Result<CheckpointReader, AccessError> {
        let fields = self.load().await?;
        let HashContents { layout, mut parts, leftovers } =
            HashContents::of(fields).map_err(|error| self.damaged(&error))?;
        self.layout = layout;
        self.write_and_delete(AtomicWrite::default(), leftovers).await?;
        for block in parts.remove(UNAPPENDED_PART).unwrap_or_default() {
            let entries = rmp_serde::from_slice(&block.bytes).map_err(|error| self.damaged(&error))?;
            self.append_saved(entries, block.end).await?;
        }
        let mut restored = CheckpointReader::default();
        for (part, blocks) in parts {
            for block in blocks {
                restored.add(part.clone(), block.bytes);
            }
        }
        Ok(restored)
    }

    /// Reads all fields of the checkpoint's hash, a page at a time.
    async fn load(&self) -> Result<HashMap<String, Vec<u8>>, AccessError> {
        let mut fields = HashMap::new();
        let mut cursor = 0_u64;
        loop {
            let mut load = self.client.request(&SCRIPT, "load", self.partition);
            load.arg(self.partition).arg(self.token).arg(cursor).arg(REQUEST_BYTES);
            let page: Option<(u64, Vec<HashField>)> = self.client.send_with_retries(&load).await?;
            let (next, found) = page.ok_or(AccessError::OwnershipLost)?;
            fields.extend(found);
            if next == 0 {
                return Ok(fields);
            }
            cursor = next;
        }
    }

    /// Commits a checkpoint with its output. Output that is too much for the commit is saved in it, and appended after.
    async fn save(&mut self, parts: Vec<CheckpointPart>, outputs: Vec<PendingWrite>) -> Result<(), AccessError> {
        let mut write = AtomicWrite::default();
        let mut ranges = Vec::new();
        let mut replaced = VecDeque::new();
        for CheckpointPart { name, is_whole, blocks } in parts {
            if is_whole {
                let end = self.layout.end_of(&name);
                replaced.extend(self.layout.drop_before(&name, end));
            }
            for block in blocks {
                self.stage(&name, &block, &mut write).await?;
            }
            ranges.extend(self.layout.range_fields(&name));
        }

        let output_bytes: usize =
            outputs.iter().flat_map(|output| &output.records).map(|record| request_bytes_of(record)).sum();
        let mut unappended = Vec::new();
        for output in outputs {
            for entries in EntryChunk::of(&output) {
                if output_bytes <= COMMITTED_OUTPUT_BYTES {
                    write.appended.push(entries);
                } else {
                    self.stage(UNAPPENDED_PART, &entries.to_block(), &mut write).await?;
                    unappended.push((entries, self.layout.end_of(UNAPPENDED_PART)));
                }
            }
        }
        if !unappended.is_empty() {
            ranges.extend(self.layout.range_fields(UNAPPENDED_PART));
        }

        write.set.extend(ranges);
        self.write_and_delete(write, replaced).await?;
        for (entries, end) in unappended {
            self.append_saved(entries, end).await?;
        }
        Ok(())
    }

    /// Adds a block's pieces to the next write, and sends that write whenever it is full.
    async fn stage(&mut self, part: &str, block: &[u8], write: &mut AtomicWrite) -> Result<(), AccessError> {
        for (field, piece) in self.layout.append(part, block) {
            let bytes = field.len() + piece.len() + OVERHEAD_BYTES;
            if write.set_bytes + bytes > REQUEST_BYTES {
                self.send(mem::take(write)).await?;
            }
            write.set_bytes += bytes;
            write.set.push((field, piece));
        }
        Ok(())
    }

    /// Appends entries that the checkpoint holds up to the piece `end`. The same write takes them out of the checkpoint, so
    /// they are appended exactly once.
    async fn append_saved(&mut self, entries: EntryChunk, end: u64) -> Result<(), AccessError> {
        let done = self.layout.drop_before(UNAPPENDED_PART, end);
        let set = self.layout.range_fields(UNAPPENDED_PART).into();
        self.write_and_delete(AtomicWrite { appended: vec![entries], set, ..AtomicWrite::default() }, done.into()).await
    }

    /// Sends the write, and deletes the fields with it or, if they are many, after it.
    async fn write_and_delete(
        &mut self,
        mut write: AtomicWrite,
        mut fields: VecDeque<String>,
    ) -> Result<(), AccessError> {
        while !write.set.is_empty() || !write.appended.is_empty() || !fields.is_empty() {
            write.deleted = fields.drain(..fields.len().min(DELETIONS_PER_REQUEST)).collect();
            self.send(mem::take(&mut write)).await?;
        }
        Ok(())
    }

    /// Sends one write. It is numbered, so that a retry has no second effect.
    async fn send(&mut self, write: AtomicWrite) -> Result<(), AccessError> {
        self.writes += 1;
        let mut request = self.client.request(&SCRIPT, "write", self.partition);
        request.arg(self.partition).arg(self.token).arg(self.writes).arg(write.set.len());
        for entries in write.appended {
            request.key(&entries.key).arg(entries.packed());
        }
        for (field, value) in write.set {
            request.arg(field).arg(value);
        }
        request.arg(write.deleted);
        let is_written: bool = self.client.send_with_retries(&request).await?;
        if is_written { Ok(()) } else { Err(AccessError::OwnershipLost) }
    }

    fn damaged(&self, error: &dyn std::error::Error) -> StoreError {
        let reason = format!("the state of partition {} cannot be read: {error}", self.partition);
        StoreError::Failed { store: self.client.link.name(), reason }
    }
}

impl CheckpointStore for RedisCheckpointStore {
    fn scope(&self) -> Option<TransactionScope> {
        Some(TransactionScope::new(self.scope.clone()))
    }

    fn commit(
        &mut self,
        parts: Vec<CheckpointPart>,
        outputs: Vec<PendingWrite>,
    ) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move { Ok(none_if_ownership_lost(self.save(parts, outputs).await)?.is_some()) })
    }
}

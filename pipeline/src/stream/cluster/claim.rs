//! Loads and saves the checkpoints of one partition, in requests of a bounded size.
//!
//! A small checkpoint is one request. A large one first writes its pieces, which have no effect yet (see [`super::layout`]),
//! then commits them in one small request, and then deletes the pieces that it has replaced. Every request carries the claim's
//! token, and the next owner finishes or removes what a crash has left.

use std::collections::{HashMap, VecDeque};
use std::mem;

use futures_util::future::BoxFuture;

use super::layout::{Contents, Field, Layout};
use super::membership::Membership;
use crate::store::{Scope, StoreError};
use crate::stream::checkpoint::{Part, PendingWrite, Restored, Store};
use crate::stream::connectors::{Entries, OVERHEAD_BYTES, REQUEST_BYTES, weight_of};

/// The most bytes of output that the commit itself appends. This is twice the amount at which a checkpoint is taken early.
const COMMITTED_OUTPUT_BYTES: usize = 4 << 20;
/// The most fields that one request deletes.
const DELETIONS: usize = 512;
/// The part that holds a checkpoint's output until it has been appended, if it is too much for the commit. The names of all
/// other parts start with a quote.
const UNAPPENDED: &str = "unappended";

/// The right to read and write one partition's checkpoint.
pub(crate) struct Claim {
    roster: Membership,
    partition: u32,
    token: u64,
    scope: Scope,
    /// How many writes have been sent under this token.
    writes: u64,
    layout: Layout,
}

/// Changes that Redis applies together.
#[derive(Default)]
struct Write {
    appended: Vec<Entries>,
    set: Vec<Field>,
    set_bytes: usize,
    deleted: Vec<String>,
}

enum ClaimError {
    /// The partition has another owner, or Redis has lost some of this owner's writes.
    Lost,
    Store(StoreError),
}

impl From<StoreError> for ClaimError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

fn unless_lost<T>(result: Result<T, ClaimError>) -> Result<Option<T>, StoreError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(ClaimError::Lost) => Ok(None),
        Err(ClaimError::Store(error)) => Err(error),
    }
}

impl Claim {
    pub fn new(roster: Membership, partition: u32, token: u64, scope: Scope) -> Self {
        Self { roster, partition, token, scope, writes: 0, layout: Layout::default() }
    }

    /// Loads the last checkpoint. Returns `None` if the claim is lost meanwhile.
    pub async fn restore(&mut self) -> Result<Option<Restored>, StoreError> {
        unless_lost(self.recover().await)
    }

    async fn recover(&mut self) -> Result<Restored, ClaimError> {
        let fields = self.load().await?;
        let Contents { layout, mut parts, leftovers } = Contents::of(fields).map_err(|error| self.damaged(&error))?;
        self.layout = layout;
        self.write_and_delete(Write::default(), leftovers).await?;
        for block in parts.remove(UNAPPENDED).unwrap_or_default() {
            let entries = rmp_serde::from_slice(&block.bytes).map_err(|error| self.damaged(&error))?;
            self.append_saved(entries, block.end).await?;
        }
        let mut restored = Restored::default();
        for (part, blocks) in parts {
            for block in blocks {
                restored.add(part.clone(), block.bytes);
            }
        }
        Ok(restored)
    }

    async fn load(&self) -> Result<HashMap<String, Vec<u8>>, ClaimError> {
        let (mut fields, mut cursor) = (HashMap::new(), 0_u64);
        loop {
            let mut load = self.roster.invocation("load", self.partition);
            load.arg(self.partition).arg(self.token).arg(cursor).arg(REQUEST_BYTES);
            let page: Option<(u64, Vec<Field>)> = self.roster.insist(&load).await?;
            let (next, found) = page.ok_or(ClaimError::Lost)?;
            fields.extend(found);
            if next == 0 {
                return Ok(fields);
            }
            cursor = next;
        }
    }

    async fn save(&mut self, parts: Vec<Part>, parcels: Vec<PendingWrite>) -> Result<(), ClaimError> {
        let (mut write, mut ranges, mut replaced) = (Write::default(), Vec::new(), VecDeque::new());
        for Part { name, is_whole, blocks } in parts {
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
            parcels.iter().flat_map(|parcel| &parcel.records).map(|record| weight_of(record)).sum();
        let mut unappended = Vec::new();
        for parcel in parcels {
            for entries in Entries::of(&parcel) {
                if output_bytes <= COMMITTED_OUTPUT_BYTES {
                    write.appended.push(entries);
                } else {
                    self.stage(UNAPPENDED, &entries.to_block(), &mut write).await?;
                    unappended.push((entries, self.layout.end_of(UNAPPENDED)));
                }
            }
        }
        if !unappended.is_empty() {
            ranges.extend(self.layout.range_fields(UNAPPENDED));
        }

        write.set.extend(ranges);
        self.write_and_delete(write, replaced).await?;
        for (entries, end) in unappended {
            self.append_saved(entries, end).await?;
        }
        Ok(())
    }

    /// Adds a block's pieces to the next write, and sends that write whenever it is full.
    async fn stage(&mut self, part: &str, block: &[u8], write: &mut Write) -> Result<(), ClaimError> {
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
    async fn append_saved(&mut self, entries: Entries, end: u64) -> Result<(), ClaimError> {
        let done = self.layout.drop_before(UNAPPENDED, end);
        let set = self.layout.range_fields(UNAPPENDED).into();
        self.write_and_delete(Write { appended: vec![entries], set, ..Write::default() }, done.into()).await
    }

    /// Sends the write, and deletes the fields with it or, if they are many, after it.
    async fn write_and_delete(&mut self, mut write: Write, mut fields: VecDeque<String>) -> Result<(), ClaimError> {
        while !write.set.is_empty() || !write.appended.is_empty() || !fields.is_empty() {
            write.deleted = fields.drain(..fields.len().min(DELETIONS)).collect();
            self.send(mem::take(&mut write)).await?;
        }
        Ok(())
    }

    async fn send(&mut self, write: Write) -> Result<(), ClaimError> {
        self.writes += 1;
        let mut request = self.roster.invocation("write", self.partition);
        request.arg(self.partition).arg(self.token).arg(self.writes).arg(write.set.len());
        for entries in write.appended {
            request.key(&entries.key).arg(entries.packed());
        }
        for (field, value) in write.set {
            request.arg(field).arg(value);
        }
        request.arg(write.deleted);
        let is_written: bool = self.roster.insist(&request).await?;
        if is_written { Ok(()) } else { Err(ClaimError::Lost) }
    }

    fn damaged(&self, error: &dyn std::error::Error) -> StoreError {
        let reason = format!("the state of partition {} cannot be read: {error}", self.partition);
        StoreError::Failed { store: self.roster.link.name(), reason }
    }
}

impl Store for Claim {
    fn scope(&self) -> Option<Scope> {
        Some(self.scope.clone())
    }

    fn commit(&mut self, parts: Vec<Part>, parcels: Vec<PendingWrite>) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(async move { Ok(unless_lost(self.save(parts, parcels).await)?.is_some()) })
    }
}

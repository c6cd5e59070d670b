//! Prepares a busy worker's next write, on a second connection, while its present write is being stored.
//!
//! A worker whose jobs are short spends most of its time waiting for the server. Its next write will record the jobs
//! that it has just claimed, and claim as many again. Whatever that needs can be read at once, and stays right for as long
//! as no other write comes in between.

use std::collections::HashMap;
use std::slice;

use super::load;
use crate::jobs::store::change::Change;
use crate::jobs::store::machine::{self, Snapshot};
use crate::jobs::store::reply::ChangeReply;
use crate::store::StoreError;
use crate::store::postgres::Pool;

/// What the next write is expected to need.
pub(super) struct ReadAhead {
    /// The version of the head for which the snapshot holds.
    pub version: u64,
    pub snapshot: Snapshot,
    /// The definitions of the jobs that the next claim is expected to get.
    pub definitions: HashMap<u64, String>,
}

impl ReadAhead {
    /// Adds to the snapshot what another such claim would read.
    pub async fn of(pool: &Pool, version: u64, mut snapshot: Snapshot, claim: &Change) -> Result<Self, StoreError> {
        let connection = pool.get().await?;
        let mut replies = loop {
            match machine::apply(&snapshot, slice::from_ref(claim)) {
                Ok(commit) => break commit.replies,
                Err(reads) => load::load(pool, &connection, &mut snapshot, *reads).await?,
            }
        };
        connection.release();
        load::fill_definitions(pool, &mut replies).await?;
        let claimed = replies.iter_mut().flat_map(ChangeReply::claimed_jobs);
        let definitions = claimed.map(|job| (job.id, std::mem::take(&mut job.definition))).collect();
        Ok(Self { version, snapshot, definitions })
    }
}

/// Returns the claim of a write, if a worker is likely to repeat it at once.
pub(super) fn repeated_claim<'a>(changes: &'a [Change], replies: &[ChangeReply]) -> Option<&'a Change> {
    let has_more = matches!(replies.last(), Some(ChangeReply::Claimed { may_have_more: true, .. }));
    changes.last().filter(|_| has_more)
}

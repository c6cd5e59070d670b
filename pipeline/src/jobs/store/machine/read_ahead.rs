//! What a store reads for a busy worker's next write, before that write comes.
//!
//! A worker whose jobs are short spends most of its time waiting for the store. Its next write will record the jobs
//! that it has just claimed, and claim as many again. Whatever that needs can be read at once, and stays right for as
//! long as no other write comes in between.

use std::mem;

use foldhash::HashMap;

use super::commit::Commit;
use super::snapshot::Snapshot;
use crate::jobs::store::change::{Change, Transition};
use crate::jobs::store::reply::ChangeReply;

/// What the next write is expected to need.
pub(crate) struct ReadAhead {
    /// The store's own number for the state in which the snapshot holds.
    pub version: u64,
    pub snapshot: Snapshot,
    pub definitions: Definitions,
}

/// The definitions of the jobs that the next claim is expected to get.
#[derive(Default)]
pub(crate) struct Definitions(HashMap<u64, String>);

impl Definitions {
    /// Takes the definitions out of the replies to a claim that was only tried.
    pub fn of(mut replies: Vec<ChangeReply>) -> Self {
        let claimed = replies.iter_mut().flat_map(ChangeReply::claimed_jobs);
        Self(claimed.map(|job| (job.id, mem::take(&mut job.definition))).collect())
    }

    /// Returns the ids of the commit's claimed jobs whose definitions are neither here nor in the commit.
    #[cfg(feature = "postgres")]
    pub fn lacking_for(&self, commit: &Commit<'_>) -> Vec<u64> {
        let claims = commit.replies.iter().filter_map(|reply| match reply {
            ChangeReply::Claimed { jobs, .. } => Some(jobs),
            _ => None,
        });
        claims
            .flatten()
            .filter(|job| job.definition.is_empty() && !self.0.contains_key(&job.id))
            .map(|job| job.id)
            .collect()
    }

    #[cfg(feature = "postgres")]
    pub fn extend(&mut self, definitions: impl IntoIterator<Item = (u64, String)>) {
        self.0.extend(definitions);
    }

    /// Gives the definitions to those of the commit's claimed jobs for which they were read.
    pub fn fill(mut self, commit: &mut Commit<'_>) {
        for job in commit.claimed_jobs_without_definitions() {
            job.definition = self.0.remove(&job.id).unwrap_or_default();
        }
    }
}

/// Returns the claim of a write, if a worker is likely to repeat it soon.
pub(crate) fn repeated_claim<'a>(changes: &'a [Change], replies: &[ChangeReply]) -> Option<&'a Change> {
    let has_more = matches!(replies.last(), Some(ChangeReply::Claimed { may_have_more: true, .. }));
    // A read that overlaps the write could find a definition that the write replaces.
    let is_edit = |change: &Change| matches!(change, Change::Transition(Transition { definition: Some(_), .. }));
    changes.last().filter(|_| has_more && !changes.iter().any(is_edit))
}

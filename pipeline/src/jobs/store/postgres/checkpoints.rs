//! Writes checkpoints with one statement, and without reading first.
//!
//! A checkpoint needs only the head, and the status of a job that this process has claimed. The process's own writes
//! have shown it both. So the state machine runs on what is known, and the statement succeeds only if the head still
//! has the version that this process wrote last. Otherwise the write is made in the usual way.
//!
//! Such a write needs no receipt, since it has the same effect if it is made twice.

use std::time::{Duration, Instant};

use super::commit;
use super::load::FirstReads;
use crate::jobs::store::change::Change;
use crate::jobs::store::machine::{self, Commit, Head};
use crate::jobs::store::reply::ChangeReply;
use crate::store::postgres::{Connection, Pool, RequestError};

/// What is known is used for this long after a write. After a failover, another head could have the same version, and a
/// step that takes longer gains little anyway.
const KNOWN_FOR: Duration = Duration::from_millis(50);
/// How long the shortcut is left untried after another process has written in between.
const PAUSE_AFTER_MISS: Duration = Duration::from_millis(250);

/// What the last writes of this process have shown of the active jobs.
#[derive(Default)]
pub(super) struct KnownJobs {
    /// Whether this process writes checkpoints. If not, nothing is kept.
    is_in_use: bool,
    /// The head and the active jobs as the last write left them, and when that was.
    known: Option<(FirstReads, Instant)>,
    last_miss: Option<Instant>,
}

impl KnownJobs {
    /// Notes a commit that has been stored on top of these reads.
    pub fn note_commit(&mut self, reads: &FirstReads, commit: &Commit<'_>, head: &Head) {
        if !self.is_in_use {
            return;
        }
        let earlier = self.known.take().filter(|(known, _)| known.version == reads.version);
        let mut known = earlier.map(|(known, _)| known).unwrap_or_default();
        known.snapshot.keep_active_jobs(Some(&reads.snapshot), commit, head);
        known.version = reads.version + 1;
        self.known = Some((known, Instant::now()));
    }

    /// Returns whether a process that writes checkpoints has written within that time.
    pub fn has_written_within(&self, span: Duration) -> bool {
        self.known.as_ref().is_some_and(|(_, at)| at.elapsed() < span)
    }

    /// Applies the changes if they are only checkpoints, and what is known suffices and still holds. Otherwise it
    /// changes nothing in the store, and returns `None`.
    pub async fn try_write(
        &mut self,
        pool: &Pool,
        connection: &Connection<'_>,
        changes: &[Change],
    ) -> Result<Option<Vec<ChangeReply>>, RequestError> {
        if changes.is_empty() || !changes.iter().all(|change| matches!(change, Change::Checkpoint { .. })) {
            return Ok(None);
        }
        self.is_in_use = true;
        let is_paused = self.last_miss.is_some_and(|at| at.elapsed() < PAUSE_AFTER_MISS);
        let Some((known, _)) = self.known.as_ref().filter(|(_, at)| !is_paused && at.elapsed() < KNOWN_FOR) else {
            return Ok(None);
        };
        let Ok(commit) = machine::apply(&known.snapshot, changes) else { return Ok(None) };
        // Events would need the store's time. Without a head nothing is written, so nothing would confirm the replies.
        let Some(head) = commit.head.as_ref().filter(|_| commit.events.is_empty()) else { return Ok(None) };

        let Some((mut known, _)) = self.known.take() else { return Ok(None) };
        if commit::statement(pool, &known, None, &commit, head).run(connection).await?.is_empty() {
            self.last_miss = Some(Instant::now());
            return Ok(None);
        }
        known.snapshot.keep_active_jobs(None, &commit, head);
        known.version += 1;
        self.known = Some((known, Instant::now()));
        Ok(Some(commit.replies))
    }
}

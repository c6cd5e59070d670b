//! The inbox, through which jobs are saved without the store's lock, and what one process knows of it.
//!
//! Transactions commit in any order, so no id marks how far the inbox has been read. A snapshot does: the rows that are
//! new are those whose transactions it could not see. This only saves time. Each row is deleted as it is admitted, so
//! reading the whole inbox again is always right.

use std::collections::VecDeque;

use super::statement::{Statement, number, numbers, text_blobs, texts, unsigned};
use super::{schema, writer};
use crate::jobs::model::{Priority, QueueingKeys, limits};
use crate::jobs::store::change::{Change, RequestId};
use crate::jobs::store::machine::Arrival;
use crate::jobs::store::reply::ChangeReply;
use crate::store::StoreError;
use crate::store::postgres::Pool;

/// The most ids that one look at the inbox returns.
pub(super) const MOST_IDS: usize = 1_000_000;
/// A write of at least this many jobs adds them through the state machine, which writes each only once.
const BULK_SAVE: usize = 32;

/// How far one process has read the inbox.
#[derive(Default)]
pub(super) struct InboxCursor {
    /// A snapshot whose jobs are all admitted or pending.
    horizon: Option<String>,
    /// The jobs that were found and may not be admitted yet, in order.
    pending: VecDeque<u64>,
}

impl InboxCursor {
    /// Returns the snapshot from which to look for new jobs, or `None` to read the whole inbox.
    pub fn horizon(&self) -> Option<String> {
        self.horizon.clone()
    }

    /// Returns a snapshot of which no job should be left in the inbox.
    pub fn admitted_horizon(&self) -> Option<String> {
        self.horizon().filter(|_| self.pending.is_empty())
    }

    /// Notes the jobs that a look has found. `snapshot` is `None` if there are more.
    pub fn found(&mut self, ids: Vec<i64>, snapshot: Option<String>) {
        self.pending = ids.into_iter().map(|id| id as u64).collect();
        self.horizon = snapshot.or(self.horizon.take());
    }

    /// Returns the jobs that the next transaction admits.
    pub fn next_batch(&self) -> impl Iterator<Item = u64> {
        self.pending.iter().copied().take(limits::BATCH)
    }

    /// Returns whether jobs are pending beyond the next batch.
    pub fn has_backlog(&self) -> bool {
        self.pending.len() > limits::BATCH
    }

    /// Notes that the jobs of the next batch have left the inbox.
    pub fn advance(&mut self) {
        self.pending.drain(..self.pending.len().min(limits::BATCH));
    }
}

/// Reads the column `settings` of the inbox.
pub(super) fn parse_arrival(id: u64, settings: &str) -> serde_json::Result<Arrival> {
    let (job_type, priority, saved_at, delay, keys, bytes): (String, Priority, u64, u64, Option<QueueingKeys>, usize) =
        serde_json::from_str(settings)?;
    Ok(Arrival { id, job_type, priority, saved_at, delay, keys: keys.unwrap_or_default(), bytes })
}

/// Returns whether a write is a few saves and nothing else, and so goes through the inbox.
pub(super) fn takes(changes: &[Change]) -> bool {
    (1..BULK_SAVE).contains(&changes.len()) && changes.iter().all(|change| matches!(change, Change::Save(_)))
}

/// Saves jobs in the inbox with one statement. Without a time, they are saved at the server's.
pub(super) async fn save(
    pool: &Pool,
    request: RequestId,
    saves: &[Change],
    now: Option<u64>,
) -> Result<Vec<ChangeReply>, StoreError> {
    let jobs: Vec<_> = saves.iter().filter_map(Change::inserted_job).collect();
    let as_json = |keys: &QueueingKeys| serde_json::to_string(keys).expect("keys are text");
    let keys: Vec<_> =
        jobs.iter().map(|job| (job.keys != QueueingKeys::default()).then(|| as_json(&job.keys))).collect();
    let mut statement = Statement::new(pool, "SELECT * FROM ", []);
    statement.push_call(
        "save_jobs",
        [
            number(u64::from(schema::FORMAT)),
            number(request.sender),
            number(request.number),
            number(now),
            texts(jobs.iter().map(|job| job.job_type.as_str())),
            texts(jobs.iter().map(|job| job.key.as_deref())),
            numbers(jobs.iter().map(|job| job.priority as i64)),
            numbers(jobs.iter().map(|job| job.delay)),
            texts(keys.iter().map(Option::as_deref)),
            text_blobs(jobs.iter().map(|job| job.definition.as_str())),
        ],
    );
    let row =
        statement.run_alone().await.map_err(|failed| writer::explain(pool, jobs.iter().copied(), failed))?.remove(0);
    schema::check_format(pool, row.get(0))?;
    let (last_event, ids) = (unsigned(&row, 1), row.get::<_, Vec<i64>>(2));
    Ok(ids.into_iter().map(|id| ChangeReply::Saved { id: id as u64, last_event }).collect())
}

//! The table of each type's [`Consumer`].

use rusqlite::{Connection, Result, Row, params};

use super::gaps::update_gap_detector;
use super::rows::query_optional;
use crate::jobs::model::State;
use crate::jobs::store::consumer::{Consumer, ReaderRequest, TypeHolder, WORKERS_LEASE, WORKERS_TOKEN};
use crate::jobs::store::reply::ChangeReply;

/// Holds the type for workers. Returns the holder instead if a workflow reads the type.
pub(super) fn admit_workers(db: &Connection, job_type: &str, now: u64) -> Result<Option<TypeHolder>> {
    match current_consumer(db, job_type, now)? {
        Some(reader) if reader.token != WORKERS_TOKEN => return Ok(Some(reader.into())),
        // More than half of the workers' lease is left, so it is not written again.
        Some(workers) if workers.until > now + WORKERS_LEASE / 2 => {}
        _ => write_consumer(db, job_type, &Consumer::workers(now))?,
    }
    Ok(None)
}

/// Grants or renews a reader's lease, unless another consumer holds the type.
pub(super) fn acquire_reader(db: &Connection, request: &ReaderRequest, now: u64) -> Result<ChangeReply> {
    match current_consumer(db, &request.job_type, now)? {
        Some(consumer) if consumer.excludes(request) => return Ok(ChangeReply::Held(consumer.into())),
        None if has_active_jobs(db, &request.job_type)? => return Ok(ChangeReply::Held(Consumer::workers(now).into())),
        _ => {}
    }
    let reader = Consumer::reader(request, now);
    update_gap_detector(db, |gaps| gaps.grant(now, reader.until))?;
    write_consumer(db, &request.job_type, &reader)?;
    Ok(ChangeReply::Done)
}

/// Ends the lease on the type, if it is held under that token.
pub(super) fn release_type(db: &Connection, job_type: &str, token: u64) -> Result<ChangeReply> {
    db.prepare_cached("DELETE FROM consumers WHERE type = ? AND token = ?")?.execute(params![job_type, token])?;
    Ok(ChangeReply::Done)
}

/// Returns the type's consumer, if its lease has not ended or a gap has earned it a grace period.
fn current_consumer(db: &Connection, job_type: &str, now: u64) -> Result<Option<Consumer>> {
    let sql = "SELECT token, state_id, workflow, renewed_at, until, grace FROM consumers WHERE type = ?";
    let consumer = |row: &Row<'_>| {
        let (token, state_id, workflow, renewed_at, until, grace) = row.try_into()?;
        Ok(Consumer { token, state_id, workflow, renewed_at, until, grace })
    };
    let Some(mut consumer) = query_optional(db, sql, [job_type], consumer)? else { return Ok(None) };
    if consumer.until <= now {
        let extended = update_gap_detector(db, |gaps| {
            gaps.observe(now);
            gaps.extend(now, consumer.grace)
        })?;
        let Some(until) = extended else { return Ok(None) };
        consumer.until = until;
        // Each grace period without a renewal halves the next, so that a store with many gaps still frees the type.
        consumer.grace /= 2;
        write_consumer(db, job_type, &consumer)?;
    }
    Ok(Some(consumer))
}

fn write_consumer(db: &Connection, job_type: &str, consumer: &Consumer) -> Result<()> {
    let Consumer { token, state_id, workflow, renewed_at, until, grace } = consumer;
    let mut replace = db.prepare_cached("REPLACE INTO consumers VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    replace.execute(params![job_type, token, state_id, workflow, renewed_at, until, grace]).map(drop)
}

fn has_active_jobs(db: &Connection, job_type: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM jobs INDEXED BY jobs_by_type WHERE type = ? AND state = ?";
    Ok(query_optional(db, sql, params![job_type, State::Active as u8], |_| Ok(()))?.is_some())
}

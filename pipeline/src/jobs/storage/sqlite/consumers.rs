//! The table of each type's [`Consumer`].

use rusqlite::{Connection, Result, Row, params};

use super::first;
use super::gaps::with_gaps;
use crate::jobs::State;
use crate::jobs::storage::consumer::{Consumer, WORKERS_LEASE};
use crate::jobs::storage::{Holder, Read, Reply, WORKERS};

/// Holds the type for workers. It returns the holder instead if a workflow reads the type.
pub(super) fn admit_workers(db: &Connection, job_type: &str, now: u64) -> Result<Option<Holder>> {
    match current(db, job_type, now)? {
        Some(reader) if reader.token != WORKERS => return Ok(Some(reader.into())),
        Some(workers) if workers.until > now + WORKERS_LEASE / 2 => {}
        _ => put(db, job_type, &Consumer::workers(now))?,
    }
    Ok(None)
}

pub(super) fn read(db: &Connection, read: &Read, now: u64) -> Result<Reply> {
    match current(db, &read.job_type, now)? {
        Some(consumer) if consumer.excludes(read) => return Ok(Reply::Held(consumer.into())),
        None if has_active_jobs(db, &read.job_type)? => return Ok(Reply::Held(Consumer::workers(now).into())),
        _ => {}
    }
    let reader = Consumer::reader(read, now);
    with_gaps(db, |gaps| gaps.grant(now, reader.until))?;
    put(db, &read.job_type, &reader)?;
    Ok(Reply::Done)
}

pub(super) fn leave(db: &Connection, job_type: &str, token: u64) -> Result<Reply> {
    db.prepare_cached("DELETE FROM consumers WHERE type = ? AND token = ?")?.execute(params![job_type, token])?;
    Ok(Reply::Done)
}

/// The type's consumer, if its lease has not ended or a gap has earned it a grace period.
fn current(db: &Connection, job_type: &str, now: u64) -> Result<Option<Consumer>> {
    let sql = "SELECT token, state_id, workflow, renewed_at, until, grace FROM consumers WHERE type = ?";
    let consumer = |row: &Row<'_>| {
        let (token, state_id, workflow, renewed_at, until, grace) = row.try_into()?;
        Ok(Consumer { token, state_id, workflow, renewed_at, until, grace })
    };
    let Some(mut consumer) = first(db, sql, [job_type], consumer)? else { return Ok(None) };
    if consumer.until <= now {
        let extended = with_gaps(db, |gaps| {
            gaps.observe(now);
            gaps.extend(now, consumer.grace)
        })?;
        let Some(until) = extended else { return Ok(None) };
        (consumer.until, consumer.grace) = (until, consumer.grace / 2);
        put(db, job_type, &consumer)?;
    }
    Ok(Some(consumer))
}

fn put(
    db: &Connection,
    job_type: &str,
    Consumer { token, state_id, workflow, renewed_at, until, grace }: &Consumer,
) -> Result<()> {
    let mut replace = db.prepare_cached("REPLACE INTO consumers VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    replace.execute(params![job_type, token, state_id, workflow, renewed_at, until, grace]).map(drop)
}

fn has_active_jobs(db: &Connection, job_type: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM jobs INDEXED BY jobs_by_type WHERE type = ? AND state = ?";
    Ok(first(db, sql, params![job_type, State::Active as u8], |_| Ok(()))?.is_some())
}

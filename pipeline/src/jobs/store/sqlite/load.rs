//! Reads what the state machine asks for.

use std::slice;
use std::sync::LazyLock;

use rusqlite::{Connection, Params, Result, Row, params};

use super::rows::{
    Packed, STATUS_COLUMNS, first_column, query_all, query_optional, read_id_of_key, read_status, read_type,
};
use crate::jobs::model::{JobStatus, ScheduleFiring};
use crate::jobs::store::change::Change;
use crate::jobs::store::machine::{
    self, Commit, Definitions, Group, GroupId, GroupIndex, JobIndex, ReadAhead, Reads, Scan, Snapshot,
};
use crate::jobs::store::query::StoredSchedule;

/// Fills a snapshot inside a transaction.
pub(super) struct Loader<'a> {
    pub db: &'a Connection,
    pub snapshot: Snapshot,
}

impl Loader<'_> {
    /// Runs the state machine, and reads all that it needs. The definitions of claimed jobs are read before anything is
    /// written, because a later change of the same write may remove such a job.
    pub fn decide<'c>(&mut self, changes: &'c [Change], known: Definitions) -> Result<Commit<'c>> {
        let mut reads = Reads::named_by(changes);
        self.snapshot.remove_known(&mut reads);
        let mut commit = loop {
            self.load(reads)?;
            match machine::apply(&self.snapshot, changes) {
                Ok(commit) => break commit,
                Err(missing) => reads = *missing,
            }
        };
        known.fill(&mut commit);
        let mut select_definition = self.db.prepare_cached("SELECT json FROM definitions WHERE id = ?")?;
        for job in commit.claimed_jobs_without_definitions() {
            job.definition = select_definition.query_row([job.id], first_column)?;
        }
        Ok(commit)
    }

    /// Adds the answers to the reads to the snapshot.
    fn load(&mut self, reads: Reads) -> Result<()> {
        static JOB: LazyLock<String> = LazyLock::new(|| {
            format!("SELECT {STATUS_COLUMNS} FROM jobs LEFT JOIN details USING (id) WHERE jobs.id = ?")
        });
        let db = self.db;
        for id in reads.jobs {
            let job = query_optional(db, &JOB, [id], read_status)?.map(|(_, job)| job);
            self.snapshot.add_job(id, job);
        }
        for scan in reads.job_scans {
            let found = self.scan_jobs(&scan)?;
            self.snapshot.add_job_page(scan, found);
        }
        for id in reads.groups {
            let sql = "SELECT packed FROM groups WHERE type = ? AND key = ?";
            let group = query_optional(db, sql, [&id.job_type, &id.key], first_column)?;
            self.snapshot.add_group(id, group.map(|Packed(group)| group));
        }
        for scan in reads.group_scans {
            let found = self.scan_groups(&scan)?;
            self.snapshot.add_group_page(scan, found);
        }
        for name in reads.types {
            let state = read_type(db, &name)?;
            self.snapshot.types.insert(name, state);
        }
        for (job_type, key) in reads.keys {
            let id = read_id_of_key(db, &job_type, &key)?;
            self.snapshot.keys.insert((job_type, key), id);
        }
        for name in reads.schedules {
            let schedule = query_optional(db, &format!("{SELECT_SCHEDULES} WHERE name = ?"), [&name], read_schedule)?;
            self.snapshot.schedules.insert(name, schedule);
        }
        if reads.next_schedule {
            let earliest = query_optional(db, "SELECT min(next_at) FROM schedules", [], first_column)?;
            self.snapshot.next_schedule = Some(earliest.flatten());
        }
        if reads.new_ids > 0 {
            let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'";
            let last_id: u64 = query_optional(db, sql, [], first_column)?.unwrap_or(0);
            self.snapshot.new_ids = (last_id + 1..).take(self.snapshot.new_ids.len() + reads.new_ids).collect();
        }
        Ok(())
    }

    /// Scans an index of jobs. Each query names its index, because the planner's choice would otherwise change with the
    /// table's history.
    fn scan_jobs(&self, scan: &Scan<JobStatus>) -> Result<Vec<(u64, JobStatus)>> {
        let Scan { index, from: (rank, id), limit } = scan;
        let active_rank = JobIndex::FIRST_ACTIVE.0;
        match index {
            JobIndex::Ready(job_type, priority) => self.select_jobs(
                "jobs INDEXED BY jobs_ready LEFT JOIN details USING (id)
                 WHERE state = 0 AND type = ? AND priority = ? AND jobs.id >= ? ORDER BY jobs.id",
                *limit,
                params![job_type, *priority as i8, id],
            ),
            JobIndex::Group(group) | JobIndex::ActiveInGroup(group) => self.select_jobs(
                "details INDEXED BY details_by_group CROSS JOIN jobs USING (id)
                 WHERE job_type = ?1 AND group_key = ?2
                     AND group_rank BETWEEN ?3 AND ?4 AND (group_rank > ?3 OR details.id >= ?5)
                 ORDER BY group_rank, details.id",
                *limit,
                params![group.job_type, group.key, rank, (active_rank - 1).max(*rank), id],
            ),
            JobIndex::Sequence(job_type, key) => self.select_jobs(
                "details INDEXED BY details_by_sequence CROSS JOIN jobs USING (id)
                 WHERE job_type = ? AND sequence_key = ? AND sequence_rank >= ? ORDER BY sequence_rank",
                *limit,
                params![job_type, key, rank],
            ),
            JobIndex::Debounced(job_type, key) => self.select_jobs(
                "details INDEXED BY details_by_debounce_key CROSS JOIN jobs USING (id)
                 WHERE job_type = ? AND debounce_key = ?",
                *limit,
                [job_type, key],
            ),
            JobIndex::Due => self.select_jobs(
                "jobs INDEXED BY jobs_due LEFT JOIN details USING (id) WHERE due_at > 0 ORDER BY due_at, jobs.id",
                *limit,
                [],
            ),
        }
    }

    fn select_jobs(&self, source: &str, limit: usize, params: impl Params) -> Result<Vec<(u64, JobStatus)>> {
        let mut statement = self.db.prepare_cached(&format!("SELECT {STATUS_COLUMNS} FROM {source}"))?;
        statement.query_map(params, read_status)?.take(limit).collect()
    }

    fn scan_groups(&self, scan: &Scan<Group>) -> Result<Vec<(GroupId, Group)>> {
        let Scan { index, from: (rank, id), limit } = scan;
        let select = |source: &str, params: &[&dyn rusqlite::ToSql]| {
            query_all(self.db, &format!("SELECT type, key, packed FROM groups {source} LIMIT ?"), params, |row| {
                Ok((GroupId { job_type: row.get(0)?, key: row.get(1)? }, row.get::<_, Packed<Group>>(2)?.0))
            })
        };
        match index {
            GroupIndex::Turns(job_type, priority) => select(
                "INDEXED BY groups_by_turn WHERE type = ? AND priority = ? AND turn >= ? ORDER BY turn",
                params![job_type, *priority as i8, rank, limit],
            ),
            GroupIndex::All(job_type) => {
                select("WHERE type = ? AND key >= ? ORDER BY key", params![job_type, id.key, limit])
            }
            GroupIndex::Due => {
                select("INDEXED BY groups_due WHERE due_at > 0 ORDER BY due_at, type, key", params![limit])
            }
        }
    }
}

/// Adds what such a claim would read. A write of another connection meanwhile changes the version, so that none of it
/// is used.
pub(super) fn read_ahead(connection: &mut Connection, ahead: ReadAhead, claim: &Change) -> Result<ReadAhead> {
    let mut loader = Loader { db: &*connection.transaction()?, snapshot: ahead.snapshot };
    let replies = loader.decide(slice::from_ref(claim), Definitions::default())?.replies;
    Ok(ReadAhead { version: ahead.version, snapshot: loader.snapshot, definitions: Definitions::of(replies) })
}

/// Starts a query whose rows [`read_schedule`] reads.
pub(super) const SELECT_SCHEDULES: &str =
    "SELECT json, name, next_at, firing FROM schedules LEFT JOIN firings USING (name)";

pub(super) fn read_schedule(row: &Row<'_>) -> Result<StoredSchedule> {
    let last_firing = ScheduleFiring::parse(row.get(3)?);
    Ok(StoredSchedule { definition: row.get(0)?, name: row.get(1)?, next_at: row.get(2)?, last_firing })
}

//! Reads what the state machine asks for, in one statement for each round.

use std::collections::HashMap;
use std::slice;

use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, Type};

use super::inbox::{InboxCursor, parse_arrival};
use super::schema::check_format;
use super::statement::{Parameter, Statement, number, numbers, optional_text, texts, unsigned};
use crate::jobs::model::{JobStatus, ScheduleFiring};
use crate::jobs::store::change::Change;
use crate::jobs::store::machine::{
    self, Definitions, Group, GroupId, GroupIndex, JobIndex, ReadAhead, Reads, Scan, Snapshot,
};
use crate::jobs::store::query::StoredSchedule;
use crate::jobs::store::reply::ChangeReply;
use crate::store::StoreError;
use crate::store::postgres::{Connection, Pool};

// The columns of a row. `PART` says which call of the statement the row is from, and the others are those of `found`.
const PART: usize = 0;
const NUMBER: usize = 1;
const ID: usize = 2;
const TYPE: usize = 3;
const KEY: usize = 4;
const PACKED: usize = 5;

// The numbers of the rows that `open_write` returns. A row with any other number is a job of the inbox.
const FORMAT_ROW: u64 = 1;
const TIME_ROW: u64 = 2;
const HEAD_ROW: u64 = 3;
const RECEIPT_ROW: u64 = 4;
const INBOX_IDS_ROW: u64 = 5;

/// What a write starts with.
#[derive(Default)]
pub(super) struct FirstReads {
    pub snapshot: Snapshot,
    /// The version of the head.
    pub version: u64,
    /// The number of the sender's last request, and its replies unless it went through the inbox.
    pub receipt: Option<(u64, Option<Vec<ChangeReply>>)>,
    /// Whether the inbox's cursor now knows of all jobs that were committed before the write began.
    pub has_seen_inbox: bool,
    /// The definitions that have been read ahead.
    pub definitions: Definitions,
}

/// The calls of one statement. Its rows are those of all calls together.
struct ReadStatement<'a> {
    statement: Statement<'a>,
    functions: Vec<&'static str>,
}

/// The rows of one statement, by the name of the function that returned them.
struct Answers(HashMap<&'static str, Vec<Row>>);

/// The arguments of one scan in SQL.
struct ScanCall<'a> {
    function: &'static str,
    job_type: &'a str,
    key: &'a str,
    rank: i64,
    id: i64,
    limit: usize,
}

impl<'a> ReadStatement<'a> {
    fn new(pool: &'a Pool) -> Self {
        Self { statement: Statement::new(pool, "", []), functions: Vec::new() }
    }

    fn add<const N: usize>(&mut self, function: &'static str, arguments: [Parameter<'a>; N]) {
        let union = if self.functions.is_empty() { "" } else { " UNION ALL " };
        self.statement.push(&format!("{union}SELECT {}, * FROM ", self.functions.len()));
        self.statement.push_call(function, arguments);
        self.functions.push(function);
    }

    fn add_reads(&mut self, reads: &'a Reads) {
        if !reads.jobs.is_empty() {
            self.add("read_jobs", [numbers(reads.jobs.iter().copied())]);
        }
        if !reads.types.is_empty() {
            self.add("read_types", [texts(reads.types.iter().map(String::as_str))]);
        }
        if !reads.groups.is_empty() {
            let types = texts(reads.groups.iter().map(|id| id.job_type.as_str()));
            self.add("read_groups", [types, texts(reads.groups.iter().map(|id| id.key.as_str()))]);
        }
        if !reads.keys.is_empty() {
            let types = texts(reads.keys.iter().map(|(job_type, _)| job_type.as_str()));
            self.add("read_keys", [types, texts(reads.keys.iter().map(|(_, key)| key.as_str()))]);
        }
        if !reads.schedules.is_empty() {
            self.add("read_schedules", [texts(reads.schedules.iter().map(String::as_str))]);
        }
        if reads.next_schedule {
            self.add("read_next_schedule", []);
        }
        if reads.new_ids > 0 {
            self.add("take_ids", [number(reads.new_ids as u64)]);
        }
        let mut scans: Vec<_> =
            reads.job_scans.iter().map(job_scan).chain(reads.group_scans.iter().map(group_scan)).collect();
        scans.sort_by_key(|scan| scan.function);
        for scans in scans.chunk_by(|a, b| a.function == b.function) {
            let arguments = [
                texts(scans.iter().map(|scan| scan.job_type)),
                texts(scans.iter().map(|scan| scan.key)),
                numbers(scans.iter().map(|scan| scan.rank)),
                numbers(scans.iter().map(|scan| scan.id)),
                numbers(scans.iter().map(|scan| scan.limit as u64)),
            ];
            self.add(scans[0].function, arguments);
        }
    }

    async fn run(self, connection: &Connection<'_>) -> Result<Answers, StoreError> {
        let mut parts: Vec<Vec<Row>> = self.functions.iter().map(|_| Vec::new()).collect();
        for row in self.statement.run(connection).await? {
            parts[row.get::<_, i32>(PART) as usize].push(row);
        }
        Ok(Answers(self.functions.into_iter().zip(parts).collect()))
    }
}

impl Answers {
    fn rows(&mut self, function: &str) -> Vec<Row> {
        self.0.remove(function).unwrap_or_default()
    }

    /// Returns the rows for each of a function's requests, of which there were at most that many.
    fn by_request(&mut self, function: &str, requests: usize) -> std::vec::IntoIter<Vec<Row>> {
        let mut by_request: Vec<Vec<Row>> = (0..requests).map(|_| Vec::new()).collect();
        for row in self.rows(function) {
            by_request[unsigned(&row, NUMBER) as usize - 1].push(row);
        }
        by_request.into_iter()
    }

    /// Adds the answers to the reads to the snapshot.
    fn fill(mut self, pool: &Pool, snapshot: &mut Snapshot, mut reads: Reads) -> Result<(), StoreError> {
        let job = |row: &Row| Ok::<_, StoreError>((unsigned(row, ID), pool.unpack::<JobStatus>(row, PACKED)?));
        for row in self.rows("read_jobs") {
            let (id, status) = job(&row)?;
            reads.jobs.remove(&id);
            snapshot.add_job(id, Some(status));
        }
        for id in reads.jobs {
            snapshot.add_job(id, None);
        }
        for (rows, name) in self.by_request("read_types", reads.types.len()).zip(reads.types) {
            let state = rows.first().map(|row| pool.unpack(row, PACKED)).transpose()?;
            snapshot.types.insert(name, state.unwrap_or_default());
        }
        for (rows, id) in self.by_request("read_groups", reads.groups.len()).zip(reads.groups) {
            snapshot.add_group(id, rows.first().map(|row| pool.unpack(row, PACKED)).transpose()?);
        }
        for (rows, key) in self.by_request("read_keys", reads.keys.len()).zip(reads.keys) {
            snapshot.keys.insert(key, rows.first().map(|row| unsigned(row, ID)));
        }
        for (rows, name) in self.by_request("read_schedules", reads.schedules.len()).zip(reads.schedules) {
            let mut schedule = None;
            if let Some(row) = rows.first() {
                let definition = pool.text(row, PACKED)?;
                let (next_at, last_firing) = (unsigned(row, ID), ScheduleFiring::parse(row.get(KEY)));
                schedule = Some(StoredSchedule { name: name.clone(), next_at, definition, last_firing });
            }
            snapshot.schedules.insert(name, schedule);
        }
        if reads.next_schedule {
            snapshot.next_schedule = Some(self.rows("read_next_schedule").first().map(|row| unsigned(row, ID)));
        }
        snapshot.new_ids.extend(self.rows("take_ids").iter().map(|row| unsigned(row, ID)));

        // The scans of one function were sent in the order in which they come here.
        let scans = reads.job_scans.len() + reads.group_scans.len();
        let mut pages = HashMap::new();
        let mut next_page = |function| {
            pages.entry(function).or_insert_with(|| self.by_request(function, scans)).next().unwrap_or_default()
        };
        for scan in reads.job_scans {
            let found = next_page(job_scan(&scan).function).iter().map(job).collect::<Result<_, _>>()?;
            snapshot.add_job_page(scan, found);
        }
        for scan in reads.group_scans {
            let mut found = Vec::new();
            for row in next_page(group_scan(&scan).function) {
                found.push((GroupId { job_type: row.get(TYPE), key: row.get(KEY) }, pool.unpack(&row, PACKED)?));
            }
            snapshot.add_group_page(scan, found);
        }
        Ok(())
    }
}

fn job_scan(scan: &Scan<JobStatus>) -> ScanCall<'_> {
    let Scan { ref index, from: (rank, id), limit } = *scan;
    let call = |function, job_type, key| ScanCall { function, job_type, key, rank, id: id as i64, limit };
    match index {
        JobIndex::Ready(job_type, priority) => ScanCall { rank: *priority as i64, ..call("scan_list", job_type, "") },
        JobIndex::Group(group) | JobIndex::ActiveInGroup(group) => call("scan_group", &group.job_type, &group.key),
        JobIndex::Sequence(job_type, key) => call("scan_sequence", job_type, key),
        JobIndex::Debounced(job_type, key) => call("scan_debounced", job_type, key),
        JobIndex::Due => call("scan_due_jobs", "", ""),
    }
}

fn group_scan(scan: &Scan<Group>) -> ScanCall<'_> {
    let Scan { ref index, from: (rank, ref first), limit } = *scan;
    let call = |function, job_type, id| ScanCall { function, job_type, key: &first.key, rank, id, limit };
    match index {
        GroupIndex::Turns(job_type, priority) => call("scan_turns", job_type, *priority as i64),
        GroupIndex::All(job_type) => call("scan_all_groups", job_type, 0),
        GroupIndex::Due => call("scan_due_groups", "", 0),
    }
}

/// Reads the head, the sender's receipt and the next jobs of the inbox, together with the first reads of a write. It
/// uses what has been read ahead, if no other write has come in between.
pub(super) async fn open(
    pool: &Pool,
    connection: &Connection<'_>,
    sender: Option<u64>,
    inbox: &mut InboxCursor,
    mut reads: Reads,
    read_ahead: Option<ReadAhead>,
) -> Result<FirstReads, StoreError> {
    if let Some(ahead) = &read_ahead {
        ahead.snapshot.remove_known(&mut reads);
    }
    let horizon = inbox.horizon();
    let mut calls = ReadStatement::new(pool);
    calls.add("open_write", [number(sender), optional_text(horizon.as_deref()), numbers(inbox.next_batch())]);
    calls.add_reads(&reads);
    let mut answers = calls.run(connection).await?;

    let mut first_reads = FirstReads::default();
    let mut arrivals = HashMap::new();
    let mut rows = answers.rows("open_write");
    // The format is checked first, because a later one may not be readable.
    rows.sort_by_key(|row| unsigned(row, NUMBER));
    for row in rows {
        let id = unsigned(&row, ID);
        match unsigned(&row, NUMBER) {
            FORMAT_ROW => check_format(pool, id as i64)?,
            TIME_ROW => first_reads.snapshot.now = id,
            HEAD_ROW => (first_reads.version, first_reads.snapshot.head) = (id, pool.unpack(&row, PACKED)?),
            RECEIPT_ROW => {
                let has_replies = row.get::<_, Option<&[u8]>>(PACKED).is_some();
                first_reads.receipt = Some((id, has_replies.then(|| pool.unpack(&row, PACKED)).transpose()?));
            }
            INBOX_IDS_ROW => {
                let ids =
                    Vec::<i64>::from_sql(&Type::INT8_ARRAY, row.get(PACKED)).map_err(|error| pool.damaged(error))?;
                let snapshot: Option<String> = row.get(KEY);
                first_reads.has_seen_inbox = snapshot.is_some();
                inbox.found(ids, snapshot);
            }
            _ => drop(arrivals.insert(id, parse_arrival(id, row.get(KEY)).map_err(|error| pool.damaged(error))?)),
        }
    }
    if let Some(ahead) = read_ahead {
        // After a failover, another write can have the same version.
        if ahead.version == first_reads.version && ahead.snapshot.head == first_reads.snapshot.head {
            let now = first_reads.snapshot.now;
            first_reads.snapshot = ahead.snapshot;
            first_reads.snapshot.now = now;
            first_reads.definitions = ahead.definitions;
        }
    }
    // A pending job that has no row has been admitted by another process.
    first_reads.snapshot.arrivals = inbox.next_batch().filter_map(|id| arrivals.remove(&id)).collect();
    answers.fill(pool, &mut first_reads.snapshot, reads)?;
    Ok(first_reads)
}

/// Adds the answers to further reads to the snapshot.
pub(super) async fn load(
    pool: &Pool,
    connection: &Connection<'_>,
    snapshot: &mut Snapshot,
    reads: Reads,
) -> Result<(), StoreError> {
    let mut calls = ReadStatement::new(pool);
    calls.add_reads(&reads);
    calls.run(connection).await?.fill(pool, snapshot, reads)
}

/// Adds to the snapshot of that version what such a claim would read. It uses a connection of its own, so that it can
/// overlap the write that makes the version.
pub(super) async fn read_ahead(
    pool: &Pool,
    version: u64,
    mut snapshot: Snapshot,
    claim: &Change,
) -> Result<ReadAhead, StoreError> {
    let connection = pool.get().await?;
    let mut replies = loop {
        match machine::apply(&snapshot, slice::from_ref(claim)) {
            Ok(commit) => break commit.replies,
            Err(reads) => load(pool, &connection, &mut snapshot, *reads).await?,
        }
    };
    connection.release();
    fill_definitions(pool, &mut replies).await?;
    Ok(ReadAhead { version, snapshot, definitions: Definitions::of(replies) })
}

/// Reads the definitions of the claimed jobs that lack theirs. A job that has been removed since is left out.
pub(super) async fn fill_definitions(pool: &Pool, replies: &mut [ChangeReply]) -> Result<(), StoreError> {
    let claimed = replies.iter_mut().flat_map(ChangeReply::claimed_jobs);
    let ids = claimed.filter(|job| job.definition.is_empty()).map(|job| job.id).collect();
    let mut definitions = read_definitions(pool, ids).await?;
    for reply in replies {
        let ChangeReply::Claimed { jobs, .. } = reply else { continue };
        for job in jobs.iter_mut().filter(|job| job.definition.is_empty()) {
            job.definition = definitions.remove(&job.id).unwrap_or_default();
        }
        jobs.retain(|job| !job.definition.is_empty());
    }
    Ok(())
}

/// Reads the definitions of those of the jobs that exist.
pub(super) async fn read_definitions(pool: &Pool, ids: Vec<u64>) -> Result<HashMap<u64, String>, StoreError> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let statement = Statement::new(pool, "SELECT id, packed FROM {schema}.read_definitions($1)", [numbers(ids)]);
    statement.run_alone().await?.iter().map(|row| Ok((unsigned(row, 0), pool.text(row, 1)?))).collect()
}

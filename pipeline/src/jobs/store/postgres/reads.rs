//! The reads of jobs, counts, groups, schedules and workers. Those that a new job affects admit the inbox first.

use tokio_postgres::Row;

use super::Shared;
use super::lists::lists_in;
use super::statement::{Parameter, Statement, flag, number, numbers, optional_text, text, texts, unsigned};
use crate::jobs::model::{Counts, GroupRecord, HistoryMinute, ScheduleFiring, State, StoredJob, limits};
use crate::jobs::store::budget::NAMES_PER_READ;
use crate::jobs::store::machine::{Group, Head, TypeState};
use crate::jobs::store::query::{IdPage, JobEnding, JobFilter, StatusFilter, StoredSchedule, StoredType, StoredWorker};
use crate::store::StoreError;

/// The query for the store's head.
const HEAD: &str = "SELECT packed FROM {schema}.head ORDER BY version DESC LIMIT 1";

impl Shared {
    async fn query<'a, const N: usize>(
        &'a self,
        sql: &str,
        parameters: [Parameter<'a>; N],
    ) -> Result<Vec<Row>, StoreError> {
        Ok(Statement::new(&self.pool, sql, parameters).run_alone().await?)
    }

    pub(super) async fn jobs(&self, ids: Vec<u64>) -> Result<Vec<Option<StoredJob>>, StoreError> {
        let jobs = self.admitted_jobs(&ids).await?;
        if jobs.iter().all(Option::is_some) {
            return Ok(jobs);
        }
        self.admit().await?;
        self.admitted_jobs(&ids).await
    }

    /// Reads the jobs for as many of the ids as fit in one reply. The first row also has the head.
    async fn admitted_jobs(&self, ids: &[u64]) -> Result<Vec<Option<StoredJob>>, StoreError> {
        let sql = format!(
            "SELECT id, packed, json, result, error, CASE WHEN number = 1 THEN ({HEAD}) END FROM (
                 SELECT *, sum(bytes) OVER (ORDER BY number) AS total FROM (
                     SELECT s.id, s.number, j.packed, d.json, o.result, o.error,
                         coalesce(length(d.json), 0) + coalesce(length(o.result), 0) AS bytes
                     FROM unnest($1) WITH ORDINALITY s (id, number)
                     LEFT JOIN LATERAL (SELECT packed FROM {{schema}}.jobs WHERE id = s.id LIMIT 1) j ON true
                     LEFT JOIN LATERAL (SELECT json FROM {{schema}}.definitions WHERE id = s.id LIMIT 1) d ON true
                     LEFT JOIN LATERAL (SELECT result, error FROM {{schema}}.outcomes WHERE id = s.id LIMIT 1) o ON true
                 ) found
             ) sized WHERE total = bytes OR total <= $2 ORDER BY number"
        );
        let rows = self.query(&sql, [numbers(ids.iter().copied()), number(limits::TRANSFER_BYTES as u64)]).await?;
        let Some(first) = rows.first() else { return Ok(Vec::new()) };
        let head: Head = self.pool.unpack(first, 5)?;
        let mut jobs = Vec::new();
        for row in &rows {
            if row.get::<_, Option<&[u8]>>(1).is_none() {
                jobs.push(None);
                continue;
            }
            let (id, mut status) = (unsigned(row, 0), self.pool.unpack(row, 1)?);
            head.correct(id, &mut status);
            let (result, error) = (self.pool.optional_text(row, 3)?, self.pool.optional_text(row, 4)?);
            jobs.push(Some(StoredJob { id, status, definition: self.pool.text(row, 2)?, result, error }));
        }
        Ok(jobs)
    }

    /// Reads how the jobs have ended, for as many of the ids as fit in one reply. A job in the inbox need not be
    /// admitted for that, and a recent claim makes no difference.
    pub(super) async fn endings(&self, ids: &[u64]) -> Result<Vec<JobEnding>, StoreError> {
        let sql = "SELECT * FROM {schema}.read_endings($1, $2, $3)";
        let [complete, failed] = [State::Complete, State::Failed].map(|state| lists_in(&StatusFilter::InState(state)));
        let ended = numbers(complete.iter().chain(&failed).copied());
        let rows =
            self.query(sql, [numbers(ids.iter().copied()), ended, number(limits::TRANSFER_BYTES as u64)]).await?;
        let ending = |row: &Row| {
            let state = match row.get::<_, Option<i64>>(0) {
                Some(list) if complete.contains(&list) => State::Complete,
                Some(list) if failed.contains(&list) => State::Failed,
                _ if row.get(1) => return Ok(JobEnding::NotYet),
                _ => return Ok(JobEnding::NotFound),
            };
            Ok(JobEnding::of(state, self.pool.optional_text(row, 2)?, self.pool.optional_text(row, 3)?))
        };
        rows.iter().map(ending).collect()
    }

    pub(super) async fn ids(&self, filter: JobFilter, page: IdPage) -> Result<Vec<u64>, StoreError> {
        self.admit().await?;
        let after = page.after.unwrap_or(if page.newest_first { i64::MAX as u64 } else { 0 });
        let [after, skip, take] = [after, page.skip, page.take as u64].map(number);
        if filter.job_type.is_none() && filter.status == StatusFilter::Any {
            let order = if page.newest_first { "id < $1 ORDER BY id DESC" } else { "id > $1 ORDER BY id" };
            let sql = format!("SELECT id FROM {{schema}}.jobs WHERE {order} OFFSET $2 LIMIT $3");
            return Ok(self.query(&sql, [after, skip, take]).await?.iter().map(|row| unsigned(row, 0)).collect());
        }

        // The recent claims in the head must be those of the same moment as the lists.
        let connection = self.pool.get().await?;
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
        let head: Head = self.pool.unpack(&Statement::new(&self.pool, HEAD, []).run(&connection).await?[0], 0)?;
        let (added, left_out) = match filter.status {
            StatusFilter::InState(State::Active) => (head.misfiled_ids(&filter), Vec::new()),
            _ => (Vec::new(), head.misfiled_ids(&filter)),
        };
        let (job_type, lists) = (optional_text(filter.job_type.as_deref()), numbers(lists_in(&filter.status)));
        let mut statement = Statement::new(&self.pool, "SELECT * FROM ", []);
        statement.push_call(
            "list_ids",
            [job_type, lists, numbers(added), numbers(left_out), after, skip, take, flag(!page.newest_first)],
        );
        let rows = statement.run(&connection).await?;
        connection.execute("COMMIT").await?;
        connection.release();
        Ok(rows.iter().map(|row| unsigned(row, 0)).collect())
    }

    pub(super) async fn log(&self, id: u64) -> Result<Vec<String>, StoreError> {
        let rows = self.query("SELECT line FROM {schema}.logs WHERE id = $1 ORDER BY number", [number(id)]).await?;
        rows.iter().map(|row| self.pool.text(row, 0)).collect()
    }

    pub(super) async fn entries(&self, id: u64) -> Result<Vec<(String, String)>, StoreError> {
        let rows = self.query("SELECT name, value FROM {schema}.entries WHERE id = $1", [number(id)]).await?;
        rows.iter().map(|row| Ok((self.pool.text(row, 0)?, self.pool.text(row, 1)?))).collect()
    }

    pub(super) async fn id_of_key(&self, job_type: &str, key: &str) -> Result<Option<u64>, StoreError> {
        let rows = self.query("SELECT id FROM {schema}.read_keys($1, $2)", [texts([job_type]), texts([key])]).await?;
        Ok(rows.first().map(|row| unsigned(row, 0)))
    }

    pub(super) async fn type_state(&self, job_type: &str) -> Result<TypeState, StoreError> {
        let rows = self.query("SELECT packed FROM {schema}.read_types($1)", [texts([job_type])]).await?;
        rows.first().map_or_else(|| Ok(TypeState::default()), |row| self.pool.unpack(row, 0))
    }

    pub(super) async fn head(&self) -> Result<Head, StoreError> {
        self.pool.unpack(&self.query(HEAD, []).await?[0], 0)
    }

    pub(super) async fn counts(&self, job_type: Option<String>) -> Result<Counts, StoreError> {
        self.admit().await?;
        let head = self.head().await?;
        let by_state = match job_type {
            Some(name) => self.type_state(&name).await?.counts,
            None => head.counts,
        };
        Ok(Counts::new(by_state, head.work_time))
    }

    pub(super) async fn types(&self, after: &str) -> Result<Vec<StoredType>, StoreError> {
        self.admit().await?;
        let sql = "SELECT name, packed FROM {schema}.types WHERE name > $1 AND has_jobs ORDER BY name LIMIT $2";
        let rows = self.query(sql, [text(after), number(NAMES_PER_READ as u64)]).await?;
        rows.iter().map(|row| Ok(self.pool.unpack::<TypeState>(row, 1)?.into_listed(row.get(0)))).collect()
    }

    pub(super) async fn groups(&self, job_type: &str) -> Result<Vec<GroupRecord>, StoreError> {
        self.admit().await?;
        let sql = "SELECT key, packed FROM {schema}.groups WHERE type = $1 ORDER BY key LIMIT $2";
        let mut groups = Vec::new();
        for row in self.query(sql, [text(job_type), number(NAMES_PER_READ as u64)]).await? {
            groups.extend(self.pool.unpack::<Group>(&row, 1)?.into_listed(row.get(0)));
        }
        Ok(groups)
    }

    pub(super) async fn history(&self) -> Result<Vec<HistoryMinute>, StoreError> {
        // The head is read first, so that a minute which leaves it meanwhile is not missed.
        let mut minutes = vec![self.head().await?.latest_minute];
        for row in self.query("SELECT packed FROM {schema}.history", []).await? {
            minutes.push(self.pool.unpack(&row, 0)?);
        }
        Ok(minutes)
    }

    pub(super) async fn paused_types(&self, after: &str) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT name FROM {schema}.types WHERE name > $1 AND is_paused ORDER BY name LIMIT $2";
        Ok(self.query(sql, [text(after), number(NAMES_PER_READ as u64)]).await?.iter().map(|row| row.get(0)).collect())
    }

    pub(super) async fn schedules(&self, next_at: u64, name: &str) -> Result<Vec<StoredSchedule>, StoreError> {
        let sql = "SELECT name, next_at, json, last_firing FROM (
                       SELECT *, sum(length(json)) OVER (ORDER BY next_at, name) AS total
                       FROM {schema}.schedules WHERE (next_at, name) > ($1, $2)
                   ) sized WHERE total = length(json) OR total <= $4 ORDER BY next_at, name LIMIT $3";
        let (count, bytes) = (number(NAMES_PER_READ as u64), number(limits::TRANSFER_BYTES as u64));
        let rows = self.query(sql, [number(next_at), text(name), count, bytes]).await?;
        let schedule = |row: &Row| {
            let (definition, last_firing) = (self.pool.text(row, 2)?, ScheduleFiring::parse(row.get(3)));
            Ok(StoredSchedule { name: row.get(0), next_at: unsigned(row, 1), definition, last_firing })
        };
        rows.iter().map(schedule).collect()
    }

    pub(super) async fn workers(&self, after: u64) -> Result<Vec<StoredWorker>, StoreError> {
        let sql = "SELECT id, seen_at, description FROM {schema}.workers
                   WHERE id > $1 AND expires_at > coalesce($2, {schema}.now_millis()) ORDER BY id LIMIT $3";
        let rows = self.query(sql, [number(after), number(self.manual_time()), number(NAMES_PER_READ as u64)]).await?;
        let worker = |row: &Row| {
            Ok(StoredWorker { id: unsigned(row, 0), seen_at: unsigned(row, 1), description: self.pool.text(row, 2)? })
        };
        rows.iter().map(worker).collect()
    }
}

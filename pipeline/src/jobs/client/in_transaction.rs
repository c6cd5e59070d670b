//! Saves jobs in the user's own PostgreSQL transaction, through the SQL function `enqueue`.

use serde::Serialize;

use super::new_job::{JobSpec, NewJob};
use super::spans;
use crate::Backoff;
use crate::jobs::model::{JobError, QueueClock, TraceContext, is_default};
use crate::jobs::store::{EnqueueTarget, migration_sql};
use crate::store::StoreError;

/// Returns the SQL that makes a PostgreSQL store in this schema, for teams that run their own migrations.
///
/// [`Queue::open`](crate::jobs::Queue::open) runs the same SQL when the store is missing. Once it has been run, opening
/// the queue needs no privilege to create anything. `pipeline jobs schema` prints it.
///
/// # Errors
///
/// Returns [`StoreError::Address`] unless the name has 1 to 63 lower-case letters, digits and underscores, and starts
/// with neither a digit nor `pg_`.
pub fn postgres_schema_sql(schema: &str) -> Result<String, StoreError> {
    migration_sql(schema)
}

/// The statement that saves one job, for any PostgreSQL client to run. It comes from [`NewJob::into_statement`].
///
/// The statement returns one row, whose `bigint` column `id` is the job's id.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "the job is not saved until the statement is run"]
pub struct EnqueueStatement {
    /// The SQL, with the placeholders `$1`, `$2` and `$3`. It is the same for every job of a queue.
    pub sql: String,
    /// The values to bind as `text`: the job's type, its data as JSON, and its settings as JSON.
    pub parameters: [String; 3],
}

/// The third argument of `enqueue`. Durations are milliseconds.
#[derive(Serialize)]
struct EnqueueOptions<'a> {
    priority: String,
    attempts: u32,
    #[serde(skip_serializing_if = "is_default")]
    delay: u64,
    #[serde(skip_serializing_if = "is_default")]
    ttl: u64,
    #[serde(skip_serializing_if = "is_default")]
    backoff: Option<Backoff>,
    #[serde(skip_serializing_if = "is_default")]
    idempotency_key: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    remove_on_complete: bool,
    #[serde(skip_serializing_if = "is_default")]
    sequence: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    continue_after_failure: bool,
    #[serde(skip_serializing_if = "is_default")]
    group: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    debounce: Option<&'a str>,
    /// The time of a manual clock. Without it, the server's time counts.
    #[serde(skip_serializing_if = "is_default")]
    saved_at: Option<u64>,
    #[serde(flatten)]
    trace: Option<Box<TraceContext>>,
}

impl EnqueueStatement {
    fn new(schema: &str, spec: &JobSpec, clock: &QueueClock) -> Self {
        let JobSpec { job_type, priority, key, definition, keys } = spec;
        let options = EnqueueOptions {
            priority: priority.to_string(),
            attempts: definition.max_attempts,
            delay: definition.delay,
            ttl: definition.ttl,
            backoff: definition.backoff,
            idempotency_key: key.as_deref(),
            remove_on_complete: definition.remove_on_complete,
            sequence: keys.sequence.as_deref(),
            continue_after_failure: keys.continues_after_failure && keys.sequence.is_some(),
            group: keys.group.as_deref(),
            debounce: keys.debounce_key.as_deref().filter(|_| definition.delay > 0),
            saved_at: matches!(clock, QueueClock::Manual(_)).then(|| clock.now_millis()),
            trace: spans::current_context(),
        };
        let options = serde_json::to_string(&options).expect("the options hold only numbers and text");
        Self {
            // The data goes as text, since `jsonb` refuses `\u0000`, reorders keys and rewrites numbers.
            sql: format!(r#"SELECT "{schema}".enqueue($1::text, $2::text, $3::text::jsonb) AS id"#),
            parameters: [job_type.clone(), definition.data.get().to_owned(), options],
        }
    }
}

impl NewJob<'_> {
    /// Returns the statement that saves this job, to run in a transaction of diesel, sea-orm or any other PostgreSQL
    /// client. Nothing is saved until that transaction commits.
    ///
    /// ```
    /// # async fn example(queue: pipeline::jobs::Queue) -> Result<(), pipeline::Error> {
    /// let statement = queue.job("email", "a@example.com").attempts(5).into_statement()?;
    /// let [job_type, data, options] = statement.parameters;
    /// println!("run {} with {job_type}, {data} and {options}", statement.sql);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Returns the job's mistake as [`save`](Self::save) does, and [`JobError::Invalid`] if the queue's store is not
    /// PostgreSQL.
    pub fn into_statement(self) -> Result<EnqueueStatement, JobError> {
        let target = self.enqueue_target()?;
        Ok(EnqueueStatement::new(&target.schema, &self.spec?, self.queue.clock()))
    }

    /// Saves the job in your own transaction, so that it exists if and only if that transaction commits.
    ///
    /// The transaction must be on the queue's database. With the feature `sqlx` it is a transaction or connection of
    /// sqlx, and with the feature `tokio-postgres` a transaction or client of that library. The statement is unnamed,
    /// so it works in a transaction through PgBouncer.
    ///
    /// Until the commit, nobody else sees the job, and the handle's methods return [`JobError::NotFound`]. A repeated
    /// idempotency key returns the earlier job, and leaves the transaction usable. If another open transaction has
    /// saved the same key, this call waits until that transaction ends.
    ///
    /// ```
    /// # #[cfg(feature = "sqlx")]
    /// # async fn example(queue: pipeline::jobs::Queue, pool: sqlx::PgPool) -> Result<(), pipeline::Error> {
    /// let mut transaction = pool.begin().await?;
    /// sqlx::query("INSERT INTO orders (id) VALUES (7)").execute(&mut *transaction).await?;
    /// queue.job("receipt", &7).save_in(&mut transaction).await?;
    /// transaction.commit().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`into_statement`](Self::into_statement) does, and has then sent nothing. Returns [`JobError::Store`]
    /// if the statement fails, which aborts the transaction. [`StoreError::Unavailable`] means that a new transaction
    /// may succeed, as after a deadlock, a serialization failure or a lost connection.
    #[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
    pub async fn save_in(self, transaction: &mut impl super::PostgresTransaction) -> Result<super::Job, JobError> {
        let EnqueueTarget { schema, last_event } = self.enqueue_target()?;
        let spec = self.spec?;
        let span = spans::send(std::slice::from_ref(&spec));
        let statement = span.in_scope(|| EnqueueStatement::new(&schema, &spec, self.queue.clock()));
        let saved = transaction.enqueue(statement, format!("in the schema `{schema}`")).await;
        let id = saved.inspect_err(|error| spans::record_failure(&span, &error.to_string()))?.unsigned_abs();
        spans::record_saved(&span, id);
        Ok(super::Job::new(self.queue.clone(), id, last_event))
    }

    fn enqueue_target(&self) -> Result<EnqueueTarget, JobError> {
        self.queue.0.store.enqueue_target().ok_or_else(|| {
            JobError::Invalid("saving a job in a transaction needs a queue that was opened on `postgres://`".into())
        })
    }
}

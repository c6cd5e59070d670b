//! The SQL that creates a store's schema, and the checks before it is run.

use tokio_postgres::error::SqlState;

use super::inbox::MOST_IDS;
use super::statement::{Statement, text};
use crate::core::millis;
use crate::jobs::model::{Priority, TraceContext, limits};
use crate::jobs::store::machine::JobIndex;
use crate::store::StoreError;
use crate::store::postgres::{Connection, Pool, RequestError, check_schema_name};

/// The version of the schema that this release writes.
pub(super) const FORMAT: u32 = 1;
/// The oldest server that has `xid8` and `gen_random_uuid`, as in the setting `server_version_num`.
const OLDEST_SERVER: i32 = 130_000;

/// Returns the SQL that creates the job queue's tables and functions in an empty or missing schema.
pub(crate) fn migration_sql(schema: &str) -> Result<String, StoreError> {
    check_schema_name(schema)?;
    let priorities: serde_json::Value =
        Priority::ALL.into_iter().map(|priority| (priority.as_str(), priority as i8)).collect();
    let by_index = ["seqscan", "bitmapscan", "sort"].map(|plan| format!("SET enable_{plan} = off ")).concat();
    let values = [
        ("schema", format!("\"{schema}\"")),
        ("name", schema.to_owned()),
        ("lock_key", lock_key(schema)),
        ("as_owner", "SECURITY DEFINER SET search_path = pg_catalog, pg_temp".to_owned()),
        ("by_index", format!("\n{by_index}SET jit = off SET plan_cache_mode = force_generic_plan")),
        // These tables stay small while their rows are replaced, and compressing a row would cost more than it saves.
        (
            "busy",
            "\nWITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, \
                  vacuum_truncate = false, toast_tuple_target = 8160)"
                .to_owned(),
        ),
        // A queue waits only this long for a key that an open transaction has used, since other saves wait behind it.
        ("key_timeout", "2ms".to_owned()),
        ("priorities", priorities.to_string()),
        ("active_rank", JobIndex::FIRST_ACTIVE.0.to_string()),
        ("longest_duration", millis(std::time::Duration::MAX).to_string()),
        ("inbox_ids", MOST_IDS.to_string()),
        ("batch", limits::BATCH.to_string()),
        ("name_bytes", limits::NAME_BYTES.to_string()),
        ("data_bytes", limits::DATA_BYTES.to_string()),
        ("trace_bytes", TraceContext::HEADER_BYTES.to_string()),
        ("log_lines", limits::LOG_LINES.to_string()),
        ("kept_events", limits::EVENTS.to_string()),
    ];
    let parts = [
        include_str!("tables.sql"),
        include_str!("enqueue.sql"),
        include_str!("reads.sql"),
        include_str!("writes.sql"),
    ];
    let mut sql = parts.join("\n");
    for (name, value) in values {
        sql = sql.replace(&format!("{{{name}}}"), &value);
    }
    Ok(sql)
}

/// Returns the SQL for the key of the advisory lock under which a store is migrated and written.
fn lock_key(schema: &str) -> String {
    format!("pg_catalog.hashtextextended('pipeline jobs in {schema}', 0)")
}

/// Returns the statements that begin a transaction and take the store's lock. The server ends the transaction if its
/// process stalls, since all other queues wait for the lock.
pub(super) fn begin_with_lock(schema: &str) -> String {
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '3s';
         SELECT pg_catalog.pg_advisory_xact_lock({})",
        lock_key(schema)
    )
}

/// Creates the store unless it exists, and refuses a schema that holds something else or a newer format.
pub(super) async fn migrate(pool: &Pool) -> Result<(), StoreError> {
    let connection = pool.get().await?;
    if !has_store(pool, &connection).await? {
        connection.execute(&begin_with_lock(&pool.address.schema)).await?;
        // Another process may have created the store while this one waited for the lock.
        if !has_store(pool, &connection).await? {
            connection.execute(&migration_sql(&pool.address.schema)?).await?;
        }
        connection.execute("COMMIT").await?;
    }
    connection.release();
    Ok(())
}

/// Returns whether the schema holds a store, or `false` if it is empty or missing.
async fn has_store(pool: &Pool, connection: &Connection<'_>) -> Result<bool, StoreError> {
    let (store, schema) = (pool.address.name(), &pool.address.schema);
    let survey = Statement::new(
        pool,
        "SELECT current_setting('server_version_num')::int, current_setting('server_encoding'),
             count(*) > 0, count(*) FILTER (WHERE relname IN ('version', 'head', 'inbox')) = 3
         FROM pg_catalog.pg_class JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE nspname = $1",
        [text(schema)],
    );
    let row = survey.run(connection).await?.remove(0);
    let (server, encoding): (i32, &str) = (row.get(0), row.get(1));
    if server < OLDEST_SERVER {
        return Err(StoreError::Failed { store, reason: "the job queue needs PostgreSQL 13 or later".into() });
    }
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        let reason =
            format!("the database has the encoding {encoding}, which cannot hold every type and key; use UTF8");
        return Err(StoreError::Failed { store, reason });
    }
    let reason = format!("the schema `{schema}` holds other tables; name another with `?schema=NAME`");
    match (row.get(2), row.get(3)) {
        (false, _) => Ok(false),
        (true, false) => Err(StoreError::Foreign { store, reason }),
        (true, true) => {
            match Statement::new(pool, "SELECT max(format) FROM {schema}.version", []).run(connection).await {
                Ok(rows) => check_format(pool, rows[0].try_get::<_, i32>(0).map_or(0, i64::from)).map(|()| true),
                Err(RequestError { code: Some(SqlState::UNDEFINED_COLUMN), .. }) => {
                    Err(StoreError::Foreign { store, reason })
                }
                Err(failed) => Err(failed.error),
            }
        }
    }
}

/// Refuses a store that a later release has migrated.
pub(super) fn check_format(pool: &Pool, found: i64) -> Result<(), StoreError> {
    if found > FORMAT.into() {
        return Err(StoreError::Newer { store: pool.address.name(), found: found as u32, supported: FORMAT });
    }
    Ok(())
}

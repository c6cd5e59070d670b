//! The store's own schema: making it, printing it, its version and its privileges.

use std::process::Command;

use pipeline::jobs::postgres_schema_sql;

use super::*;

with_postgres! {
    the_store_keeps_to_its_schema,
    many_can_make_the_store_at_once,
    a_migration_that_is_cut_off_is_repeated,
    the_printed_sql_serves_a_role_that_cannot_create,
    a_producer_needs_only_the_use_of_the_schema,
    a_newer_format_is_refused_and_stops_an_open_queue,
    a_schema_with_other_tables_is_refused_and_left_as_it_is,
    two_schemas_are_two_queues,
}

/// Runs `pipeline jobs schema` in an empty folder. Returns its stdout if it succeeds, and otherwise its stderr.
fn print_schema(arguments: &[&str]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    let output = command.args(["jobs", "schema"]).args(arguments).current_dir(&folder).output().unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "no store is opened");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn the_command_prints_the_sql_without_a_store() {
    assert_eq!(print_schema(&[]).unwrap().trim(), postgres_schema_sql("pipeline").unwrap().trim());
    assert_has(print_schema(&["--schema", "jobs"]).unwrap(), &[r#"CREATE FUNCTION "jobs".enqueue("#]);
    assert_has(print_schema(&["--schema", "a; b"]).unwrap_err(), &["lower-case letters"]);
}

async fn the_store_keeps_to_its_schema() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE jobs (title text); CREATE TABLE version (); INSERT INTO jobs VALUES ('baker')");
    let other_objects = "SELECT count(*) FROM (
            SELECT relnamespace FROM pg_class UNION ALL SELECT pronamespace FROM pg_proc
            UNION ALL SELECT typnamespace FROM pg_type UNION ALL SELECT extnamespace FROM pg_extension
        ) objects (schema) WHERE schema::regnamespace::text NOT IN ('pipeline', 'pg_toast')";
    let before = postgres.sql(other_objects);
    works(&postgres.url()).await;
    assert_eq!(postgres.sql(other_objects), before);
    assert_eq!(postgres.sql("TABLE jobs; TABLE pipeline.version"), "baker\n1");
}

async fn many_can_make_the_store_at_once() {
    let postgres = Postgres::start();
    let open_and_save = async |_| save(&Queue::open(postgres.url()).patience(ms(0)).await.unwrap(), 1).await;
    futures_util::future::join_all((0..8).map(open_and_save)).await;
    assert_eq!(ids(&Queue::open(postgres.url()).await.unwrap()).await.len(), 8);
    assert!(!postgres.log().contains("ERROR"), "{}", postgres.log());
}

async fn a_migration_that_is_cut_off_is_repeated() {
    let postgres = Postgres::start();
    // The first migration loses its connection after it has made its tables. A sequence is not rolled back.
    postgres.sql(
        "CREATE SEQUENCE functions;
         CREATE FUNCTION cut_off() RETURNS event_trigger LANGUAGE plpgsql AS $$
         BEGIN
             IF nextval('public.functions') = 1 THEN
                 PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(9);
             END IF;
         END $$;
         CREATE EVENT TRIGGER cut_off ON ddl_command_end WHEN TAG IN ('CREATE FUNCTION') EXECUTE FUNCTION cut_off();",
    );
    assert!(matches!(failure(&postgres.url()).await, StoreError::Unavailable { .. }));
    assert_eq!(postgres.sql("SELECT count(*) FROM pg_namespace WHERE nspname = 'pipeline'"), "0");
    works(&postgres.url()).await;
}

async fn the_printed_sql_serves_a_role_that_cannot_create() {
    let postgres = Postgres::start();
    postgres.sql("CREATE ROLE worker LOGIN; REVOKE ALL ON DATABASE postgres FROM PUBLIC");
    postgres.sql("GRANT CONNECT ON DATABASE postgres TO worker");
    let url = format!("{}?user=worker", postgres.url());
    assert_has(refusal(&url).await, &["permission denied"]);

    postgres.sql(&print_schema(&[]).unwrap());
    assert_has(refusal(&url).await, &["permission denied"]);
    // These are the grants that docs/reference/stores.md lists.
    postgres.sql(
        "GRANT USAGE ON SCHEMA pipeline TO worker;
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA pipeline TO worker;
         GRANT USAGE, SELECT, UPDATE ON ALL SEQUENCES IN SCHEMA pipeline TO worker;",
    );
    let log_before = postgres.log().len();
    works(&url).await;
    assert!(!postgres.log()[log_before..].contains("permission denied"), "{}", postgres.log());
}

async fn a_producer_needs_only_the_use_of_the_schema() {
    let (postgres, queue) = start().await;
    postgres.sql("CREATE ROLE shop");
    let enqueue = r#"SET ROLE shop; SELECT pipeline.enqueue('work', '1', '{"sequence": "a", "idempotency_key": "a"}')"#;
    assert_has(postgres.try_sql(enqueue).unwrap_err(), &["permission denied for schema pipeline"]);
    postgres.sql("GRANT USAGE ON SCHEMA pipeline TO shop");
    assert_eq!((postgres.sql(enqueue), ids(&queue).await), ("1".into(), vec![1]));
    for statement in ["TABLE pipeline.definitions", "SELECT pipeline.remove_jobs('{1}')"] {
        assert_has(postgres.try_sql(&format!("SET ROLE shop; {statement}")).unwrap_err(), &["permission denied"]);
    }
}

async fn a_newer_format_is_refused_and_stops_an_open_queue() {
    let (postgres, queue) = start().await;
    postgres.sql("INSERT INTO pipeline.version VALUES (99)");
    let before = dump(&postgres);
    assert_has(refusal(&postgres.url()).await, &["has format 99", "upgrade the program"]);
    for error in [queue.job("work", &0).save().await.unwrap_err(), queue.pause("work").await.unwrap_err()] {
        assert!(matches!(error, JobError::Store(StoreError::Newer { found: 99, .. })), "{error}");
    }
    assert_eq!(dump(&postgres), before);
}

async fn a_schema_with_other_tables_is_refused_and_left_as_it_is() {
    let postgres = Postgres::start();
    postgres.sql("CREATE SCHEMA pipeline; CREATE TABLE pipeline.version AS SELECT 'theirs' AS name");
    let error = failure(&postgres.url()).await;
    assert!(matches!(error, StoreError::Foreign { .. }), "{error}");
    assert_has(error, &["`?schema=NAME`"]);
    assert_eq!(dump(&postgres), "version|(theirs)");

    postgres.sql("CREATE SCHEMA empty");
    works(&format!("{}?schema=empty", postgres.url())).await;
}

async fn two_schemas_are_two_queues() {
    let (postgres, first) = start().await;
    // The name is a keyword of SQL.
    let second = Queue::open(format!("{}?schema=user", postgres.url())).await.unwrap();
    let _worker = echo(&second, 1).await;
    let mut client = begin(&postgres).await;
    first.job("work", &1).idempotency_key("key").save_in(&mut client).await.unwrap();
    let job = second.job("work", &2).idempotency_key("key").save_in(&mut client).await.unwrap();
    commit(&client).await;
    assert_eq!((job.id(), job.result().await), (1, Ok(2)));
    assert_eq!((first.record(1).await.unwrap().data(), first.counts().await.unwrap().inactive), (Ok(1), 1));
}

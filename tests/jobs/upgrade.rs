//! Stores that a released version wrote are carried on. `fixtures/v1/jobs/write.rs` shows what is in them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use pipeline::jobs::{Cron, Durable, EventKind, Listing, Queue, State, Substate};
use pipeline::prelude::*;
use rusqlite::Connection;
use tests::assert_has;

use crate::support::*;

on_sqlite_and_redis! {
    version_1_is_read_whole,
    version_1_is_worked_off,
    the_durable_calls_of_version_1_are_made,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1/jobs").join(name)
}

async fn open_version_1(store: &Store) -> Queue {
    match &store.redis {
        None => drop(fs::copy(fixture("store.sqlite"), &store.address).unwrap()),
        Some(redis) => {
            let mut load = Command::new("redis-cli");
            load.args(["-p", &redis.port.to_string(), "--pipe"]).stdin(File::open(fixture("redis.aof")).unwrap());
            assert!(load.output().unwrap().status.success());
        }
    }
    store.open().await
}

async fn version_1_is_read_whole(store: &Store) {
    let queue = open_version_1(store).await;
    // The active job's worker is long gone.
    when(&queue.find(4).await.unwrap(), State::Inactive).await;

    let mut jobs = Vec::new();
    for job in queue.records(&[1, 2, 3, 4, 5, 6, 7, 8]).await.unwrap() {
        let (result, error) = (job.result.as_ref().map_or("-", |json| json.get()), job.error.as_deref().unwrap_or("-"));
        let counts = format!("{}/{} {} {}%", job.attempts, job.max_attempts, job.lost_leases, job.progress);
        jobs.push(format!("{} {} {} {} {counts} {result} {error}", job.job_type, job.data, job.state, job.priority));
        assert_eq!(job.is_cancelled(), job.id == 5);
    }
    assert_eq!(
        jobs,
        [
            r#"mail "succeeds" complete normal 0/1 0 100% "a result" -"#,
            r#"mail "fails" failed normal 2/2 0 25% - it went wrong"#,
            r#"mail "fails" delayed normal 1/3 0 25% - it went wrong"#,
            r#"mail "hangs" inactive normal 0/1 1 25% - -"#,
            r#"mail "unwanted" failed normal 0/1 0 0% - cancelled"#,
            r#"mail "later" delayed normal 0/1 0 0% - -"#,
            r#"report "routine" inactive normal 0/1 0 0% - -"#,
            r#"report "urgent" inactive high 0/1 0 0% - -"#,
        ]
    );
    assert_eq!(queue.log(2).await.unwrap(), ["handling fails", "error | it went wrong"].repeat(2));
    assert_eq!(queue.job("mail", "again").idempotency_key("welcome").save().await.unwrap().id(), 1);
    assert_eq!(queue.job("report", "again").idempotency_key("monthly").save().await.unwrap().id(), 7);

    let schedule = queue.schedules().await.unwrap().remove(0);
    assert_eq!((schedule.name, schedule.cron), ("digest".into(), Cron::new("0 9 * * *").in_zone("Europe/Paris")));
    let first_event = queue.events_after(0).await.unwrap().next().await.unwrap();
    assert_eq!((first_event.kind, first_event.job_id), (EventKind::Start, Some(1)));
    let paused = queue.types().await.unwrap().into_iter().filter(|job_type| job_type.is_paused);
    assert_eq!(Vec::from_iter(paused.map(|job_type| job_type.name)), ["report"]);

    for (substate, id) in
        [(Substate::Retrying, 3), (Substate::Cancelled, 5), (Substate::Scheduled, 6), (Substate::Errored, 2)]
    {
        until(async || queue.ids(Listing::all().of_type("mail").in_substates([substate])).await.unwrap() == [id]).await;
        let mail = queue.types().await.unwrap().into_iter().find(|job_type| job_type.name == "mail");
        assert_eq!(mail.unwrap().count_of(substate), 1);
    }

    // A change to a job keeps what the migration has found out about it.
    queue.find(5).await.unwrap().log("looked at").await.unwrap();
    assert!(queue.record(5).await.unwrap().is_cancelled());
}

async fn version_1_is_worked_off(store: &Store) {
    let queue = open_version_1(store).await;
    queue.unschedule("digest").await.unwrap();
    let log = Log::default();
    let mut workers = Vec::new();
    for job_type in ["mail", "report"] {
        let log = log.clone();
        let handler = move |data: String, _| {
            log.push(data);
            async { Ok(()) }
        };
        workers.push(queue.process_fn(job_type, 1, handler).await.unwrap());
    }
    assert_eq!(log.reaches(1).await, ["hangs"]);
    queue.resume("report").await.unwrap();
    assert_eq!(log.reaches(3).await[1..], ["urgent", "routine"]);
    for id in [2, 3, 5, 6] {
        queue.retry(id).await.unwrap();
    }
    until(async || queue.counts_of("mail").await.unwrap().complete == 6).await;
    assert!(queue.job("mail", "new").delay(ms(600_000)).save().await.unwrap().id() > 10);
    assert!(recount(&queue).await.iter().all(|job| !job.is_cancelled()));
}

async fn the_durable_calls_of_version_1_are_made(store: &Store) {
    #[step]
    fn total(#[input] order: &str) -> u64 {
        order.len() as u64
    }
    #[sink]
    async fn webhook(#[input] order: &str, #[current] total: &u64, #[state] log: &Log, me: &ComponentTag) {
        log.push(format!("{order} {total} {}", me.uid()));
    }
    let (queue, log) = (open_version_1(store).await, Log::default());
    let mut expected = Vec::new();
    for (id, arguments) in [(9, "order-1 7"), (10, "order-22 8")] {
        let stored: serde_json::Value = queue.record(id).await.unwrap().data().unwrap();
        expected.push(format!("{arguments} {}", stored["uid"].as_str().unwrap()));
    }
    let orders = Pipeline::<String>::builder("orders").state(log.clone()).step(total).sink(webhook.durable(&queue));
    let _orders = orders.build().unwrap();
    let mut calls = log.reaches(2).await;
    calls.sort();
    assert_eq!(calls, expected);
}

/// The scripts of version 1 refuse to write if the field `version` is anything but 1.
#[tokio::test]
#[ignore = "needs redis-server"]
async fn opening_a_namespace_of_version_1_locks_its_programs_out() {
    let (busy, idle) = (Store::redis(), Store::redis());
    let version = |store: &Store| store.redis.as_ref().unwrap().ask("HGET {pipeline}:jobs:meta version");
    let _busy = open_version_1(&busy).await;
    assert_eq!(version(&busy), "2");

    // Nothing is due in this namespace, so no sweep has anything to write.
    idle.redis.as_ref().unwrap().ask("HSET {pipeline}:jobs:meta version 1");
    let queue = idle.open().await;
    assert_eq!(version(&idle), "2");
    assert_eq!(queue.job("work", &0).save().await.unwrap().id(), 1);
}

/// Recounts the store, and returns how many of the fixture's ten jobs it has. The first sweep frees the active job and
/// fires the overdue schedule, and neither may happen in the middle of a recount.
async fn count_jobs(queue: &Queue) -> usize {
    queue.unschedule("digest").await.unwrap();
    when(&queue.find(4).await.unwrap(), State::Inactive).await;
    recount(queue).await.iter().filter(|job| job.id <= 10).count()
}

/// Returns a SQLite store of version 1 that has not been opened yet.
fn file_of_version_1() -> Store {
    let store = Store::sqlite();
    fs::copy(fixture("store.sqlite"), &store.address).unwrap();
    store
}

#[tokio::test]
async fn a_program_of_version_1_that_has_the_file_open_is_told_to_upgrade() {
    let store = file_of_version_1();
    let old_program = Connection::open(&store.address).unwrap();
    let claim = "UPDATE jobs SET state = 2 WHERE id = 7";
    old_program.execute_batch(&format!("BEGIN; {claim}; ROLLBACK")).unwrap();

    let queue = store.open().await;
    for write in [
        claim,
        "INSERT INTO jobs (type, state, priority, due_at, created_at, promote_at, updated_at) VALUES ('a',0,0,0,0,0,0)",
        "DELETE FROM jobs WHERE id = 1",
        "INSERT INTO events VALUES (9999, 0, '[]')",
        "INSERT INTO paused VALUES ('mail')",
        "DELETE FROM paused",
        "INSERT INTO schedules VALUES ('new', 0, '{}')",
        "UPDATE schedules SET next_at = 1",
        "DELETE FROM schedules",
    ] {
        let error = old_program.execute_batch(write).expect_err(write);
        assert_has(error, &["the store now has format 2; upgrade this program"]);
    }
    assert_eq!(count_jobs(&queue).await, 10);
}

#[tokio::test]
async fn a_migration_that_stops_half_way_leaves_version_1_and_is_repeated() {
    let store = file_of_version_1();
    let file = Connection::open(&store.address).unwrap();
    let count_objects =
        || file.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, u32>(0)).unwrap();
    // The migration makes several other tables before it comes to this one.
    file.execute_batch("CREATE TABLE workers (obstacle)").unwrap();
    let before = count_objects();
    assert_has(Queue::open(&store.address).await.unwrap_err(), &["workers"]);
    assert_eq!((count_objects(), file.pragma_query_value(None, "user_version", |row| row.get(0))), (before, Ok(1)));

    file.execute_batch("DROP TABLE workers").unwrap();
    assert_eq!(count_jobs(&store.open().await).await, 10);
}

#[tokio::test]
async fn a_process_that_is_killed_as_it_migrates_loses_nothing() {
    for lifetime in 0..20 {
        let store = file_of_version_1();
        let process = rig(&store, "hang");
        // The write-ahead log appears when the process opens the file, just before it migrates.
        while !Path::new(&format!("{}-wal", store.address)).exists() {
            std::thread::yield_now();
        }
        std::thread::sleep(ms(lifetime) / 4);
        drop(process);
        let queue = store.open().await;
        assert_eq!(queue.records(&Vec::from_iter(1..=10)).await.unwrap().len(), 10);
        assert_eq!(queue.counts_of("report").await.unwrap().inactive, 2);
    }
}

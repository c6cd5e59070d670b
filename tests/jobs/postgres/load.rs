//! What the queue asks of the server, counted in notifications and in rows.

use std::future::poll_fn;
use std::process::Command;

use pipeline::jobs::ManualClock;
use tokio_postgres::AsyncMessage;

use super::*;

with_postgres! {
    many_commits_send_few_notifications,
    a_commit_wakes_a_worker_that_does_not_poll,
    counts_do_not_scan,
    an_old_snapshot_does_not_make_work_read_more,
}

/// Listens on the store's channel, and logs the payload of each notification.
async fn listen(postgres: &Postgres) -> (Client, Log) {
    let (client, mut connection) = tokio_postgres::connect(&postgres.url(), NoTls).await.unwrap();
    let payloads = Log::default();
    let log = payloads.clone();
    tokio::spawn(async move {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message {
                log.push(notification.payload());
            }
        }
    });
    client.batch_execute("LISTEN pipeline").await.unwrap();
    (client, payloads)
}

async fn many_commits_send_few_notifications() {
    let store = Store::postgres();
    let postgres = store.postgres.as_ref().unwrap();
    // This queue only saves, and never asks to be woken.
    let queue = Queue::open(&store.address).without_wake_ups().await.unwrap();
    let (listener, payloads) = listen(postgres).await;
    let mut client = connect(&postgres.url()).await;
    let mut count_notifications = async |commits| {
        let before = payloads.lines().len();
        for number in 0..commits {
            queue.job("work", &number).save_in(&mut client).await.unwrap();
            queue.job("work", &number).save().await.unwrap();
        }
        listener.batch_execute("NOTIFY pipeline, 'end'").await.unwrap();
        until(async || payloads.lines()[before..].contains(&"end".to_owned())).await;
        payloads.lines().len() - before - 1
    };

    assert_eq!(count_notifications(50).await, 0, "nobody waits");

    // A process that has asked to be woken gets one notification, and no other until it asks again.
    queue.pause("work").await.unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rig"));
    let worker = Process::start(command.args(["hang", &format!("{}?application_name=worker", store.address)]));
    let sessions_of_worker = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker'";
    let is_waiting = "SELECT last_value FROM pipeline.is_awaited";
    until(async || postgres.sql(is_waiting) == "1").await;
    drop(worker);
    until(async || postgres.sql(sessions_of_worker) == "0").await;
    assert_eq!(count_notifications(200).await, 1);
}

async fn a_commit_wakes_a_worker_that_does_not_poll() {
    let (postgres, clock) = (Postgres::start(), ManualClock::new());
    let queue = Queue::open(postgres.url()).clock(&clock).await.unwrap();
    let (_worker, log) = echo(&queue, 1).await;
    clock.caught_up().await;
    for count in 1..=3 {
        postgres.sql("SELECT pipeline.enqueue('work', '0')");
        log.reaches(count).await;
    }
}

/// Returns how many rows and index entries of the store have been read so far, dead ones in an index included.
fn rows_read(postgres: &Postgres) -> u64 {
    // A session reports its statistics when it ends.
    postgres.sql("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = 'pipeline'");
    let total = postgres.sql(
        "SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
             + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)",
    );
    total.parse().unwrap()
}

async fn counts_do_not_scan() {
    let (postgres, clock) = (Postgres::start_with(&["autovacuum = off"], &[]), ManualClock::new());
    let queue = Queue::open(postgres.url()).clock(&clock).without_wake_ups().await.unwrap();
    save(&queue, 10_000).await;
    postgres.sql("SELECT count(pipeline.enqueue('other', '0')) FROM generate_series(1, 5000)");
    assert_eq!(queue.counts().await.unwrap().inactive, 15_000);
    clock.caught_up().await;

    let before = rows_read(&postgres);
    assert_eq!(queue.counts().await.unwrap().inactive, 15_000);
    assert_eq!(queue.counts_of("other").await.unwrap().inactive, 5000);
    assert_eq!(queue.types().await.unwrap().len(), 2);
    let read = rows_read(&postgres) - before;
    assert!((1..500).contains(&read), "counting 15,000 jobs read {read} rows");
}

async fn an_old_snapshot_does_not_make_work_read_more() {
    let postgres = Postgres::start_with(&["autovacuum = off"], &[]);
    let queue = Queue::open(postgres.url()).await.unwrap();
    let old = connect(&postgres.url()).await;
    old.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()").await.unwrap();

    let rows_to_work_off = async |count: u32| {
        let before = rows_read(&postgres);
        let enqueue = "pipeline.enqueue('work', '0', jsonb_build_object('remove_on_complete', number % 2 = 0))";
        postgres.sql(&format!("SELECT count({enqueue}) FROM generate_series(1, {count}) number"));
        let (worker, log) = echo(&queue, 20).await;
        log.reaches(count as usize).await;
        worker.close().await.unwrap();
        rows_read(&postgres) - before
    };
    let first = rows_to_work_off(1000).await;
    rows_to_work_off(20_000).await;
    let last = rows_to_work_off(1000).await;
    assert!(first >= 1000 && last <= 3 * first, "1,000 jobs read {first} rows at first, and {last} in the end");
}

//! Connections that break, servers that refuse for a while, and processes that stall inside a transaction.

use pipeline::jobs::{ManualClock, Priority, State};
use tests::servers::Relay;

use super::*;

with_postgres! {
    a_write_whose_reply_is_lost_has_no_second_effect,
    terminated_connections_lose_nothing,
    a_standby_is_waited_for_until_it_is_promoted,
    a_server_without_a_free_connection_is_unavailable,
    a_worker_that_is_suspended_with_the_lock_loses_it,
    rival_queues_work_on_a_server_that_is_serializable_by_default,
}

async fn a_write_whose_reply_is_lost_has_no_second_effect() {
    let (postgres, clock) = (Postgres::start(), ManualClock::new());
    let relay = Relay::to(&postgres).await;
    // The clock stands still, so no background write can take the place of the one that is meant.
    let queue = Queue::open(&relay.url).clock(&clock).without_wake_ups().await.unwrap();
    clock.caught_up().await;
    for (marker, count, total) in [("save_jobs", 1, 1), ("add_definitions", 100, 101)] {
        relay.lose_reply_to(marker);
        let saved = save(&queue, count).await;
        assert!(relay.has_cut());
        assert_eq!((saved.last().unwrap().id(), ids(&queue).await.len()), (total, total as usize));
    }

    for (job_type, marker) in [("claim", "put_receipt"), ("settle", "put_outcomes")] {
        let job = queue.job(job_type, &0).attempts(2).save().await.unwrap();
        job.record().await.unwrap();
        relay.lose_reply_to(marker);
        let attempts = Log::default();
        let log = attempts.clone();
        let handler = move |_: u32, job: Job| {
            log.push(job.attempt());
            async { Err::<(), _>("no".into()) }
        };
        let worker = queue.process_fn(job_type, 1, handler).await.unwrap();
        until(async || {
            clock.advance(ms(100)).await;
            job.record().await.unwrap().state == State::Failed
        })
        .await;
        worker.close().await.unwrap();
        assert!(relay.has_cut());
        assert_eq!((attempts.lines().join(" "), queue.log(job.id()).await.unwrap().len()), ("1 2".into(), 2));
    }
}

async fn terminated_connections_lose_nothing() {
    let (postgres, queue) = start().await;
    let (_worker, log) = echo(&queue, 8).await;
    let client = connect(&postgres.url()).await;
    let terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pipeline'";
    for count in [1, 49].repeat(10) {
        let (_, terminated) = tokio::join!(save(&queue, count), client.batch_execute(terminate));
        terminated.unwrap();
    }
    drained(&queue).await;
    assert_eq!((log.lines().len(), ids(&queue).await.len()), (500, 500));
}

async fn a_standby_is_waited_for_until_it_is_promoted() {
    let (postgres, patient) = start().await;
    let hasty = Queue::open(postgres.url()).patience(ms(200)).await.unwrap();
    postgres.restart_as_standby();
    let error = hasty.job("work", &0).save().await.unwrap_err();
    assert!(matches!(error, JobError::Store(StoreError::Unavailable { .. })), "{error}");
    assert_has(error, &["read-only"]);
    let (saved, ()) = tokio::join!(patient.job("work", &1).save(), async {
        pause(100).await;
        postgres.sql("SELECT pg_promote()");
    });
    assert_eq!(ids(&patient).await, [saved.unwrap().id()]);
}

async fn a_server_without_a_free_connection_is_unavailable() {
    let postgres = Postgres::start();
    postgres.sql("CREATE ROLE app LOGIN CONNECTION LIMIT 0");
    let error = failure(&format!("{}?user=app", postgres.url())).await;
    assert!(matches!(&error, StoreError::Unavailable { reason, .. } if reason.contains("53300")), "{error}");
}

async fn a_worker_that_is_suspended_with_the_lock_loses_it() {
    let store = Store::postgres();
    let (postgres, queue) = (store.postgres.as_ref().unwrap(), store.open().await);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_rig"));
    let suspect = Process::start(command.args(["work", &format!("{}?application_name=suspect", store.address)]));
    let holds_lock = "SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE application_name = 'suspect' AND locktype = 'advisory' AND granted AND state = 'idle in transaction'";

    // A process holds the lock across requests only after a conflict, so it gets a rival.
    let rival = echo(&queue, 4).await.0;
    let mut client = connect(&postgres.url()).await;
    loop {
        if queue.counts().await.unwrap().inactive < 100 {
            queue.save_all((0..500).map(|_| queue.job("work", &8))).await.unwrap();
        }
        pause(20).await;
        suspect.signal("STOP");
        pause(50).await;
        if !client.query(holds_lock, &[]).await.unwrap().is_empty() {
            break;
        }
        suspect.signal("CONT");
    }

    let job = queue.job("work", &1).priority(Priority::Critical).save_in(&mut client).await.unwrap();
    assert!(!client.query(holds_lock, &[]).await.unwrap().is_empty(), "a save does not wait for the lock");
    assert_eq!(job.result().await, Ok(1));
    assert_has(postgres.log(), &["idle-in-transaction timeout"]);

    rival.close().await.unwrap();
    suspect.signal("CONT");
    assert_eq!(queue.job("other", &1).save().await.unwrap().result::<String>().await.unwrap(), "work");
    drained(&queue).await;
    assert!(recount(&queue).await.iter().all(|job| job.state == State::Complete));
}

async fn rival_queues_work_on_a_server_that_is_serializable_by_default() {
    let postgres = Postgres::start_with(&["default_transaction_isolation = serializable"], &[]);
    let (first, second) = tokio::try_join!(Queue::open(postgres.url()), Queue::open(postgres.url())).unwrap();
    let workers = [echo(&first, 4).await, echo(&second, 4).await];
    for number in 0..100 {
        let job = |queue| Queue::job(queue, "work", &number).idempotency_key(number.to_string()).save();
        let (one, other) = tokio::try_join!(job(&first), job(&second)).unwrap();
        assert_eq!(one.id(), other.id());
    }
    drained(&first).await;
    assert_eq!((ids(&first).await.len(), workers[0].1.lines().len() + workers[1].1.lines().len()), (100, 100));
}

//! What only Redis can get wrong, and the ways to reach it.

mod access;
mod cluster;
mod slow;
mod tls;

use pipeline::jobs::{JobError, Queue, StoreError};
use tests::servers::{Redis, Relay};

use crate::support::*;

const DURABLE: &str = "appendonly yes";

/// Opens a store that cannot be used now, without waiting for that to change.
async fn failure(url: &str) -> StoreError {
    match Queue::open(url).patience(ms(0)).await {
        Err(JobError::Store(error)) => error,
        other => panic!("the store was not refused: {:?}", other.err()),
    }
}

/// Returns the message of a refusal that no waiting would end.
async fn refusal(url: &str) -> String {
    let error = failure(url).await;
    assert!(!matches!(error, StoreError::Unavailable { .. }), "{error}");
    error.to_string()
}

async fn works(queue: &Queue) {
    let _worker = echo(queue, 1).await;
    within_time(async { assert_eq!(queue.job("work", &7).save().await.unwrap().result().await, Ok(7)) }).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_could_lose_jobs_is_refused() {
    let redis = Redis::start(&[]);
    let message = refusal(&redis.url()).await;
    assert!(message.contains("appendonly yes") && message.contains("?durability=none"), "{message}");
    let url = redis.url() + "?durability=none";
    redis.ask("CONFIG SET maxmemory-policy volatile-lru");
    works(&Queue::open(&url).await.unwrap()).await;
    assert!(redis.ask("INFO keyspace").contains("expires=0"));
    redis.ask("CONFIG SET maxmemory-policy allkeys-lru");
    assert!(refusal(&url).await.contains("`allkeys-lru`, which evicts keys; set it to `noeviction`"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn namespaces_keep_apart_and_foreign_keys_and_newer_formats_are_refused() {
    let redis = Redis::start(&[DURABLE]);
    let url = |namespace| format!("{}/2?namespace={namespace}", redis.url());
    save(&Queue::open(url("a")).await.unwrap(), 3).await;
    assert!(recount(&Queue::open(url("b")).await.unwrap()).await.is_empty());
    redis.ask("-n 2 SET {b}:jobs:due theirs");
    assert!(refusal(&url("b")).await.contains("other keys are in the namespace `b`"));
    let queue = Queue::open(url("a")).await.unwrap();
    save(&queue, 1).await;
    redis.ask("-n 2 HSET {a}:jobs:meta version 99");
    assert!(matches!(failure(&url("a")).await, StoreError::Newer { found: 99, supported: 2, .. }));
    // A queue that was open already stops too, whichever script it runs.
    let errors =
        [queue.job("work", &0).save().await.err(), queue.pause("work").await.err(), queue.counts().await.err()];
    for error in errors {
        assert!(matches!(error, Some(JobError::Store(StoreError::Newer { found: 99, .. }))), "{error:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn flushed_scripts_and_cut_connections_lose_nothing() {
    let store = Store::redis();
    let (queue, redis) = (store.open().await, store.redis.as_ref().unwrap());
    let (_worker, log) = echo(&queue, 8).await;
    for command in ["SCRIPT FLUSH", "CLIENT KILL TYPE normal"].repeat(10) {
        save(&queue, 50).await;
        redis.ask(command);
    }
    within_time(drained(&queue)).await;
    assert_eq!((log.lines().len(), recount(&queue).await.len()), (1000, 1000));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_write_whose_reply_is_lost_has_no_second_effect() {
    let redis = Redis::start(&[DURABLE]);
    let relay = Relay::to(&redis).await;
    let queue = Queue::open(&relay.url).await.unwrap();
    works(&queue).await;
    pause(100).await;
    let log = Log::default();
    for (id, operation) in (2..).zip(["save", "claim", "settle"]) {
        if operation == "save" {
            relay.lose_reply_to(operation);
        }
        let job = queue.job(operation, &0).attempts(2).save().await.unwrap();
        if operation != "save" {
            relay.lose_reply_to(if operation == "claim" { "lease" } else { "guard" });
        }
        let seen = log.clone();
        let handler = move |_: u32, job: pipeline::jobs::Job| {
            seen.push(job.id());
            async { Err::<(), _>("no".into()) }
        };
        let worker = queue.process_fn(operation, 1, handler).lease(ms(3_600_000)).await.unwrap();
        within_time(async { drop(job.result::<()>().await) }).await;
        worker.close().await.unwrap();
        assert!(relay.has_cut());
        assert_eq!((job.id(), queue.log(id).await.unwrap().len()), (id, 2));
    }
    assert_eq!((log.lines().join(" "), recount(&queue).await.len()), ("2 2 3 3 4 4".into(), 4));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_server_refuses_new_jobs_and_can_be_worked_off() {
    let redis = Redis::start(&[DURABLE, "maxmemory 4mb"]);
    let queue = Queue::open(redis.url()).keep_complete(ms(0)).await.unwrap();
    let (data, mut saved) = ("x".repeat(20_000), 0);
    let error = loop {
        match queue.job("work", &data).save().await {
            Ok(_) => saved += 1,
            Err(error) => break error,
        }
    };
    assert!(matches!(error, JobError::Store(StoreError::Full { .. })), "{error}");
    redis.ask("CONFIG SET maxmemory 3mb");
    assert_eq!(recount(&queue).await.len(), saved);
    let (_worker, log) = echo(&queue, 4).await;
    within_time(drained(&queue)).await;
    assert_eq!(log.lines().len(), saved);
    save(&queue, 1).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_busy_server_is_waited_for_on_any_database() {
    let redis = Redis::start(&[DURABLE, "lua-time-limit 10"]);
    let url = redis.url() + "/3";
    let queue = Queue::open(&url).await.unwrap();
    let endless = ["-p", &redis.port.to_string(), "EVAL", "while true do end", "0"];
    let _script = Process::start(std::process::Command::new("redis-cli").args(endless));
    within_time(until(async || redis.ask("PING").starts_with("BUSY"))).await;
    assert!(matches!(failure(&url).await, StoreError::Unavailable { .. }));

    let relief = async {
        pause(300).await;
        redis.ask("SCRIPT KILL");
    };
    tokio::join!(works(&queue), relief);
    assert!(redis.ask("INFO keyspace").contains("db3:"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn opening_waits_for_a_server_that_starts_late() {
    let redis = Redis::start(&[DURABLE]);
    redis.kill();
    assert!(matches!(failure(&redis.url()).await, StoreError::Unavailable { .. }));
    let late_start = async {
        pause(500).await;
        redis.revive();
    };
    let (queue, ()) = tokio::join!(Queue::open(redis.url()).into_future(), late_start);
    works(&queue.unwrap()).await;
}

/// Saves jobs before, during and after `upheaval`, and checks that each is worked off once.
async fn survives(url: &str, upheaval: impl AsyncFnOnce()) {
    within_time(async {
        let queue = Queue::open(url).await.unwrap();
        save(&queue, 200).await;
        queue.pause("work").await.unwrap();
        let (_worker, log) = echo(&queue, 8).await;
        upheaval().await;
        save(&queue, 200).await;
        queue.resume("work").await.unwrap();
        drained(&queue).await;
        assert_eq!((log.lines().len(), recount(&queue).await.len()), (400, 400));
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn work_goes_on_after_a_sentinel_failover() {
    let master = Redis::start(&[DURABLE, "repl-diskless-sync-delay 0"]);
    let replica = Redis::start(&[DURABLE, &format!("replicaof 127.0.0.1 {}", master.port)]);
    within_time(until(async || replica.ask("INFO replication").contains("master_link_status:up"))).await;
    let monitor = format!("sentinel monitor shop 127.0.0.1 {} 1", master.port);
    let sentinel =
        Redis::start(&[&monitor, "sentinel down-after-milliseconds shop 1500", "sentinel failover-timeout shop 3000"]);
    within_time(until(async || sentinel.ask("SENTINEL REPLICAS shop").contains("master-link-status\nok"))).await;
    assert!(failure(&replica.url()).await.to_string().contains("it is a replica"));
    assert!(refusal(&(sentinel.url() + "?sentinel=other")).await.contains("no sentinel knows"));

    survives(&(sentinel.url() + "?sentinel=shop"), async || {
        until(async || !replica.ask("ZSCORE {pipeline}:jobs:paused work").is_empty()).await;
        master.kill();
    })
    .await;
    assert_eq!(replica.ask("ZLEXCOUNT {pipeline}:jobs:index ( +"), "400");
}

//! What only Redis can get wrong, and the ways to reach it.

use std::process::Command;

use pipeline::jobs::{JobError, Queue, StoreError};

use crate::support::*;
use tests::servers::{Redis, Relay, free_port};

const DURABLE: &str = "appendonly yes";

async fn refusal(url: &str) -> String {
    Queue::open(url).await.unwrap_err().to_string()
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
    redis.ask("-n 2 HSET {a}:jobs:meta version 2");
    assert!(refusal(&url("a")).await.contains("has format 2"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn passwords_work_and_are_never_shown() {
    let redis = Redis::start(&[DURABLE, "requirepass s3cr/t"]);
    let url = |password: &str, port: u16| format!("redis://:{password}@127.0.0.1:{port}");
    let open = Queue::open(url("s3cr%2Ft", redis.port));
    assert!(!format!("{open:?}").contains("s3cr"));
    works(&open.await.unwrap()).await;
    assert!(refusal(&redis.url()).await.contains("password is wrong or missing"));
    assert!(refusal(&url("s3cr", redis.port)).await.contains("password is wrong or missing"));
    redis.kill();
    for url in [url("s3cr", redis.port), url("s3cr/t", redis.port)] {
        assert!(!refusal(&url).await.contains("s3cr"));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tls_checks_the_servers_certificate() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let [key, certificate] = ["key.pem", "certificate.pem"].map(|name| folder.path().join(name).display().to_string());
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let made = Command::new("openssl").args(request.split(' ')).args(["-keyout", &key, "-out", &certificate]).output();
    assert!(made.unwrap().status.success());
    let tls = format!("tls-port {port}\ntls-key-file {key}\ntls-cert-file {certificate}\ntls-auth-clients no");
    let _redis = Redis::start(&[DURABLE, &tls]);
    works(&Queue::open(format!("rediss://127.0.0.1:{port}?ca={certificate}")).await.unwrap()).await;
    assert!(refusal(&format!("rediss://127.0.0.1:{port}")).await.contains("certificate"));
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
async fn a_cluster_of_three_is_found_from_any_node_and_followed_when_the_slot_moves() {
    let nodes = Redis::cluster();
    let holder = || nodes.iter().position(|node| node.ask("DBSIZE") != "0").unwrap();

    survives(&nodes[0].url(), async || {
        let (from, slot) = (&nodes[holder()], nodes[0].ask("CLUSTER KEYSLOT pipeline"));
        let to = &nodes[(holder() + 1) % 3];
        let (from_id, to_id) = (from.ask("CLUSTER MYID"), to.ask("CLUSTER MYID"));
        to.ask(&format!("CLUSTER SETSLOT {slot} IMPORTING {from_id}"));
        from.ask(&format!("CLUSTER SETSLOT {slot} MIGRATING {to_id}"));
        for key in from.ask(&format!("CLUSTER GETKEYSINSLOT {slot} 100")).lines() {
            assert_eq!(from.ask(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", to.port)), "OK");
            pause(100).await;
        }
        for node in [to, from].into_iter().chain(&nodes) {
            node.ask(&format!("CLUSTER SETSLOT {slot} NODE {to_id}"));
        }
        assert_eq!(from.ask("DBSIZE"), "0");
    })
    .await;
    for node in &nodes {
        assert_eq!(Queue::open(node.url()).await.unwrap().counts().await.unwrap().complete, 400);
    }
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
    assert!(refusal(&replica.url()).await.contains("it is a replica"));
    assert!(refusal(&(sentinel.url() + "?sentinel=other")).await.contains("no sentinel knows"));

    survives(&(sentinel.url() + "?sentinel=shop"), async || {
        until(async || replica.ask("ZCARD {pipeline}:jobs:paused") == "1").await;
        master.kill();
    })
    .await;
    assert_eq!(replica.ask("ZCARD {pipeline}:jobs:index"), "400");
}

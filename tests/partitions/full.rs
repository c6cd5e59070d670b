//! A workflow waits for a Redis that is out of memory or cannot write to its disk, and loses nothing meanwhile.

use std::time::Duration;

use pipeline::stream::Workflow;
use pipeline::stream::plugin::{from_iter, to_redis};

use crate::support::*;

const LEASE: Duration = Duration::from_secs(2);
const PREFIX: &str = "{pipeline}:streams:totals";

#[derive(Clone, Copy)]
enum Shortage {
    Memory,
    Disk,
}

impl Shortage {
    fn code(self) -> &'static str {
        match self {
            Self::Memory => "OOM",
            Self::Disk => "MISCONF",
        }
    }

    async fn begin(self, redis: &Redis) {
        match self {
            Self::Memory => assert_eq!(redis.ask("CONFIG SET maxmemory 1"), "OK"),
            Self::Disk => {
                // A snapshot cannot take the place of a folder.
                let answer = redis.ask("CONFIG GET dir");
                std::fs::create_dir(format!("{}/dump.rdb", answer.lines().last().unwrap())).unwrap();
                let mut connection = redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
                redis::cmd("CONFIG").arg(("SET", "save", "3600 1")).exec(&mut connection).unwrap();
                redis.ask("BGSAVE SCHEDULE");
            }
        }
        until(|| redis.ask("SET room 1").contains(self.code())).await;
    }

    fn end(self, redis: &Redis) {
        let setting = match self {
            Self::Memory => "maxmemory 0",
            Self::Disk => "stop-writes-on-bgsave-error no",
        };
        assert_eq!(redis.ask(&format!("CONFIG SET {setting}")), "OK");
    }
}

/// Starts a workflow whose streams are on another server than its state, so that it can be fed while that is full.
fn start(state: &Servers, streams: &Servers) -> Running {
    Running::start(totals(&streams.url(), 2).checkpoints(state.url()).lease(LEASE))
}

async fn warns_of_a_full_store(running: &Running) {
    until(|| {
        let summary = running.monitor.summary();
        assert_eq!(summary.error, None);
        summary.warnings.concat().contains("is full")
    })
    .await;
}

async fn a_full_state_is_waited_for(shortage: Shortage) {
    let (state, streams, all) = (Servers::one(), Servers::one(), sales(0..1000));
    let running = start(&state, &streams);
    streams.sell("sales", 2, &all[..500]);
    until(|| running.read() == 500).await;
    let tokens = state.0[0].ask(&format!("HGETALL {PREFIX}:tokens"));

    shortage.begin(&state.0[0]).await;
    streams.sell("sales", 2, &[&all[500..], &last_sales()].concat());
    warns_of_a_full_store(&running).await;
    tokio::time::sleep(LEASE).await;
    shortage.end(&state.0[0]);

    streams.assert_totals("totals:0", &expected(&all)).await;
    assert_eq!(state.0[0].ask(&format!("HGETALL {PREFIX}:tokens")), tokens);
    running.stop().await;
}

async fn a_start_and_a_stop_work(shortage: Shortage) {
    let (servers, all) = (Servers::one(), sales(0..1000));
    servers.sell("sales", 2, &[&all[..], &last_sales()].concat());
    shortage.begin(&servers.0[0]).await;
    let stopped = start(&servers, &servers);
    warns_of_a_full_store(&stopped).await;
    stopped.stop().await;

    let running = start(&servers, &servers);
    warns_of_a_full_store(&running).await;
    shortage.end(&servers.0[0]);
    servers.assert_totals("totals:0", &expected(&all)).await;
    running.stop().await;
}

/// Without numbers, the run has only its last note to write.
async fn an_output_waits(shortage: Shortage, numbers: usize) {
    let (servers, flow) = (Servers::one(), Workflow::new("write"));
    shortage.begin(&servers.0[0]).await;
    flow.input("in", from_iter(0..numbers)).output("out", to_redis(servers.url(), "numbers"));
    let running = Running::start(flow);
    warns_of_a_full_store(&running).await;
    shortage.end(&servers.0[0]);
    until(|| servers.0[0].ask("HVALS {numbers:0}:writers").ends_with("drained")).await;
    assert_eq!(servers.entries("numbers:0").len(), numbers);
    running.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn a_full_state_costs_no_lease_and_no_data() {
    tokio::join!(a_full_state_is_waited_for(Shortage::Memory), a_full_state_is_waited_for(Shortage::Disk));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn a_workflow_starts_and_stops_while_redis_is_full() {
    tokio::join!(a_start_and_a_stop_work(Shortage::Memory), a_start_and_a_stop_work(Shortage::Disk));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn entries_and_the_last_note_wait_for_room() {
    for shortage in [Shortage::Memory, Shortage::Disk] {
        tokio::join!(an_output_waits(shortage, 100), an_output_waits(shortage, 0));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server"]
async fn pieces_that_a_crash_has_left_are_deleted_to_make_room() {
    let (servers, all) = (Servers::one(), sales(0..1000));
    servers.sell("sales", 2, &[&all[..], &last_sales()].concat());
    servers.ask::<()>(redis::pipe().cmd("HSET").arg((format!("{PREFIX}:state:0"), "1:left", "x".repeat(30_000_000))));
    servers.0[0].ask("CONFIG SET maxmemory 20mb");
    assert_has(servers.0[0].ask("SET room 1"), &["OOM"]);
    let running = start(&servers, &servers);
    servers.assert_totals("totals:0", &expected(&all)).await;
    running.stop().await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_jobs_output_waits_for_room() {
    let servers = Servers::one();
    let queue = pipeline::jobs::Queue::open(servers.url()).await.unwrap();
    Shortage::Memory.begin(&servers.0[0]).await;
    let flow = Workflow::new("enqueue");
    flow.input("in", from_iter(0..2500_u32)).output("out", queue.output("numbers"));
    let mut run = tokio::spawn(flow.run());
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut run).await.is_err());
    Shortage::Memory.end(&servers.0[0]);
    assert_eq!(run.await.unwrap().unwrap()["out"].written, 2500);
    assert_eq!(queue.counts().await.unwrap().inactive, 2500);
}

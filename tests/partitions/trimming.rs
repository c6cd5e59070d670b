//! An output that trims what its readers have checkpointed.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use pipeline::stream::plugin::{discard, from_channel, from_iter, from_redis, to_redis};
use pipeline::stream::{Registry, Workflow};
use tokio::sync::mpsc;

use crate::support::*;

/// Starts a workflow that writes what it is sent to the stream `numbers`, and trims that for these readers.
fn writer(servers: &Servers, partitions: u32, readers: &[&str]) -> (mpsc::Sender<u32>, Running) {
    let (sender, receiver) = mpsc::channel(100_000);
    let flow = Workflow::new("writer");
    let output = to_redis(servers.url(), "numbers").partitions(partitions).trim_for(readers.to_vec());
    flow.input("in", from_channel(receiver)).output("out", output);
    (sender, Running::start(flow))
}

/// Starts a reader of that stream, with its state in the folder if there is one.
fn reader(servers: &Servers, partitions: u32, name: &str, folder: Option<&Path>) -> Running {
    let url = servers.url();
    let flow = Workflow::partitioned(name, move |flow| {
        flow.input("in", from_redis::<u32>(&url, "numbers").partitions(partitions)).output("out", discard());
    });
    Running::start(if let Some(folder) = folder { flow.checkpoints(folder.join(name)) } else { flow })
}

fn send(sender: &mpsc::Sender<u32>, count: u32) {
    for number in 0..count {
        sender.try_send(number).unwrap();
    }
}

fn length(servers: &Servers, partitions: u32) -> u32 {
    let length = |partition| servers.ask::<(u32,)>(redis::pipe().cmd("XLEN").arg(format!("numbers:{partition}"))).0;
    (0..partitions).map(length).sum()
}

fn positions(servers: &Servers) -> BTreeMap<String, String> {
    servers.ask::<(_,)>(redis::pipe().hgetall("{numbers:0}:readers")).0
}

/// Gives a writer the time to trim twice.
async fn let_it_trim() {
    tokio::time::sleep(Duration::from_millis(2200)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_partition_is_trimmed_up_to_its_slowest_reader_on_a_cluster() {
    let (servers, folder) = (Servers(Redis::cluster().into()), tempfile::tempdir().unwrap());
    let start = |name| reader(&servers, 3, name, Some(folder.path()));
    let (sender, writing) = writer(&servers, 3, &["billing", "audit"]);
    let billing = start("billing");
    send(&sender, 36_000);
    until(|| billing.read() == 36_000).await;
    let_it_trim().await;
    assert_eq!(length(&servers, 3), 36_000, "a reader has not started");
    assert_has(writing.monitor.summary().warnings.concat(), &["numbers:2 is not trimmed until `audit` reads it"]);

    let audit = start("audit");
    until(|| length(&servers, 3) == 3).await;
    assert_eq!(audit.stop().await["in"].read, 36_000);
    send(&sender, 300);
    until(|| billing.read() == 36_300).await;
    let_it_trim().await;
    assert_eq!(length(&servers, 3), 303, "a reader is stopped");

    let audit = start("audit");
    until(|| length(&servers, 3) == 3).await;
    assert_eq!(audit.stop().await["in"].read, 36_300);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_that_keeps_crashing_loses_nothing() {
    let servers = Servers::one();
    let (sender, _writing) = writer(&servers, 1, &["billing"]);
    let folder = tempfile::tempdir().unwrap();
    for round in 1..=6 {
        let running = reader(&servers, 1, "billing", Some(folder.path()));
        for part in 0..2 {
            send(&sender, 50);
            until(|| running.read() == 100 * round - 50 + 50 * part).await;
            tokio::time::sleep(Duration::from_millis(if part == 0 { 200 * round } else { 0 })).await;
        }
        drop(running);
        tokio::time::sleep(Duration::from_millis(600)).await;
    }
    let running = reader(&servers, 1, "billing", Some(folder.path()));
    until(|| length(&servers, 1) == 1).await;
    assert_eq!(running.stop().await["out"].written, 600);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_unnamed_reader_holds_its_entries_until_it_is_released() {
    let (servers, folder) = (Servers::one(), tempfile::tempdir().unwrap());
    let start = |name| reader(&servers, 1, name, Some(folder.path()));
    let (sender, _writing) = writer(&servers, 1, &["billing"]);
    let (billing, retired) = (start("billing"), start("retired"));
    until(|| positions(&servers).len() == 2).await;
    send(&sender, 10);
    until(|| retired.read() == 10).await;
    retired.stop().await;
    send(&sender, 10);
    until(|| billing.read() == 20 && length(&servers, 1) == 11).await;
    let_it_trim().await;
    assert_eq!(length(&servers, 1), 11);

    servers.0[0].ask("HDEL {numbers:0}:readers retired/in");
    until(|| length(&servers, 1) == 1).await;
    assert_has(start("retired").failure().await, &["9 entries of numbers:0 were removed", "skip-missing"]);
    let newcomer = start("newcomer");
    until(|| newcomer.read() == 1).await;
    assert_has(newcomer.stop().await.warnings.concat(), &["numbers:0 is read without its first 19 entries"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reader_without_a_state_counts_only_while_it_runs() {
    let (servers, folder) = (Servers::one(), tempfile::tempdir().unwrap());
    let (sender, _writing) = writer(&servers, 1, &["billing"]);
    let stateless = reader(&servers, 1, "billing", None);
    send(&sender, 10);
    until(|| stateless.read() == 10).await;
    let_it_trim().await;
    assert_eq!((length(&servers, 1), positions(&servers).len()), (10, 1), "a restart would need all entries");
    stateless.stop().await;
    assert!(positions(&servers).is_empty());

    // One reader without a state is still running at the start of the stream, and the time of another has ended.
    let values = [("slow/in/1", format!("0-0 {}", u64::MAX / 2048)), ("killed/in/2", "0-0 1".into())];
    servers.ask::<()>(redis::pipe().hset_multiple("{numbers:0}:readers", &values));
    let _billing = reader(&servers, 1, "billing", Some(folder.path()));
    let_it_trim().await;
    assert_eq!(length(&servers, 1), 10);
    servers.0[0].ask("HDEL {numbers:0}:readers slow/in/1");
    until(|| length(&servers, 1) == 1).await;
    assert_eq!(Vec::from_iter(positions(&servers).into_keys()), ["billing/in"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_full_redis_is_trimmed_and_a_finite_writer_trims_before_it_ends() {
    let (servers, folder) = (Servers::one(), tempfile::tempdir().unwrap());
    let write = async |count: u32| {
        let flow = Workflow::new("writer");
        flow.input("in", from_iter(0..count)).output("out", to_redis(servers.url(), "numbers").trim_for(["billing"]));
        flow.run().await.unwrap();
    };
    write(100).await;
    servers.0[0].ask("CONFIG SET maxmemory 1");
    let billing = reader(&servers, 1, "billing", Some(folder.path()));
    until(|| billing.read() == 100).await;
    billing.stop().await;
    let (_sender, writing) = writer(&servers, 1, &["billing"]);
    until(|| length(&servers, 1) == 1).await;
    drop(writing);

    servers.0[0].ask("CONFIG SET maxmemory 0");
    write(100).await;
    let billing = reader(&servers, 1, "billing", Some(folder.path()));
    until(|| billing.read() == 200).await;
    billing.stop().await;
    write(5).await;
    assert_eq!(length(&servers, 1), 6);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_user_who_may_not_write_still_reads() {
    let (servers, folder) = (Servers::one(), tempfile::tempdir().unwrap());
    servers.add("numbers:0", [1, 2, 3]);
    servers.0[0].ask("ACL SETUSER default -@write");
    let running = reader(&servers, 1, "billing", Some(folder.path()));
    until(|| running.read() == 3).await;
    assert_eq!((running.stop().await["out"].written, positions(&servers).len()), (3, 0));
}

#[test]
fn a_file_has_to_name_the_readers() {
    for (readers, is_valid) in [(r#""a""#, true), (r#"["a", "b"]"#, true), ("[]", false), ("true", false)] {
        let flow = format!(
            r#"
            workflow = [["in", "out"]]
            [[catalog]]
            name = "in"
            type = "input"
            plugin = "stdin"
            [[catalog]]
            name = "out"
            type = "output"
            plugin = "redis"
            url = "redis://127.0.0.1:1"
            stream = "s"
            trim-for = {readers}"#
        );
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, flow).unwrap();
        let problem = Workflow::load(&file, &Registry::default()).err().map(|mistakes| mistakes.to_string());
        assert_eq!(problem.map(|problem| problem.contains("the name of each workflow")), (!is_valid).then_some(true));
    }
}

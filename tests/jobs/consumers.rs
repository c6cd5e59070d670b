//! A job type has one workflow that reads it, or workers.

use std::process::Command;

use pipeline::jobs::{Queue, State};
use pipeline::stream::{Workflow, plugin};
use tests::assert_has;
use tokio::sync::mpsc;

use crate::support::*;

on_every_store! {
    a_second_reader_is_refused_and_takes_nothing,
    a_worker_stands_by_until_the_reader_has_stopped,
    a_reader_is_refused_until_the_workers_have_stopped,
    a_reader_that_was_paused_and_replaced_reads_no_more,
}

fn reader(name: &str, queue: &Queue) -> (Workflow, mpsc::Receiver<u32>) {
    let (flow, (sender, numbers)) = (Workflow::new(name), mpsc::channel(1000));
    flow.input("jobs", queue.input::<u32>("work")).output("out", plugin::to_channel(sender));
    (flow, numbers)
}

async fn a_second_reader_is_refused_and_takes_nothing(store: &Store) {
    let queue = store.open().await;
    let (first, mut numbers) = reader("first", &queue);
    let first = first.spawn().unwrap();
    save(&queue, 1).await;
    numbers.recv().await.unwrap();

    for name in ["second", "first"] {
        let (second, taken) = reader(name, &store.open().await);
        let (refusal, _) = tokio::join!(second.run(), save(&queue, 100));
        assert_has(refusal.unwrap_err(), &["jobs of type `work` are taken by a run of the workflow `first`"]);
        assert!(taken.is_empty());
    }
    drained(&queue).await;
    first.close().await.unwrap();
    assert_eq!(numbers.len(), 200);
}

async fn a_worker_stands_by_until_the_reader_has_stopped(store: &Store) {
    let queue = store.open().await;
    let (flow, mut numbers) = reader("totals", &queue);
    let running = flow.spawn().unwrap();
    save(&queue, 1).await;
    numbers.recv().await.unwrap();

    let (_worker, log) = echo(&store.open().await, 8).await;
    save(&queue, 100).await;
    drained(&queue).await;
    running.close().await.unwrap();
    assert_eq!((numbers.len(), log.lines().len()), (100, 0));
    assert_eq!(queue.job("work", &7).save().await.unwrap().result().await, Ok(7));
}

async fn a_reader_is_refused_until_the_workers_have_stopped(store: &Store) {
    let queue = store.open().await;
    let (worker, _) = echo(&queue, 1).await;
    when(&save(&queue, 1).await[0], State::Complete).await;
    assert_has(reader("totals", &queue).0.run().await.unwrap_err(), &["are taken by workers"]);

    worker.close().await.unwrap();
    let (flow, mut numbers) = reader("totals", &queue);
    queue.job("work", &7).save().await.unwrap();
    flow.run_until(drained(&queue)).await.unwrap();
    assert_eq!(numbers.recv().await, Some(7));
}

async fn a_reader_that_was_paused_and_replaced_reads_no_more(store: &Store) {
    let (queue, file) = (store.open().await, store.folder.path().join("flow.json"));
    let input = serde_json::json!({"name": "in", "type": "input", "plugin": "jobs", "store": store.address, "job-type": "work"});
    let output = serde_json::json!({"name": "out", "type": "output", "plugin": "stdout"});
    let flow = serde_json::json!({"workflow": [["in", "out"]], "catalog": [input, output]});
    std::fs::write(&file, flow.to_string()).unwrap();
    let mut paused = Process::start(Command::new(env!("CARGO_BIN_EXE_own-cli")).arg("run").arg(&file));
    save(&queue, 1).await;
    drained(&queue).await;
    // It must not be paused while it holds SQLite's lock, which would stop everyone.
    let lock = store.is_sqlite().then(|| store.outage());
    paused.signal("STOP");
    drop(lock);

    let (successor, mut numbers) = reader("successor", &queue);
    // The successor's output is full, so jobs are left for the first run to find.
    let successor = successor.spawn().unwrap();
    save(&queue, 3000).await;
    numbers.recv().await.unwrap();
    paused.signal("CONT");
    until(async || paused.child.try_wait().unwrap().is_some_and(|status| !status.success())).await;
    assert_eq!(paused.lines.lines(), ["0"]);
    for number in 1..3000 {
        assert_eq!(numbers.recv().await, Some(number));
    }
    successor.close().await.unwrap();
}

//! Random pipelines end in the same way whenever they crash. Set `PIPELINE_RUN_SEEDS` to try more of them.

use std::ops::Range;
use std::sync::Arc;

use pipeline::jobs::{Harness, Queue, Restarts};
use serde_json::Value;
use tests::random_runs::{CHILD_TYPE, Reporter, child_pipeline, ending, random_pipeline, save_job};

use crate::support::*;

on_every_store!(a_crash_at_any_write_changes_nothing, killed_processes_change_nothing);

fn seeds(first: u64, default_count: u64) -> Range<u64> {
    first..first + std::env::var("PIPELINE_RUN_SEEDS").map_or(default_count, |count| count.parse().unwrap())
}

/// Runs one job of a random pipeline. Returns how it has ended, and how often it was restarted.
async fn run(store: &Store, seed: u64, restarts: Restarts) -> (Value, usize) {
    let harness = Harness::on(Queue::open(&store.address), restarts).await.unwrap();
    let log = Log::default();
    let lines = log.clone();
    let reporter: Reporter = Arc::new(move |line| lines.push(line));
    harness.process("random", random_pipeline(seed, reporter.clone())).await.unwrap();
    harness.process(CHILD_TYPE, child_pipeline(reporter)).await.unwrap();
    let job = save_job(harness.queue(), "random").await;
    let ending_in_time = tokio::time::timeout(ms(30_000), harness.advance(ms(1000))).await;
    ending_in_time.unwrap_or_else(|_| panic!("seed {seed} hangs with {restarts:?}")).unwrap();
    let result = (ending(&job, &log.lines()).await, harness.restart_count());
    harness.close().await.unwrap();
    result
}

/// Compares two endings, and names the first field in which they differ.
#[track_caller]
fn assert_same(actual: &Value, expected: &Value, context: std::fmt::Arguments<'_>) {
    match (actual.as_object(), expected.as_object()) {
        (Some(fields), Some(expected_fields)) => {
            for name in fields.keys().chain(expected_fields.keys()) {
                assert_same(&actual[name], &expected[name], format_args!("{context}, {name}"));
            }
        }
        _ => assert_eq!(actual, expected, "{context}"),
    }
}

async fn a_crash_at_any_write_changes_nothing(store: &Store) {
    let mut crashes = 0;
    for seed in seeds(0, 6) {
        let (unbroken, _) = run(store, seed, Restarts::Never).await;
        assert!(["complete", "failed"].contains(&unbroken["state"].as_str().unwrap()), "seed {seed}: {unbroken}");
        for crash in [Restarts::BeforeWrite, Restarts::AfterWrite] {
            for write in 1.. {
                let (ending, restarts) = run(store, seed, crash(write)).await;
                assert_same(&ending, &unbroken, format_args!("seed {seed}, {:?}", crash(write)));
                if restarts == 0 {
                    break;
                }
                crashes += 1;
            }
        }
    }
    assert!(crashes > 100, "{crashes}");
}

#[tokio::test]
async fn a_restart_after_every_step_changes_nothing() {
    let store = Store::sqlite();
    for seed in seeds(100, 60) {
        let (unbroken, _) = run(&store, seed, Restarts::Never).await;
        let (restarted, restarts) = run(&store, seed, Restarts::AfterEveryStep).await;
        assert_same(&restarted, &unbroken, format_args!("seed {seed}"));
        assert!(restarts > 0, "seed {seed}");
    }
}

async fn killed_processes_change_nothing(store: &Store) {
    let queue = store.open().await;
    let mut jobs = Vec::new();
    for seed in 0..12 {
        for _ in 0..3 {
            jobs.push((seed, save_job(&queue, &format!("random-{seed}")).await));
        }
    }
    let mut reports = Vec::new();
    for round in 0.. {
        let worker = rig(store, "resumable");
        let is_drained = async || queue.counts().await.unwrap().unfinished() == 0;
        until(async || (round < 8 && worker.lines.lines().len() >= 10 + 3 * round) || is_drained().await).await;
        reports.extend(worker.kill());
        if is_drained().await {
            assert!(round >= 3, "only {round} processes were killed at work");
            break;
        }
    }
    let elsewhere = Store::sqlite();
    for (seed, job) in jobs {
        let (unbroken, _) = run(&elsewhere, seed, Restarts::Never).await;
        assert_same(&ending(&job, &reports).await, &unbroken, format_args!("seed {seed}"));
    }
}

//! The workload of `dbos.mjs` as a resumable pipeline, with default settings: five steps, from `save` to `result`.

use std::fs;
use std::time::{Duration, Instant};

use pipeline::jobs::{Queue, Resumable, sleep};
use pipeline::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::CONCURRENCY;
use crate::figures::median;

const STEPS: u64 = 5;
const WARM_UP_RUNS: u64 = 500;
const RUNS: u64 = 20_000;
/// How many runs are timed alone.
const SAMPLES: u64 = 200;
const SLEEPERS: u64 = 1_000_000;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Total {
    n: u64,
    step: u64,
    total: u64,
}

#[step]
async fn add(#[input] n: &u64, #[current] earlier: Option<&Total>) -> Total {
    let (step, total) = earlier.map_or((0, 0), |earlier| (earlier.step, earlier.total));
    Total { n: *n, step: step + 1, total: total + n }
}

#[step]
fn start(#[input] n: &u64) -> Total {
    Total { n: *n, step: 1, total: *n }
}

/// Times runs with many in flight, and then alone. The jobs have the type `name`.
#[tokio::main(flavor = "current_thread")]
pub async fn runs(store: &str, name: &str) -> Value {
    let queue = Queue::open(store).await.unwrap();
    let mut builder = Pipeline::<u64>::builder("run").step(start);
    for step in 1..STEPS {
        builder = builder.step(add.with_id(format!("step{step}")));
    }
    let pipeline = builder.returning::<Total>().resumable().build().unwrap();
    let worker = queue.process(name, CONCURRENCY, pipeline).await.unwrap();

    run_many(&queue, name, WARM_UP_RUNS, CONCURRENCY as u64).await;
    let started = Instant::now();
    run_many(&queue, name, RUNS, CONCURRENCY as u64).await;
    let runs_per_s = RUNS as f64 / started.elapsed().as_secs_f64();
    let latency = median(run_many(&queue, name, SAMPLES, 1).await);

    let last = queue.job(name, &1).save().await.unwrap();
    last.result::<Total>().await.unwrap();
    assert_eq!(queue.steps(last.id()).await.unwrap().len() as u64, STEPS);
    worker.close().await.unwrap();
    json!({ "runs_per_s": runs_per_s, "latency_p50_ms": latency, "resident_mib": resident_mib() })
}

/// Makes that many runs, in that many lanes, and returns the milliseconds that each has taken.
async fn run_many(queue: &Queue, name: &str, count: u64, lanes: u64) -> Vec<f64> {
    let mut tasks = JoinSet::new();
    for _ in 0..lanes {
        let (queue, name) = (queue.clone(), name.to_owned());
        tasks.spawn(async move {
            let mut times = Vec::new();
            for n in 0..count / lanes {
                let started = Instant::now();
                let result: Total = queue.job(&name, &n).save().await.unwrap().result().await.unwrap();
                assert_eq!(result, Total { n, step: STEPS, total: STEPS * n });
                times.push(started.elapsed().as_secs_f64() * 1000.0);
            }
            times
        });
    }
    tasks.join_all().await.concat()
}

/// Takes a million runs of the type `name` through a step and into a day's sleep. Returns the worker's memory after the
/// first 50,000 and after all.
#[tokio::main(flavor = "current_thread")]
pub async fn fall_asleep(store: &str, name: &str) -> Value {
    let queue = Queue::open(store).await.unwrap();
    let builder = Pipeline::<u64>::builder("sleeper").step(start).step(sleep("day", Duration::from_secs(86_400)));
    let worker = queue.process(name, CONCURRENCY, builder.resumable().build().unwrap()).await.unwrap();
    let (started, mut early_mib) = (Instant::now(), 0.0);
    for saved in (1000..=SLEEPERS).step_by(1000) {
        queue.save_all((0..1000_u64).map(|n| queue.job(name, &n))).await.unwrap();
        while queue.counts_of(name).await.unwrap().delayed + 2000 < saved {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if saved == 50_000 {
            early_mib = resident_mib();
        }
    }
    while queue.counts_of(name).await.unwrap().delayed < SLEEPERS {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let per_s = SLEEPERS as f64 / started.elapsed().as_secs_f64();
    let figures = json!({ "asleep_per_s": per_s, "mib_with_50_000": early_mib, "mib_with_all": resident_mib() });
    worker.close().await.unwrap();
    figures
}

fn resident_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

//! The phases of `bullmq.mjs` on our queue, with default settings. Each is a process of its own, as there.

use std::fs;
use std::time::{Duration, Instant};

use pipeline::jobs::{Queue, TypeLimits};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::figures::median;
use crate::{CONCURRENCY, JOBS};

/// How many jobs are saved one by one.
const SINGLES: u64 = 20_000;

#[derive(Serialize, Deserialize)]
struct Payload {
    n: u64,
    to: String,
    body: String,
}

fn payload(n: u64) -> Payload {
    Payload { n, to: "user@example.com".into(), body: "x".repeat(55) }
}

fn rate(jobs: u64, started: Instant) -> f64 {
    jobs as f64 / started.elapsed().as_secs_f64()
}

/// Runs one phase on the jobs of the type `name`. `drain` works off [`JOBS`] of those that an earlier phase has saved.
#[tokio::main(flavor = "current_thread")]
pub async fn phase(phase: &str, store: &str, name: &str) -> Value {
    let queue = Queue::open(store).await.unwrap();
    let started = Instant::now();
    match phase {
        "single" => {
            for n in 0..SINGLES {
                queue.job(name, &payload(n)).save().await.unwrap();
            }
            assert_eq!(queue.counts_of(name).await.unwrap().inactive, SINGLES);
            json!({ "enqueue_single_per_s": rate(SINGLES, started) })
        }
        "bulk" => save_in_bulk(&queue, name, JOBS, |_| None).await,
        "few-groups" => save_in_bulk(&queue, name, JOBS, |n| Some(n % 10)).await,
        "many-groups" => save_in_bulk(&queue, name, 200_000, |n| Some(n % 100_000)).await,
        "block" => {
            queue.set_limits(name, TypeLimits::new().group_rate(1, Duration::from_secs(86_400))).await.unwrap();
            save_in_bulk(&queue, name, 1_000_000, |_| Some(0)).await
        }
        "drain" => drain(&queue, name).await,
        _ => latency(&queue, name).await,
    }
}

async fn save_in_bulk(queue: &Queue, name: &str, jobs: u64, group_of: fn(u64) -> Option<u64>) -> Value {
    let started = Instant::now();
    let job = |n| match group_of(n) {
        Some(group) => queue.job(name, &payload(n)).group(format!("tenant-{group}")),
        None => queue.job(name, &payload(n)),
    };
    for first in (0..jobs).step_by(1000) {
        queue.save_all((first..first + 1000).map(job)).await.unwrap();
    }
    json!({ "enqueue_bulk_per_s": rate(jobs, started) })
}

async fn drain(queue: &Queue, name: &str) -> Value {
    let (handled, mut all_handled) = mpsc::unbounded_channel();
    let complete_before = queue.counts_of(name).await.unwrap().complete;
    let started = Instant::now();
    let handler = move |_: Payload, _| std::future::ready(handled.send(()).map_err(Into::into));
    let worker = queue.process_fn(name, CONCURRENCY, handler).await.unwrap();
    for _ in 0..JOBS {
        all_handled.recv().await;
    }
    // It returns once the store has recorded the last job.
    worker.close().await.unwrap();
    let rate = rate(JOBS, started);
    assert_eq!(queue.counts_of(name).await.unwrap().complete - complete_before, JOBS + all_handled.len() as u64);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    json!({ "drain_per_s": rate, "worker_mib": peak.unwrap() / 1024.0 })
}

async fn latency(queue: &Queue, name: &str) -> Value {
    let (starts, mut started) = mpsc::unbounded_channel();
    let handler = move |_: Payload, _| std::future::ready(starts.send(Instant::now()).map_err(Into::into));
    let worker = queue.process_fn(name, CONCURRENCY, handler).await.unwrap();
    let mut millis = Vec::new();
    for n in 0..520 {
        sleep(Duration::from_millis(5 + n % 10)).await;
        let saving = Instant::now();
        queue.job(name, &payload(n)).save().await.unwrap();
        millis.push((started.recv().await.unwrap() - saving).as_secs_f64() * 1000.0);
    }
    let (before, idle) = (processor_seconds(), 3);
    sleep(Duration::from_secs(idle)).await;
    let idle_percent = (processor_seconds() - before) / idle as f64 * 100.0;
    worker.close().await.unwrap();
    json!({ "latency_p50_ms": median(millis.split_off(20)), "idle_percent": idle_percent })
}

fn processor_seconds() -> f64 {
    let threads = fs::read_dir("/proc/self/task").unwrap().map(|thread| thread.unwrap().path().join("schedstat"));
    let nanos = threads.filter_map(|path| fs::read_to_string(path).ok()?.split(' ').next()?.parse::<f64>().ok());
    nanos.sum::<f64>() / 1e9
}

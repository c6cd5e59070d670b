//! The phases of `bullmq.mjs` on our queue, with default settings. Each is a process of its own, as there.

use std::fs;
use std::time::{Duration, Instant};

use pipeline::jobs::Queue;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::{CONCURRENCY, JOBS, median};

#[derive(Serialize, Deserialize)]
struct Payload {
    n: u64,
    to: String,
    body: String,
}

fn payload(n: u64) -> Payload {
    Payload { n, to: "user@example.com".into(), body: "x".repeat(55) }
}

fn rate(started: Instant) -> f64 {
    JOBS as f64 / started.elapsed().as_secs_f64()
}

/// `name` is a job type that the store does not have yet, except for `drain`, which works off what `bulk` saved.
#[tokio::main(flavor = "current_thread")]
pub async fn phase(phase: &str, store: &str, name: &str) -> Value {
    let queue = Queue::open(store).await.unwrap();
    let started = Instant::now();
    match phase {
        "single" => {
            for n in 0..JOBS {
                queue.job(name, &payload(n)).save().await.unwrap();
            }
            let rate = rate(started);
            assert_eq!(queue.counts_of(name).await.unwrap().inactive, JOBS);
            json!({ "enqueue_single_per_s": rate })
        }
        "bulk" => {
            for first in (0..JOBS).step_by(1000) {
                queue.save_all((first..first + 1000).map(|n| queue.job(name, &payload(n)))).await.unwrap();
            }
            json!({ "enqueue_bulk_per_s": rate(started) })
        }
        "drain" => drain(&queue, name).await,
        _ => latency(&queue, name).await,
    }
}

async fn drain(queue: &Queue, name: &str) -> Value {
    let (handled, mut all_handled) = mpsc::unbounded_channel();
    let started = Instant::now();
    let handler = move |_: Payload, _| std::future::ready(handled.send(()).map_err(Into::into));
    let worker = queue.process_fn(name, CONCURRENCY, handler).await.unwrap();
    for _ in 0..JOBS {
        all_handled.recv().await;
    }
    // It returns once the store has recorded the last job.
    worker.close().await.unwrap();
    let rate = rate(started);
    assert_eq!(queue.counts_of(name).await.unwrap().complete, JOBS);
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

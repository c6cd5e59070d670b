//! Ten async steps as a service runs them, beside the same stages in tower.
//!
//! On both sides, each stage has a retry, a timeout and a span, and the usual `tracing` subscriber is installed. No call
//! fails, so the figures are the cost of that machinery alone.

use std::future::{Ready, ready};
use std::hint::black_box;
use std::time::{Duration, Instant};

use pipeline::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tower::retry::Policy;
use tower::util::BoxCloneService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};
use tracing::{Instrument, info_span};

const STEPS: u64 = 10;
const RUNS: u64 = 20_000;
const ROUNDS: usize = 21;
const ATTEMPTS: u32 = 3;
const TIMEOUT: Duration = Duration::from_secs(5);

#[step]
async fn first(#[input] n: &u64) -> u64 {
    n + 1
}

#[step]
async fn next(#[current] n: &u64) -> u64 {
    n + 1
}

#[sink]
fn check(#[input] start: &u64, #[current] n: &u64) {
    assert_eq!(*n, start + STEPS);
}

fn pipeline() -> Pipeline<u64> {
    let (timeout, retry) = (Timeout::after(TIMEOUT), Retry::attempts(ATTEMPTS));
    let mut builder = Pipeline::builder("chain").step(first.wrap(timeout).wrap(retry.clone()));
    for _ in 1..STEPS {
        builder = builder.step(next.wrap(timeout).wrap(retry.clone()));
    }
    builder.sink(check).build().unwrap()
}

/// A tower retry policy that has this many retries left.
#[derive(Clone)]
struct Retries(u32);

impl Policy<u64, u64, BoxError> for Retries {
    type Future = Ready<()>;

    fn retry(&mut self, _: &mut u64, result: &mut Result<u64, BoxError>) -> Option<Self::Future> {
        if result.is_ok() {
            return None;
        }
        self.0 = self.0.checked_sub(1)?;
        Some(ready(()))
    }

    fn clone_request(&mut self, request: &u64) -> Option<u64> {
        Some(*request)
    }
}

type Stage = BoxCloneService<u64, u64, BoxError>;

fn stage() -> Stage {
    let add_one = async |n: u64| Ok::<_, BoxError>(n + 1);
    BoxCloneService::new(ServiceBuilder::new().retry(Retries(ATTEMPTS - 1)).timeout(TIMEOUT).service_fn(add_one))
}

async fn call_stages(stages: &mut [Stage], mut n: u64) -> Result<u64, BoxError> {
    for stage in stages {
        n = stage.ready().await?.call(n).instrument(info_span!("stage", id = "next")).await?;
    }
    Ok(n)
}

fn nanos_per_step(runtime: &Runtime, runs: impl Future<Output = ()>) -> f64 {
    let started = Instant::now();
    runtime.block_on(runs);
    started.elapsed().as_nanos() as f64 / (RUNS * STEPS) as f64
}

fn main() {
    tracing_subscriber::fmt().with_writer(std::io::sink).init();
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    let pipeline = pipeline();
    let mut stages: Vec<Stage> = (0..STEPS).map(|_| stage()).collect();

    // Each round measures both sides, so that a drifting machine moves their figures alike.
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let theirs = nanos_per_step(&runtime, async {
            for n in 0..RUNS {
                let run = call_stages(&mut stages, black_box(n)).instrument(info_span!("run", pipeline = "chain"));
                assert_eq!(run.await.unwrap(), n + STEPS);
            }
        });
        let ours = nanos_per_step(&runtime, async {
            for n in 0..RUNS {
                black_box(pipeline.run(black_box(n)).await.unwrap());
            }
        });
        rounds.push([theirs, ours, ours / theirs]);
    }
    for (column, name) in ["tower stage, ns", "annotated step, ns", "step / stage"].iter().enumerate() {
        let mut figures: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
        figures.sort_by(f64::total_cmp);
        println!("{name:<26}{:>9.2}", figures[ROUNDS / 2]);
    }
}

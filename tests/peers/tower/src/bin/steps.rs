//! Ten steps that each add one to the result before, and a sink, beside ten boxed tower layers.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use pipeline::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tower::util::BoxService;
use tower::{Service, ServiceExt, service_fn};

const STEPS: u64 = 10;
const RUNS: u64 = 200_000;
const ROUNDS: usize = 21;

macro_rules! chain {
    ($module:ident, $($asyncness:ident)?) => {
        mod $module {
            use pipeline::prelude::*;

            #[step]
            pub $($asyncness)? fn first(#[input] n: &u64) -> u64 {
                n + 1
            }

            #[step]
            pub $($asyncness)? fn next(#[current] n: &u64) -> u64 {
                n + 1
            }

            pub fn pipeline() -> Pipeline<u64> {
                let builder = Pipeline::builder("chain").step(first);
                (1..super::STEPS).fold(builder, |builder, _| builder.step(next)).sink(super::check).build().unwrap()
            }
        }
    };
}

chain!(sync_steps,);
chain!(async_steps, async);

#[sink]
fn check(#[input] start: &u64, #[current] n: &u64) {
    assert_eq!(*n, start + STEPS);
}

fn layers() -> BoxService<u64, u64, Infallible> {
    let end = BoxService::new(service_fn(async |n: u64| Ok(n)));
    (0..STEPS).fold(end, |inner, _| BoxService::new(inner.map_request(|n: u64| n + 1)))
}

fn runtime() -> Runtime {
    Builder::new_current_thread().build().unwrap()
}

fn nanos_per_step(runs: impl Future<Output = ()>) -> f64 {
    let (runtime, started) = (runtime(), Instant::now());
    runtime.block_on(runs);
    started.elapsed().as_nanos() as f64 / (RUNS * STEPS) as f64
}

async fn run_pipeline(pipeline: &Pipeline<u64>) {
    for n in 0..RUNS {
        black_box(pipeline.run(black_box(n)).await.unwrap());
    }
}

async fn run_tower(service: &mut BoxService<u64, u64, Infallible>) {
    for n in 0..RUNS {
        assert_eq!(service.ready().await.unwrap().call(black_box(n)).await.unwrap(), n + STEPS);
    }
}

/// Runs per second of that many threads on one pipeline.
fn shared_by(threads: usize, pipeline: &Pipeline<u64>) -> f64 {
    let start = Barrier::new(threads);
    let slowest = thread::scope(|scope| {
        let work = || {
            start.wait();
            nanos_per_step(run_pipeline(pipeline))
        };
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        threads.into_iter().map(|thread| thread.join().unwrap()).fold(0.0, f64::max)
    });
    threads as f64 * 1e9 / (slowest * STEPS as f64)
}

fn main() {
    let (mut service, sync, r#async) = (layers(), sync_steps::pipeline(), async_steps::pipeline());
    // Each round measures everything once, so that a drifting machine moves all figures alike.
    let rounds = Vec::from_iter((0..ROUNDS).map(|_| {
        let tower = nanos_per_step(run_tower(&mut service));
        let [sync_step, async_step] = [&sync, &r#async].map(|pipeline| nanos_per_step(run_pipeline(pipeline)));
        let [sync_gain, async_gain] = [&sync, &r#async].map(|pipeline| shared_by(2, pipeline) / shared_by(1, pipeline));
        [tower, sync_step, async_step, sync_step / tower, async_step / tower, sync_gain, async_gain]
    }));
    let names = [
        "boxed tower layer, ns",
        "sync step, ns",
        "async step, ns",
        "sync step / layer",
        "async step / layer",
        "two threads / one, sync",
        "two threads / one, async",
    ];
    for (column, name) in names.iter().enumerate() {
        let mut figures = Vec::from_iter(rounds.iter().map(|round| round[column]));
        figures.sort_by(f64::total_cmp);
        println!("{name:<26}{:>7.2}", figures[ROUNDS / 2]);
    }
}

//! Measures whether the cost of a step or an object stays flat as their number grows.
//!
//! Each line's throughput is per step or per object.

use std::hint::black_box;
use std::time::Instant;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use pipeline::prelude::*;

#[step]
fn first(#[input] n: &u64) -> u64 {
    n + 1
}

#[step]
fn next(#[current] n: &u64) -> u64 {
    n + 1
}

#[step]
async fn next_async(#[current] n: &u64) -> u64 {
    n + 1
}

#[step]
fn of_object(#[object] n: &u64) -> u64 {
    n + 1
}

#[sink]
fn sum(#[current] all: All<'_, u64>) {
    black_box(all.sum::<u64>());
}

/// Times one run of `pipeline(size)` for each size. The size is also the run's input.
fn measure(criterion: &mut Criterion, name: &str, sizes: &[u64], pipeline: impl Fn(u64) -> Pipeline<u64>) {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut group = criterion.benchmark_group(name);
    for &size in sizes {
        let pipeline = pipeline(size);
        let runs = async |count| {
            let started = Instant::now();
            for _ in 0..count {
                black_box(pipeline.run(size).await.unwrap());
            }
            started.elapsed()
        };
        group.throughput(Throughput::Elements(size)).bench_function(BenchmarkId::from_parameter(size), |bencher| {
            bencher.iter_custom(|count| runtime.block_on(runs(count)));
        });
    }
}

/// Measures chains of steps, in which each step takes the result of the one before.
fn steps(criterion: &mut Criterion) {
    let start = || Pipeline::builder("steps").step(first);
    measure(criterion, "sync steps", &[10, 100, 1000], |size| {
        (1..size).fold(start(), |builder, _| builder.step(next)).build().unwrap()
    });
    measure(criterion, "async steps", &[10, 100, 1000], |size| {
        (1..size).fold(start(), |builder, _| builder.step(next_async)).build().unwrap()
    });
}

/// Measures three steps and a sink over many objects.
fn objects(criterion: &mut Criterion) {
    for (name, limit) in [("objects", 1), ("objects side by side", 16)] {
        measure(criterion, name, &[100, 10_000, 100_000], |_| {
            let builder = Pipeline::builder("objects").index_with(|&count: &u64| (0..count).collect());
            builder.step(of_object).step(next).step(next_async).sink(sum).side_by_side(limit).build().unwrap()
        });
    }
}

criterion_group!(benches, steps, objects);
criterion_main!(benches);

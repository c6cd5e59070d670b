//! What the core's other features cost, at a small and a large size. An argument selects the lines that contain it.

use std::hint::black_box;
use std::time::Instant;

use pipeline::Builder;
use pipeline::prelude::*;
use tokio::runtime::Runtime;
use tower::Service;

/// About how many units each round works through.
const UNITS_PER_ROUND: u64 = 100_000;
const ROUNDS: usize = 5;

#[derive(Clone)]
struct Count(u64);

#[step]
async fn first(#[input] number: &u64) -> Count {
    Count(number + 1)
}

#[step]
async fn next(#[current] count: &Count) -> Count {
    Count(count.0 + 1)
}

#[step]
async fn inherited(#[latest] count: Option<&Count>) -> Count {
    Count(count.map_or(0, |count| count.0 + 1))
}

#[step]
fn split(#[input] size: &u64) -> Many<u32> {
    (0..*size as u32).collect()
}

#[step]
async fn of_object(#[object] number: &u32) -> Count {
    Count((*number).into())
}

#[step]
async fn of_objects(#[object] numbers: Batch<'_, u32>) -> Vec<Count> {
    numbers.iter().map(|&&number| Count(number.into())).collect()
}

#[sink]
fn sum(#[current] counts: All<'_, Count>) {
    black_box(counts.map(|count| count.0).sum::<u64>());
}

#[sink]
fn take_back(#[current] count: &Count) {
    black_box(count.0);
}

fn builder() -> Builder<u64> {
    Pipeline::builder("features")
}

fn objects() -> Builder<u64> {
    builder().step(split).for_each::<u32>()
}

/// Returns the median nanoseconds for each unit. `work` is given a number of repeats, each of `size` units.
fn median_nanos(size: u64, mut work: impl FnMut(u64)) -> f64 {
    let repeats = (UNITS_PER_ROUND / size).max(1);
    let mut rounds = [0.0; ROUNDS].map(|_| {
        let started = Instant::now();
        work(repeats);
        started.elapsed().as_nanos() as f64 / (repeats * size) as f64
    });
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}

/// Times runs whose input is `size`, and which each have that many units.
fn runs(runtime: &Runtime, size: u64, builder: Builder<u64>) -> f64 {
    let pipeline = builder.build().unwrap();
    median_nanos(size, |repeats| {
        runtime.block_on(async {
            for _ in 0..repeats {
                black_box(pipeline.run(size).await.unwrap());
            }
        });
    })
}

/// Returns the nanoseconds for each unit at a size.
type Measure = fn(&Runtime, u64) -> f64;

const FEATURES: [(&str, [u64; 2], Measure); 13] = [
    ("a step in a chain", [5, 1000], |runtime, size| {
        runs(runtime, size, (1..size).fold(builder().step(first), |builder, _| builder.step(next)))
    }),
    ("a step with an undo", [5, 100], |runtime, size| {
        let add = |builder: Builder<u64>, _| builder.step(next.undo_with(take_back));
        runs(runtime, size, (1..size).fold(builder().step(first), add))
    }),
    ("an independent step in a group", [5, 100], |runtime, size| {
        runs(runtime, size, builder().concurrently(|group| (0..size).fold(group, |group, _| group.step(first))))
    }),
    ("a switch of two arms, with its step", [1, 100], |runtime, size| {
        let add = |builder: Builder<u64>, _| {
            builder.switch(|switch| {
                switch.case(|number: &u64| *number == 0, |arm| arm.step(first)).otherwise(|arm| arm.step(first))
            })
        };
        runs(runtime, size, (0..size).fold(builder(), add))
    }),
    ("a nested pipeline of one step", [1, 100], |runtime, size| {
        let add = |outer: Builder<u64>, _| outer.step(builder().step(first).build().unwrap());
        runs(runtime, size, (0..size).fold(builder(), add))
    }),
    ("an object with one step", [100, 100_000], |runtime, size| {
        runs(runtime, size, objects().step(of_object).sink(sum))
    }),
    ("an object, 16 side by side", [100, 100_000], |runtime, size| {
        runs(runtime, size, objects().step(of_object).sink(sum).side_by_side(16))
    }),
    ("an object with a batched step", [100, 100_000], |runtime, size| {
        runs(runtime, size, objects().step(of_objects).sink(sum))
    }),
    ("a run that inherits from a line of runs", [10, 10_000], |runtime, size| {
        let pipeline = builder().step(inherited).build().unwrap();
        median_nanos(size, |repeats| {
            runtime.block_on(async {
                for _ in 0..repeats {
                    let mut output = pipeline.run(0).await.unwrap();
                    for _ in 1..size {
                        output = pipeline.run_with(0, Context::new().inherit(&output)).await.unwrap();
                    }
                    assert_eq!(output.results().current::<Count>().unwrap().0, size - 1);
                }
            });
        })
    }),
    ("a run in `run_all`, 16 at a time", [100, 100_000], |runtime, size| {
        let pipeline = builder().step(first).build().unwrap();
        median_nanos(size, |repeats| {
            runtime.block_on(async {
                for _ in 0..repeats {
                    let mut results = pipeline.run_all(0..size, 16);
                    while let Some(result) = results.next().await {
                        black_box(result.unwrap());
                    }
                }
            });
        })
    }),
    ("a step under `run_blocking`", [1, 100], |_, size| {
        let pipeline = (1..size).fold(builder().step(first), |builder, _| builder.step(next)).build().unwrap();
        median_nanos(size, |repeats| (0..repeats).for_each(|number| drop(black_box(pipeline.run_blocking(number)))))
    }),
    ("a step under the tower service", [1, 100], |runtime, size| {
        let mut pipeline = (1..size).fold(builder().step(first), |builder, _| builder.step(next)).build().unwrap();
        median_nanos(size, |repeats| {
            runtime.block_on(async {
                for number in 0..repeats {
                    black_box(pipeline.call(number).await.unwrap());
                }
            });
        })
    }),
    ("a step under `run`", [1, 100], |runtime, size| {
        runs(runtime, size, (1..size).fold(builder().step(first), |builder, _| builder.step(next)))
    }),
];

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for (name, sizes, measure) in FEATURES.into_iter().filter(|(name, ..)| name.contains(&filter)) {
        let figures = sizes.map(|size| format!("{:>8.0} ns at {size:<7}", measure(&runtime, size)));
        println!("{name:<42}{}", figures.concat());
    }
}

//! What a batched step costs each member, and what it gains when its call waits and few calls may run at once.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pipeline::prelude::*;
use tokio::task::JoinSet;

const CALLERS: u64 = 1000;
const ROUNDS: usize = 9;

#[derive(Clone)]
struct Doubled(u64);

#[step]
async fn double(#[input] number: &u64, #[state] wait: &Duration) -> Doubled {
    pause(*wait).await;
    Doubled(black_box(number) * 2)
}

#[step]
async fn double_all(#[input] numbers: Batch<'_, u64>, #[state] wait: &Duration) -> Vec<Doubled> {
    pause(*wait).await;
    numbers.iter().map(|&number| Doubled(black_box(number) * 2)).collect()
}

async fn pause(wait: Duration) {
    if !wait.is_zero() {
        tokio::time::sleep(wait).await;
    }
}

/// Returns the nanoseconds for each run, while [`CALLERS`] tasks each make that many runs.
async fn nanos_per_run(pipeline: &Pipeline<u64, Doubled>, runs_each: u64) -> f64 {
    let started = Instant::now();
    let mut callers = JoinSet::new();
    for _ in 0..CALLERS {
        let pipeline = pipeline.clone();
        callers.spawn(async move {
            for number in 0..runs_each {
                assert_eq!(pipeline.invoke(number).await.unwrap().0, number * 2);
            }
        });
    }
    callers.join_all().await;
    started.elapsed().as_nanos() as f64 / (CALLERS * runs_each) as f64
}

async fn median_nanos(pipeline: &Pipeline<u64, Doubled>, runs_each: u64, rounds: usize) -> f64 {
    let mut figures = Vec::new();
    for _ in 0..rounds {
        figures.push(nanos_per_run(pipeline, runs_each).await);
    }
    figures.sort_by(f64::total_cmp);
    figures[rounds / 2]
}

async fn measure() {
    let builder = |wait| Pipeline::<u64>::builder("double").state(wait).returning::<Doubled>();
    let single = median_nanos(&builder(Duration::ZERO).step(double).build().unwrap(), 100, ROUNDS).await;
    let batched = median_nanos(&builder(Duration::ZERO).step(double_all).build().unwrap(), 100, ROUNDS).await;
    let keyed = builder(Duration::ZERO).step(double_all.batch_by(|number: &u64| number % 2)).build().unwrap();
    let keyed = median_nanos(&keyed, 100, ROUNDS).await;
    println!("  a whole run: {single:.0} ns unbatched, {batched:.0} ns batched, {keyed:.0} ns batched by a key");

    let limited = || builder(Duration::from_millis(1));
    let single = median_nanos(&limited().step(double.wrap(ConcurrencyLimit::new(4))).build().unwrap(), 1, 3).await;
    let batched =
        median_nanos(&limited().step(double_all.wrap(ConcurrencyLimit::new(4))).build().unwrap(), 20, 3).await;
    let [single_rate, batched_rate] = [single, batched].map(|nanos| 1e9 / nanos);
    println!(
        "  a call of 1 ms, 4 at a time: {single_rate:.0}/s unbatched, {batched_rate:.0}/s batched: {:.0} x",
        single / batched
    );
}

fn main() {
    println!("one thread");
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(measure());
    println!("a thread for each core");
    tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap().block_on(measure());
}

//! Sends numbers through a workflow of one task, whose function is a closure, an annotated step or a pipeline.
//!
//! It prints each one's rate, and its share of the closure's. An argument selects the functions whose names contain it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pipeline::prelude::*;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Task, Workflow};

const RECORDS: u64 = 3_000_000;
const ROUNDS: usize = 7;

#[derive(Clone, serde::Serialize)]
struct Priced(u64);

#[step]
fn price(#[input] number: &u64) -> Priced {
    Priced(black_box(*number) * 3)
}

#[step]
async fn price_later(#[input] number: &u64) -> Priced {
    Priced(black_box(*number) * 3)
}

#[step]
fn price_all(#[input] numbers: Batch<'_, u64>) -> Vec<Priced> {
    numbers.iter().map(|&number| Priced(black_box(number) * 3)).collect()
}

#[sink]
fn keep(#[input] priced: &Priced) {
    black_box(priced.0);
}

/// Adds a function to the input, and an output after it.
type AddTasks = fn(&Task<u64>);

const FUNCTIONS: [(&str, AddTasks); 7] = [
    ("a closure", |input| drop(input.map("price", |number| Priced(black_box(number) * 3)).output("out", discard()))),
    ("a sync step", |input| drop(input.step(price).output("out", discard()))),
    ("an async step", |input| drop(input.step(price_later).output("out", discard()))),
    ("a step and a sink", |input| drop(input.step(price).sink(keep))),
    ("a pipeline of one step", |input| {
        let pipeline = Pipeline::builder("price").step(price).build().unwrap();
        input.pipeline::<Priced>(pipeline).output("out", discard());
    }),
    ("a step with retry and timeout", |input| {
        let step = price_later.wrap(Timeout::after(Duration::from_secs(10))).wrap(Retry::attempts(3));
        input.step(step).output("out", discard());
    }),
    ("a batched step", |input| drop(input.step(price_all).output("out", discard()))),
];

/// Returns the millions of records in a second.
fn rate(add_tasks: AddTasks) -> f64 {
    let flow = Workflow::new("flow");
    add_tasks(&flow.input("in", from_iter(0..RECORDS)));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let started = Instant::now();
    let summary = runtime.block_on(flow.run()).unwrap();
    let seconds = started.elapsed().as_secs_f64();
    assert!(summary.tasks.iter().skip(1).all(|(_, counts)| counts.received == RECORDS));
    RECORDS as f64 / seconds / 1e6
}

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let [(_, closure), others @ ..] = FUNCTIONS;
    for (name, add_tasks) in others.into_iter().filter(|(name, _)| name.contains(&filter)) {
        let mut rounds: Vec<_> = (0..ROUNDS).map(|_| (rate(add_tasks), rate(closure))).collect();
        rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
        let (ours, closure) = rounds[ROUNDS / 2];
        println!("{name:<32}{ours:>7.1} M/s, {:.3} of a closure's {closure:.1}", ours / closure);
    }
}

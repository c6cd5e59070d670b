use pipeline::jobs::{Durable, Queue};
use pipeline::prelude::*;

struct Price;

#[sink]
fn not_serde(#[current] _price: &Price) {}

#[sink]
fn whole_run(_results: &Results, _context: &Context, _output: &Output) {}

fn add(queue: &Queue) {
    let _ = not_serde.durable(queue);
    let _ = whole_run.durable(queue);
}

fn main() {
    let _ = add;
}

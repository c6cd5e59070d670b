use pipeline::prelude::*;

struct Counter;

#[steps]
impl Counter {
    fn count(&self, #[input] text: &str) -> usize {
        text.len()
    }
}

struct Idle;

#[steps]
impl Idle {
    fn rest(&self) {}
}

fn main() {}

use pipeline::prelude::*;

#[step]
fn both(#[current] #[latest] _number: &u8) {}

fn main() {}

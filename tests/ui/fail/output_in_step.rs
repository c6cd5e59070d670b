use pipeline::prelude::*;

#[step]
fn early(_output: &Output) {}

fn main() {}

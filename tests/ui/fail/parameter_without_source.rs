use pipeline::prelude::*;

struct Tokens;

#[step]
fn count(_tokens: &Tokens) {}

fn main() {}

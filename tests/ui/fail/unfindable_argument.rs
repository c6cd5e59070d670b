use pipeline::prelude::*;

#[step]
fn lent(#[current] _text: &str, #[state] _shown: &dyn std::fmt::Display) {}

#[step]
fn borrowing(#[current] _text: &std::borrow::Cow<'_, str>) {}

fn main() {}

use pipeline::prelude::*;

#[step]
fn owned(#[input] _text: String, #[current] _number: Option<u8>) {}

#[sink]
fn mutable(#[current] _number: &mut u8) {}

fn main() {}

use pipeline::prelude::*;

#[step]
fn wrong(#[input] _text: Option<&str>, #[context("key")] _all: All<'_, u8>) {}

fn main() {}

use pipeline::prelude::*;

#[step]
fn single(#[input] texts: Batch<'_, str>, #[context("user")] _user: &u32) -> Vec<usize> {
    texts.iter().map(|text| text.len()).collect()
}

#[sink]
fn batch_of_state(#[input] _texts: Batch<'_, str>, #[state] _limits: Batch<'_, u32>) {}

#[sink]
fn batch_of_references(#[current] _numbers: Batch<'_, &u32>) {}

fn main() {}

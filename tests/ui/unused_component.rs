#![deny(dead_code)]

use pipeline::prelude::*;

#[step]
fn forgotten() {}

fn main() {}

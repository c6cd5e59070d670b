use pipeline::prelude::*;

#[step]
fn count(#[input] text: &str) -> usize {
    text.len()
}

// Rust has no way to change this message. The right call is `count().call("text")`.
fn main() {
    let _ = count("text");
}

use pipeline::prelude::*;

#[step]
fn bare<T: Default>() -> T {
    T::default()
}

#[step]
fn opaque() -> impl Send {}

#[step]
fn borrowed(#[input] text: &str) -> &str {
    text
}

fn main() {}

use pipeline::prelude::*;

#[step]
fn inside_out() -> Option<std::io::Result<u8>> {
    None
}

#[step]
fn many_results() -> Many<Result<u8, String>> {
    Many::default()
}

#[initializer]
fn no_payload() -> Option<u8> {
    None
}

fn main() {}

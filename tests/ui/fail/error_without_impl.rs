use pipeline::prelude::*;

#[derive(Debug)]
enum OrderError {
    Empty,
}

#[step]
fn check() -> Result<u8, OrderError> {
    Err(OrderError::Empty)
}

fn main() {}

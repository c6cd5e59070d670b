use pipeline::prelude::*;

type Stored = std::io::Result<u64>;

#[sink]
fn plain() -> u64 {
    1
}

#[sink]
async fn aliased() -> Stored {
    Ok(1)
}

fn main() {}

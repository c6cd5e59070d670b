use pipeline::prelude::*;

#[step]
fn fails() -> Result<u8, Box<dyn std::error::Error>> {
    Ok(1)
}

fn main() {}

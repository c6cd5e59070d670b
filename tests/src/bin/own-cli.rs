//! A user's binary with the commands of `pipeline`, and a step for its workflow files.

use pipeline::records::Value;

#[pipeline::step]
fn dawdle(#[input] segment: &Value) -> Value {
    std::thread::sleep(std::time::Duration::from_micros(400));
    segment.clone()
}

fn main() {
    pipeline::cli::main()
}

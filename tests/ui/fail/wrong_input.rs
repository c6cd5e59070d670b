use pipeline::prelude::*;

#[step]
fn count(#[input] text: &str) -> usize {
    text.len()
}

fn main() {
    let _ = Pipeline::<u32>::builder("demo").step(count);
}

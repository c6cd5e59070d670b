use pipeline::prelude::*;

#[sink]
fn print() {}

#[step]
fn count() {}

fn main() {
    let _ = Pipeline::<()>::builder("demo").step(print).sink(count);
    let _ = count.background();
}

use pipeline::prelude::*;

#[step]
fn reserve() {}

#[step]
fn release() {}

fn main() {
    let _ = Pipeline::<()>::builder("quota").step(reserve.undo_with(release));
}

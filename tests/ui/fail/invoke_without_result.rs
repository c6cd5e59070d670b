use pipeline::prelude::*;

fn main() {
    let pipeline = Pipeline::<()>::builder("untyped").build().unwrap();
    let _ = pipeline.invoke(());
}

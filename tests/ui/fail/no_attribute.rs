use pipeline::prelude::*;

fn plain(_text: &str) -> usize {
    0
}

fn main() {
    let _ = Pipeline::<String>::builder("demo").step(plain);
}

use pipeline::prelude::*;

#[step(retry = 3)]
fn misspelt() {}

#[sink(pinned)]
fn of_another_family() {}

#[step(id = "a", id = "b", name, pinned = true)]
fn malformed() {}

#[step]
fn on_a_parameter(#[current(nmae = "a")] _a: &u8, #[context] _b: &u8, #[input(name = "c")] _c: &u8) {}

fn main() {
    let _ = Pipeline::<u8>::builder("uses cause no more errors").step(misspelt).step(on_a_parameter).sink(of_another_family);
}

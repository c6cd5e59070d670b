use pipeline::prelude::*;

#[initializer]
fn load(#[input] texts: Batch<'_, str>) -> Vec<usize> {
    texts.iter().map(|text| text.len()).collect()
}

fn main() {
    let _ = Pipeline::<String>::builder("texts").initializer(load);
}

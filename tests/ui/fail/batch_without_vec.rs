use pipeline::prelude::*;

#[step]
fn total(#[input] texts: Batch<'_, str>) -> usize {
    texts.len()
}

#[step]
async fn lengths(#[input] texts: Batch<'_, str>) -> anyhow::Result<Many<usize>> {
    Ok(texts.iter().map(|text| text.len()).collect())
}

#[sink]
fn store(#[input] texts: Batch<'_, str>) -> Vec<usize> {
    vec![0; texts.len()]
}

#[sink]
fn count(#[input] texts: Batch<'_, str>) -> usize {
    texts.len()
}

fn main() {
    let _ = Pipeline::<String>::builder("texts").step(total).step(lengths).sink(store);
}

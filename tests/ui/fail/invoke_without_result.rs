use pipeline::prelude::*;

#[tokio::main]
async fn main() {
    let pipeline = Pipeline::<()>::builder("untyped").build().unwrap();
    let _ = pipeline.invoke(()).await;
}

use pipeline::prelude::*;

#[step]
async fn holds_rc() {
    let counted = std::rc::Rc::new(1);
    tokio::task::yield_now().await;
    drop(counted);
}

fn main() {}

//! A pipeline, jobs and a stream with made-up traffic, on one dashboard: `cargo run --example dashboard [PORT]`.

mod checkout;
mod clicks;
mod mail;

use std::time::Duration;

use pipeline::admin::{Access, Admin};
use pipeline::jobs::Queue;
use tokio::time::sleep;

/// Waits for between so many milliseconds.
async fn pause(least: u64, most: u64) {
    sleep(Duration::from_millis(fastrand::u64(least..=most))).await;
}

fn one_in(times: u32) -> bool {
    fastrand::u32(..times) == 0
}

#[tokio::main]
async fn main() -> Result<(), pipeline::Error> {
    let stop = pipeline::stop_signal()?;
    let folder = tempfile::tempdir()?;
    let queue = Queue::open(folder.path().join("jobs.db")).await?;
    let checkout = checkout::pipeline(&queue)?;
    let _workers = mail::work(&queue).await?;
    let clicks = clicks::workflow().checkpoints(folder.path().join("clicks.db"));

    let admin =
        Admin::new(Access::unguarded()).pipeline(&checkout).reveal::<checkout::Order>().queue(&queue).workflow(&clicks);
    let port = std::env::args().nth(1).map_or(Ok(8080), |port| port.parse())?;
    let server = admin.until(stop.clone()).listen(("127.0.0.1", port)).await?;
    println!("Open {}", server.url());

    tokio::spawn(checkout::traffic(checkout));
    tokio::spawn(mail::traffic(queue));
    let (served, streamed) = tokio::join!(server.run(), clicks.run_until(stop));
    served?;
    println!("{}", streamed?);
    Ok(())
}

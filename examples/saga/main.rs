//! Three orders as resumable runs, on a payment service that counts its charges: `cargo run --example saga`.
//!
//! The first order's mail fails twice, and the order is still charged once. The second order is never paid, and the
//! third is cancelled while it cools off, so both are refunded. A manual clock lets the hour and the day pass at once.

mod order;
mod payments;

use std::sync::Arc;

use pipeline::jobs::{Job, ManualClock, Queue, State};

use crate::order::{DAY, HOUR, Order, Paid};
use crate::payments::Payments;

#[tokio::main]
async fn main() -> Result<(), pipeline::Error> {
    let (folder, clock) = (tempfile::tempdir()?, ManualClock::new());
    let queue = Queue::open(folder.path().join("jobs.db")).clock(&clock).await?;
    let payments = Arc::new(Payments::default());
    let worker = queue.process("order", 16, order::pipeline(payments.clone())?).await?;

    println!("An order whose mail fails twice");
    let job = place_order(&queue, "ada").await?;
    queue.signal(job.id(), "paid", &Paid { reference: "transfer-1".into() }).await?;
    until_waiting_for(&job, "cooling-off").await?;
    clock.jump(DAY);
    report(&job).await?;

    println!("\nAn order that is never paid");
    let job = place_order(&queue, "bob").await?;
    clock.jump(HOUR);
    report(&job).await?;

    println!("\nAn order that is cancelled");
    let job = place_order(&queue, "eve").await?;
    queue.signal(job.id(), "paid", &Paid { reference: "transfer-2".into() }).await?;
    until_waiting_for(&job, "cooling-off").await?;
    queue.cancel(job.id()).await?;
    report(&job).await?;

    println!("\n{payments}");
    Ok(worker.close().await?)
}

/// Saves an order, and returns once its run waits for the payment.
async fn place_order(queue: &Queue, customer: &str) -> Result<Job, pipeline::Error> {
    let order = Order { customer: customer.into(), item: "kettle".into(), cents: 2500 };
    let job = queue.job("order", &order).attempts(5).save().await?;
    until_waiting_for(&job, "paid").await?;
    Ok(job)
}

async fn until_waiting_for(job: &Job, step: &str) -> Result<(), pipeline::Error> {
    loop {
        let record = job.record().await?;
        if let Some(reason) = record.waiting.filter(|reason| record.state == State::Delayed && reason.contains(step)) {
            println!("  waiting for {reason}");
            return Ok(());
        }
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

/// Waits for the job's end, and prints how it and each of its steps have ended.
async fn report(job: &Job) -> Result<(), pipeline::Error> {
    match job.result::<()>().await {
        Ok(()) => println!("  the job is complete"),
        Err(error) => println!("  {error}"),
    }
    for step in job.queue().steps(job.id()).await? {
        println!("    {:<16}{:?}", step.id, step.status);
    }
    Ok(())
}

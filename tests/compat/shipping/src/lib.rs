//! The part that the programs share: a job that ships an order.

use anyhow::{Result, ensure};
use pipeline::jobs::{Job, Queue};

/// Creates a table of two orders. The statement suits both SQLite and PostgreSQL.
pub const CREATE_ORDERS: &str = "CREATE TABLE orders AS SELECT 1 AS id, 'new' AS status UNION ALL SELECT 2, 'new'";

/// Saves a job for the second order, and waits until a worker has handled it.
///
/// `ship` must mark the order in the program's own database, and return the ids of all shipped orders.
pub async fn ship_an_order<F>(ship: impl Fn(i32) -> F + Send + Sync + 'static) -> Result<()>
where
    F: Future<Output = Result<Vec<i32>>> + Send + 'static,
{
    let folder = tempfile::tempdir()?;
    let queue = Queue::open(folder.path().join("jobs.db")).await?;
    let job = queue.job("ship", &2).save().await?;

    let handler = move |order: i32, _: Job| {
        let shipping = ship(order);
        async { Ok(shipping.await?) }
    };
    let worker = queue.process_fn("ship", 1, handler).await?;
    let shipped: Vec<i32> = job.result().await?;
    worker.close().await?;

    ensure!(shipped == [2], "only order 2 should be shipped, but the database has {shipped:?}");
    Ok(())
}

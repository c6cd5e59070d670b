//! Saves an order's row and the job that sends its receipt in one sqlx transaction, so that both exist or neither does.
//!
//! ```sh
//! export DATABASE_URL=postgres://localhost/shop
//! cargo run --example outbox -- order 10   # places ten orders, of which every fourth is declined
//! cargo run --example outbox -- work       # sends the receipts, until Ctrl-C
//! ```
//!
//! Kill either program, or the server, at any moment: each committed order keeps its job, and no other order has one.
//! A job can still fail, by using up its attempts or by losing three leases to workers that die. It then stays in the
//! store, and `pipeline jobs retry --type receipt --store "$DATABASE_URL"` queues it again.

use std::env;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use pipeline::jobs::{Backoff, Job, Queue};
use sqlx::PgPool;

/// The lock lets several programs start at once.
const CREATE_TABLES: &str = "
    SELECT pg_advisory_xact_lock(1);
    CREATE TABLE IF NOT EXISTS orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, cents bigint NOT NULL);
    CREATE TABLE IF NOT EXISTS receipts (order_id bigint PRIMARY KEY)";

#[tokio::main]
async fn main() -> Result<()> {
    let url = env::var("DATABASE_URL").context("set DATABASE_URL to a PostgreSQL database")?;
    let queue = Queue::open(&url).await?;
    let pool = PgPool::connect(&url).await?;
    sqlx::raw_sql(CREATE_TABLES).execute(&pool).await?;

    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [command, count] if command == "order" => {
            for number in 1..=count.parse::<i64>().context("COUNT is a number")? {
                if let Err(error) = place_order(&queue, &pool, number * 100).await {
                    eprintln!("An order failed: {error}");
                }
            }
            Ok(())
        }
        [command] if command == "work" => work(&queue, pool).await,
        _ => bail!("usage: outbox order COUNT | outbox work"),
    }
}

async fn place_order(queue: &Queue, pool: &PgPool, cents: i64) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let insert = sqlx::query_scalar("INSERT INTO orders (cents) VALUES ($1) RETURNING id").bind(cents);
    let order: i64 = insert.fetch_one(&mut *transaction).await?;

    let backoff = Backoff::exponential(Duration::from_millis(100)).capped(Duration::from_secs(60));
    queue.job("receipt", &order).attempts(20).backoff(backoff).save_in(&mut transaction).await?;

    if is_payment_accepted(cents).await {
        transaction.commit().await?;
        println!("Placed order {order}");
    } else {
        // The job goes with the order, and no worker has seen it.
        transaction.rollback().await?;
        println!("Declined order {order}");
    }
    Ok(())
}

/// Stands for a payment service, which takes a moment to answer.
async fn is_payment_accepted(cents: i64) -> bool {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..20))).await;
    cents % 400 != 0
}

async fn work(queue: &Queue, pool: PgPool) -> Result<()> {
    let send_receipt = move |order: i64, _: Job| {
        let pool = pool.clone();
        async move {
            // A job runs at least once, so a second run must do no harm.
            sqlx::query("INSERT INTO receipts VALUES ($1) ON CONFLICT DO NOTHING").bind(order).execute(&pool).await?;
            println!("Sent the receipt for order {order}");
            Ok(())
        }
    };
    let worker = queue.process_fn("receipt", 8, send_receipt).lease(Duration::from_secs(2)).await?;
    tokio::signal::ctrl_c().await?;
    Ok(worker.close().await?)
}

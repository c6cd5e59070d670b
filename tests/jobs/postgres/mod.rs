//! What only PostgreSQL offers or can get wrong, and the ways to reach it.

mod access;
mod enqueue;
mod faults;
mod load;
mod pgbouncer;
mod schema;
mod slow_commits;
mod tls;
mod transactions;

use pipeline::jobs::{Job, JobError, Listing, Queue, StoreError};
use tests::assert_has;
use tests::servers::Postgres;
use tokio_postgres::{Client, NoTls};

use crate::support::*;

/// Starts a server, and opens a queue on it.
async fn start() -> (Postgres, Queue) {
    let postgres = Postgres::start();
    let queue = Queue::open(postgres.url()).await.unwrap();
    (postgres, queue)
}

/// Connects as an application would.
async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Returns a connection in an open transaction.
async fn begin(postgres: &Postgres) -> Client {
    let client = connect(&postgres.url()).await;
    client.batch_execute("BEGIN").await.unwrap();
    client
}

async fn commit(client: &Client) {
    client.batch_execute("COMMIT").await.unwrap();
}

/// Waits until a statement is waiting for a lock.
async fn until_blocked(postgres: &Postgres) {
    until(async || postgres.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0").await;
}

/// Returns the ids of all jobs.
async fn ids(queue: &Queue) -> Vec<u64> {
    recount(queue).await.iter().map(|job| job.id).collect()
}

/// Opens a store that cannot be used now, without waiting for that to change.
async fn failure(url: &str) -> StoreError {
    match Queue::open(url).patience(ms(0)).await {
        Err(JobError::Store(error)) => error,
        other => panic!("{url} was not refused: {:?}", other.err()),
    }
}

/// Returns the message of a refusal that no waiting would end.
async fn refusal(url: &str) -> String {
    let error = failure(url).await;
    assert!(!matches!(error, StoreError::Unavailable { .. }), "{error}");
    error.to_string()
}

/// Checks that a job can be saved and run at that address.
async fn works(url: &str) {
    let queue = Queue::open(url).await.unwrap_or_else(|error| panic!("{url}: {error}"));
    let (worker, _) = echo(&queue, 1).await;
    within_time(async { assert_eq!(queue.job("work", &7).save().await.unwrap().result().await, Ok(7)) }).await;
    worker.close().await.unwrap();
}

/// Returns a line for each row of each of the store's tables, in a fixed order.
fn dump(postgres: &Postgres) -> String {
    postgres.sql(
        "SELECT format('SELECT %L, entry::text FROM pipeline.%I entry ORDER BY 2', tablename, tablename)
         FROM pg_tables WHERE schemaname = 'pipeline' ORDER BY tablename \\gexec",
    )
}

/// Makes tests of functions that start their own server. Each fails if it hangs.
macro_rules! with_postgres {
    ($($test:ident),* $(,)?) => {
        mod server {
            $(
                #[tokio::test]
                #[ignore = "needs postgresql"]
                async fn $test() {
                    crate::support::within_time(super::$test()).await;
                }
            )*
        }
    };
}
use with_postgres;

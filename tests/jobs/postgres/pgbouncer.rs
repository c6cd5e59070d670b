//! PgBouncer in transaction mode, which has neither `LISTEN` nor named statements.

use sqlx::{Connection, PgConnection};
use tests::servers::PgBouncer;

use super::*;

#[tokio::test]
#[ignore = "needs postgresql and pgbouncer"]
async fn the_queue_works_with_the_option_and_never_listens() {
    let postgres = Postgres::start_with(&["log_statement = all"], &[]);
    let pooler = PgBouncer::start(&postgres);
    within_time(save_and_work(&pooler, &format!("{}?pgbouncer=true", pooler.url()))).await;
    assert!(!postgres.log().lines().any(|line| line.contains(": LISTEN")));
}

#[tokio::test]
#[ignore = "needs postgresql and pgbouncer"]
async fn the_queue_works_without_the_option() {
    let postgres = Postgres::start();
    let pooler = PgBouncer::start(&postgres);
    within_time(save_and_work(&pooler, &pooler.url())).await;
}

/// Makes the store from two queues at once, and saves jobs in every way while both of them work.
async fn save_and_work(pooler: &PgBouncer, url: &str) {
    let (first, second) = tokio::try_join!(Queue::open(url), Queue::open(url)).unwrap();
    let workers = [echo(&first, 4).await, echo(&second, 4).await];
    let mut connection = PgConnection::connect(&pooler.url()).await.unwrap();
    let mut client = connect(&pooler.url()).await;
    for round in 0..10 {
        let mut transaction = connection.begin().await.unwrap();
        first.job("work", &round).save_in(&mut transaction).await.unwrap();
        let mut other_transaction = client.transaction().await.unwrap();
        second.job("work", &round).save_in(&mut other_transaction).await.unwrap();
        first.job("work", &round).idempotency_key(round.to_string()).save().await.unwrap();
        save(&second, 7).await;
        other_transaction.commit().await.unwrap();
        transaction.commit().await.unwrap();
    }
    drained(&first).await;
    assert_eq!((recount(&second).await.len(), first.counts().await.unwrap().complete), (100, 100));
    assert_eq!(workers[0].1.lines().len() + workers[1].1.lines().len(), 100);
}

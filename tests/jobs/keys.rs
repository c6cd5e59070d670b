//! Debouncing by key, and jobs with idempotency keys.

use pipeline::jobs::{JobError, Listing, ManualClock, State};

use crate::support::*;

on_every_store! {
    only_the_last_job_of_a_burst_runs_and_a_due_job_is_not_replaced,
    a_job_is_found_by_its_type_and_idempotency_key,
}

async fn only_the_last_job_of_a_burst_runs_and_a_due_job_is_not_replaced(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let job = |data: &str| queue.job("work", data).debounce("document", ms(1000));
    let stored = async || {
        let jobs = queue.list(Listing::all().of_type("work")).await.unwrap();
        Vec::from_iter(jobs.iter().map(|job| format!("{} {}", job.data::<String>().unwrap(), job.state)))
    };
    let replaced = job("first").save().await.unwrap();
    queue.job("other", &0).debounce("document", ms(1000)).save().await.unwrap();
    clock.advance(ms(900)).await;
    queue.save_all([job("second"), job("third")]).await.unwrap();
    assert_eq!(replaced.result::<()>().await, Err(JobError::NotFound(replaced.id())));
    clock.advance(ms(999)).await;
    assert_eq!(stored().await, ["third delayed"]);

    clock.advance(ms(1)).await;
    job("fourth").save().await.unwrap();
    assert_eq!(stored().await, ["third inactive", "fourth delayed"]);
    assert_eq!(queue.counts_of("other").await.unwrap().of(State::Inactive), 1);
    recount(&queue).await;
}

async fn a_job_is_found_by_its_type_and_idempotency_key(store: &Store) {
    let queue = store.open().await;
    let saved = queue.job("work", &7).idempotency_key("order-7").save().await.unwrap();
    let (_worker, _) = echo(&queue, 1).await;
    let found = queue.find_by_key("work", "order-7").await.unwrap().unwrap();
    assert_eq!((found.id(), found.result::<u32>().await), (saved.id(), Ok(7)));

    assert!(queue.find_by_key("work", "order-8").await.unwrap().is_none());
    assert!(queue.find_by_key("other", "order-7").await.unwrap().is_none());
    assert!(matches!(queue.find_by_key("work", "a\0").await, Err(JobError::Invalid(_))));
    queue.remove(saved.id()).await.unwrap();
    assert!(queue.find_by_key("work", "order-7").await.unwrap().is_none());
}

#[tokio::test]
#[ignore = "needs postgresql"]
async fn a_locked_key_fails_no_other_save_of_its_batch() {
    within_time(async {
        let store = Store::postgres();
        let queue = store.open().await;
        let (mut client, connection) = tokio_postgres::connect(&store.address, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        let mut transaction = client.transaction().await.unwrap();
        let job = |key: &str| queue.job("work", key).idempotency_key(key);
        let held = job("locked").save_in(&mut transaction).await.unwrap();

        // The three saves are queued before the writer runs, and so share a write.
        let others_and_commit = async {
            let (keyed, plain) = tokio::join!(job("free").save(), queue.job("work", "plain").save());
            assert_eq!(queue.ids(Listing::all()).await.unwrap(), [keyed.unwrap().id(), plain.unwrap().id()]);
            transaction.commit().await.unwrap();
        };
        let (waited, ()) = tokio::join!(job("locked").save(), others_and_commit);
        assert_eq!(waited.unwrap().id(), held.id());
        assert_eq!(queue.counts().await.unwrap().inactive, 3);
    })
    .await;
}

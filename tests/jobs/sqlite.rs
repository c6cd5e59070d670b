//! What only a SQLite file can get wrong.

use std::fs;

use pipeline::jobs::{JobError, Queue, StoreError, Synchronous};
use rusqlite::Connection;

use crate::support::*;

async fn refusal(address: &str) -> StoreError {
    match Queue::open(address).await {
        Err(JobError::Store(error)) => error,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_refused_and_left_as_it_is() {
    let (text, theirs, newer) = (Store::sqlite(), Store::sqlite(), Store::sqlite());
    fs::write(&text.address, "id,name\n1,a file that is longer than nothing\n").unwrap();
    Connection::open(&theirs.address).unwrap().execute_batch("CREATE TABLE jobs (title)").unwrap();
    Connection::open(&newer.address)
        .unwrap()
        .execute_batch("PRAGMA application_id = 0x706c4a51; PRAGMA user_version = 2")
        .unwrap();
    for (store, message) in [
        (text, "is not a database"),
        (theirs, "another program's"),
        (newer, "has format 2, and this program reads up to 1"),
    ] {
        let before = fs::read(&store.address).unwrap();
        let error = refusal(&store.address).await.to_string();
        assert!(error.contains(message) && error.contains(&store.address), "{error}");
        assert_eq!(fs::read(&store.address).unwrap(), before);
    }
}

#[tokio::test]
async fn an_address_that_is_no_store_is_refused_without_its_password() {
    for address in [
        "",
        ":memory:",
        "postgres://me:secret@127.0.0.1/db",
        "redis://me:secret/x@127.0.0.1",
        "redis:secret",
        "redis//:secret@127.0.0.1",
        "127.0.0.1:6379",
        "redis://127.0.0.1?secret=1",
    ] {
        let error = refusal(address).await;
        assert!(matches!(error, StoreError::Address(_)) && !error.to_string().contains("secret"), "{address}: {error}");
    }
    let store = Store::sqlite();
    assert!(refusal(&format!("{}/no/such/folder.db", store.address)).await.to_string().contains("no/such/folder.db"));
}

#[tokio::test]
async fn many_can_open_a_new_file_at_once() {
    let store = Store::sqlite();
    let open_and_save =
        async |_| save(&Queue::open(&store.address).synchronous(Synchronous::Normal).await.unwrap(), 1).await;
    futures_util::future::join_all((0..8).map(open_and_save)).await;
    assert_eq!(recount(&store.open().await).await.len(), 8);
}

#[tokio::test]
async fn a_full_file_refuses_jobs_and_keeps_those_that_it_has() {
    let store = Store::sqlite();
    let queue = Queue::open(&store.address).max_bytes(1 << 20).await.unwrap();
    let data = "x".repeat(400);
    let error = queue.save_all((0..5000).map(|_| queue.job("work", &data))).await.unwrap_err();
    let JobError::PartlySaved { saved, cause } = error else { panic!("{error}") };
    assert!(matches!(*cause, JobError::Store(StoreError::Full { .. })), "{cause}");
    assert_eq!(Vec::from_iter(recount(&queue).await.iter().map(|job| job.id)), saved);

    let _worker = echo(&queue, 50).await;
    within_time(drained(&queue)).await;
    assert_eq!(queue.counts().await.unwrap().complete, saved.len() as u64);
}

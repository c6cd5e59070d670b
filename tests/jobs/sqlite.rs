//! What only a SQLite file can get wrong.

use std::fs;
use std::process::Command;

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
        .execute_batch("PRAGMA application_id = 0x706c4a51; PRAGMA user_version = 99")
        .unwrap();
    for (store, message) in [
        (text, "is not a database"),
        (theirs, "another program's"),
        (newer, "has format 99, and this program reads up to 2"),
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
        "mysql://me:secret@127.0.0.1/db",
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

#[tokio::test]
async fn the_write_ahead_log_shrinks_once_its_reader_has_gone() {
    let store = Store::sqlite();
    let queue = store.open().await;
    let log_mebibytes = || fs::metadata(format!("{}-wal", store.address)).unwrap().len() >> 20;
    let reader = Connection::open(&store.address).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM jobs", [], |_| Ok(())).unwrap();
    let data = "x".repeat(1 << 20);
    queue.save_all((0..24).map(|_| queue.job("work", &data))).await.unwrap();
    assert!(log_mebibytes() >= 24);

    drop(reader);
    within_time(until(async || log_mebibytes() <= 16)).await;
    assert_eq!(queue.counts().await.unwrap().inactive, 24);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the right to make a mount namespace"]
fn jobs_can_be_removed_from_a_full_disk() {
    // The jobs fill the disk, and another program takes whatever they leave.
    let script = r#"
        set -e
        mount -t tmpfs -o size=24m tmpfs "$DISK" && cd "$DISK"
        job() { printf '"%0200000d"\n' 0; }
        for _ in $(seq 200); do job; done | "$PIPELINE" jobs add t >/dev/null && exit 1
        while job | "$PIPELINE" jobs add t >/dev/null; do :; done
        cat /dev/zero >filler && exit 1
        saved=$("$PIPELINE" jobs list | wc -l)
        [ "$saved" -gt 20 ]
        cat /dev/zero >>filler && exit 1
        "$PIPELINE" jobs remove $(seq "$saved")
        "$PIPELINE" jobs stats
        rm filler
        job | "$PIPELINE" jobs add t
    "#;
    let disk = tempfile::tempdir().unwrap();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script]);
    let output = command.env("DISK", disk.path()).env("PIPELINE", env!("CARGO_BIN_EXE_own-cli")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    tests::assert_has(String::from_utf8_lossy(&output.stdout), &[r#""inactiveCount":0"#]);
    tests::assert_has(String::from_utf8_lossy(&output.stderr), &["jobs.db is full"]);
}

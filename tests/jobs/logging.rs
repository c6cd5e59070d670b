//! Failures reach the application's log without any setting.

use std::io;
use std::process::{Command, Stdio};

use pipeline::jobs::{Backoff, Durable, DurableOptions, Job, State};
use pipeline::prelude::*;
use tracing::subscriber::DefaultGuard;

use crate::support::*;

on_every_store! {
    failed_attempts_are_warnings_and_the_last_is_an_error,
    lost_leases_and_outages_are_logged,
    an_error_that_reads_cancelled_is_a_failure,
}

struct Captured(Log);

impl io::Write for Captured {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.push(String::from_utf8_lossy(line).trim());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Collects what `tracing_subscriber::fmt()` prints on this thread.
fn capture() -> (Log, DefaultGuard) {
    let log = Log::default();
    let lines = log.clone();
    let subscriber =
        tracing_subscriber::fmt().with_ansi(false).without_time().with_writer(move || Captured(lines.clone()));
    (log, tracing::subscriber::set_default(subscriber.finish()))
}

async fn is_logged(log: &Log, parts: &[&str]) {
    until(async || log.lines().iter().any(|line| parts.iter().all(|part| line.contains(part)))).await;
}

async fn failed_attempts_are_warnings_and_the_last_is_an_error(store: &Store) {
    #[sink]
    async fn webhook() -> Result<(), pipeline::Error> {
        Err("no route".into())
    }
    let ((log, _subscriber), queue) = (capture(), store.open().await);
    let _worker = queue.process_fn("work", 1, async |_: u32, _: Job| Err::<(), _>("declined".into())).await.unwrap();
    queue.job("work", &0).attempts(2).save().await.unwrap();
    is_logged(&log, &["WARN", "job 1 of type `work` failed on attempt 1", "declined"]).await;
    is_logged(&log, &["ERROR", "job 1 of type `work` failed for good on attempt 2", "declined"]).await;

    let options = DurableOptions::new().attempts(2).backoff(Backoff::none());
    let orders = Pipeline::<u32>::builder("orders").sink(webhook.durable_with(&queue, options)).build().unwrap();
    orders.run(0).await.unwrap();
    is_logged(&log, &["WARN", "job 2 of type `orders/webhook`", "no route"]).await;
    is_logged(&log, &["ERROR", "job 2 of type `orders/webhook`", "no route"]).await;
}

async fn lost_leases_and_outages_are_logged(store: &Store) {
    let ((log, _subscriber), queue) = (capture(), store.open().await);
    save(&queue, 2).await;
    rig(store, "hang").lines.reaches(2).await;
    is_logged(&log, &["WARN", "jobs of type `work` lost their lease", "1"]).await;

    let outage = store.outage();
    is_logged(&log, &["WARN", "cannot use its store", "unavailable"]).await;
    drop(outage);
    is_logged(&log, &["can use its store again"]).await;
}

async fn an_error_that_reads_cancelled_is_a_failure(store: &Store) {
    let queue = store.open().await;
    let _worker = queue.process_fn("work", 1, async |_: u32, _: Job| Err::<(), _>("cancelled".into())).await.unwrap();
    let failed = when(&save(&queue, 1).await[0], State::Failed).await;
    assert_eq!((failed.error.as_deref(), failed.is_cancelled()), (Some("cancelled"), false));

    let id = queue.job("other", &0).save().await.unwrap().id();
    queue.cancel(id).await.unwrap();
    assert!(queue.record(id).await.unwrap().is_cancelled());
    queue.retry(id).await.unwrap();
    queue.set_state(id, State::Failed).await.unwrap();
    assert!(!queue.record(id).await.unwrap().is_cancelled());
}

#[tokio::test]
async fn the_command_prints_failures_on_stderr() {
    let store = Store::sqlite();
    let job = store.open().await.job("work", &0).attempts(2).save().await.unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.args(["jobs", "--store", &store.address, "work", "work", "--", "false"]).stderr(Stdio::piped());
    let mut worker = Process::start(&mut command);
    within_time(async { drop(when(&job, State::Failed).await) }).await;
    let stderr = worker.child.stderr.take().unwrap();
    drop(worker);
    let printed = io::read_to_string(stderr).unwrap();
    tests::assert_has(
        printed,
        &["job 1 of type `work` failed on attempt 1", "failed for good on attempt 2: the command"],
    );
}

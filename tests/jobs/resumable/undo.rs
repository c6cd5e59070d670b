//! Undoing a resumable run: after its last attempt, and when it is cancelled.

use pipeline::jobs::{Resumable, State, sleep, wait_for};
use tests::assert_has;

use super::*;
use crate::support::*;

on_every_store!(
    steps_are_undone_once_after_the_last_attempt,
    a_waiting_job_is_undone_before_its_cancel_ends_it,
    a_step_that_runs_during_a_cancel_is_recorded_and_undone,
    an_undo_is_retried_and_one_that_is_given_up_is_visible,
    a_step_that_keeps_killing_its_worker_is_followed_by_the_undos,
);

/// Starts a pipeline with two steps that can be undone. The refund fails that often.
fn saga(log: &Log, refund_failures: usize) -> pipeline::Builder<()> {
    Pipeline::builder("work")
        .step(logged(log, "reserve").undo_with(failing(log, "release", 0)))
        .step(logged(log, "charge").undo_with(failing(log, "refund", refund_failures)))
        .resumable()
}

async fn steps_are_undone_once_after_the_last_attempt(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    harness.process("work", saga(&log, 0).sink(failing(&log, "mail", 2)).build().unwrap()).await.unwrap();
    let job = start(&harness, 2).await;
    assert_eq!(log.lines(), ["reserve", "charge", "mail", "mail", "refund", "release"]);
    assert_eq!(error_of(&job).await, "sink `mail` of pipeline `work` failed: it is down");
    let statuses: Vec<_> = statuses(&job).await.into_iter().map(|(_, status)| status).collect();
    assert_eq!(statuses, [StepStatus::Undone, StepStatus::Undone, StepStatus::Failed]);

    let first_uid = result_of(&job, "charge").await;
    harness.queue().retry(job.id()).await.unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(log.lines()[6..], ["reserve", "charge", "mail"]);
    assert_ne!(result_of(&job, "charge").await, first_uid);
}

async fn a_waiting_job_is_undone_before_its_cancel_ends_it(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let pipeline = saga(&log, 0).step(wait_for::<u32>("paid")).on_error(|_| Ok(()));
    harness.process("work", pipeline.build().unwrap()).await.unwrap();
    let (queue, job) = (harness.queue(), start(&harness, 1).await);
    queue.pause("work").await.unwrap();
    queue.cancel(job.id()).await.unwrap();
    queue.cancel(job.id()).await.unwrap();
    let record = job.record().await.unwrap();
    assert_eq!((record.state, record.is_cancelling), (State::Inactive, true));

    queue.resume("work").await.unwrap();
    assert_has(job.result::<()>().await.unwrap_err(), &["failed: cancelled"]);
    assert_eq!(log.lines(), ["reserve", "charge", "refund", "release"]);
    let record = job.record().await.unwrap();
    assert_eq!((record.is_cancelled(), record.is_cancelling, record.attempts), (true, false, 0));
}

#[step]
async fn cancel_own_job(job: &Job) -> Result<u32, Error> {
    job.queue().cancel(job.id()).await?;
    job.cancelled().await;
    pause(20).await;
    Ok(1)
}

async fn a_step_that_runs_during_a_cancel_is_recorded_and_undone(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let pipeline = Pipeline::<()>::builder("work").step(cancel_own_job.undo_with(failing(&log, "refund", 0)));
    harness.process("work", pipeline.step(logged(&log, "later")).resumable().build().unwrap()).await.unwrap();
    assert!(start(&harness, 1).await.record().await.unwrap().is_cancelled());
    assert_eq!(log.lines(), ["refund"]);
}

async fn an_undo_is_retried_and_one_that_is_given_up_is_visible(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let refused = step_fn("ship", |_| Err::<(), _>(Error::permanent("no such street")));
    harness.process("work", saga(&log, 3).step(refused).build().unwrap()).await.unwrap();
    let job = harness.queue().job("work", &()).attempts(3).backoff(Backoff::fixed(HOUR)).save().await.unwrap();
    harness.advance(HOUR).await.unwrap();
    assert_eq!(waiting_of(&job).await, "the next attempt of the undo `refund`");
    assert_eq!(log.lines(), ["reserve", "charge", "refund", "refund"]);

    harness.advance(HOUR).await.unwrap();
    assert_eq!(log.lines()[4..], ["refund", "release"]);
    let failure = "step `ship` of pipeline `work` failed: no such street";
    assert_eq!(error_of(&job).await, format!("{failure}; and undo `refund` failed: it is down"));
    let undo = harness.queue().steps(job.id()).await.unwrap().remove(1).undo.unwrap();
    assert_eq!((undo.id.as_str(), undo.status, undo.failures), ("refund", StepStatus::Failed, 3));

    harness.queue().retry(job.id()).await.unwrap();
    harness.settle().await.unwrap();
    assert_eq!((&log.lines()[6..], error_of(&job).await), (&["refund".to_owned()][..], failure.to_owned()));
}

async fn a_step_that_keeps_killing_its_worker_is_followed_by_the_undos(store: &Store) {
    let job = store.open().await.job("deadly", &()).save().await.unwrap();
    let mut lines = Vec::new();
    while job.record().await.unwrap().state != State::Failed {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_rig"));
        let mut worker = Process::start(command.args(["deadly", &store.address, "1"]));
        let has_failed = async || job.record().await.unwrap().state == State::Failed;
        until(async || worker.child.try_wait().unwrap().is_some() || has_failed().await).await;
        lines.extend(worker.kill());
    }
    assert_has(error_of(&job).await, &["its lease was lost 3 times"]);
    assert_eq!(lines, ["0", "1", "1", "1", "undo 0"]);
}

#[tokio::test]
async fn a_cancel_stops_a_step_that_hangs() {
    let (harness, log) = (harness().await, Log::default());
    let hanging = step_fn_async("hang", |_| std::future::pending::<Result<(), Error>>());
    harness.process("work", saga(&log, 0).step(hanging).build().unwrap()).await.unwrap();
    let job = harness.queue().job("work", &()).save().await.unwrap();
    until(async || statuses(&job).await.len() == 2).await;
    harness.queue().cancel(job.id()).await.unwrap();
    job.result::<()>().await.unwrap_err();
    assert_eq!(log.lines(), ["reserve", "charge", "refund", "release"]);
}

#[tokio::test]
async fn the_pipelines_handlers_come_after_the_undos_even_in_another_attempt() {
    for restarts in [Restarts::Never, Restarts::AfterEveryStep] {
        let (harness, log) = (Harness::new(restarts).await.unwrap(), Log::default());
        let seen = log.clone();
        let pipeline = saga(&log, 0).step(wait_for::<u32>("paid").timeout(HOUR)).on_error(move |error| {
            seen.push(format!("{:?} {:?}", error.component().map(ComponentTag::id), error.fault()));
            Ok(())
        });
        harness.process("work", pipeline.build().unwrap()).await.unwrap();
        let job = start(&harness, 3).await;
        harness.advance(HOUR).await.unwrap();
        job.result::<()>().await.unwrap();
        assert_eq!(log.lines()[2..], ["refund", "release", r#"Some("paid") Some(TimedOut { after: 3600s })"#]);
    }
}

#[tokio::test]
async fn a_ttl_that_ends_the_last_attempt_is_followed_by_the_undos_and_the_hook() {
    let (store, log) = (Store::sqlite(), Log::default());
    let (queue, seen) = (store.open().await, log.clone());
    let hanging = sink_fn_async("hang", |_| std::future::pending());
    let worker = queue.process("work", 1, saga(&log, 0).sink(hanging).build().unwrap());
    let hook = move |_, error: Error| {
        seen.push(error);
        async { Ok(()) }
    };
    let _worker = worker.on_final_failure(hook).await.unwrap();
    let job = queue.job("work", &()).ttl(ms(1000)).attempts(2).save().await.unwrap();
    job.result::<()>().await.unwrap_err();
    assert_eq!(log.lines(), ["reserve", "charge", "refund", "release", "it ran past its ttl of 1s"]);
}

#[tokio::test]
async fn a_blocking_step_that_succeeds_after_its_timeout_is_undone() {
    let (harness, log) = (harness().await, Log::default());
    let slow = step_fn("slow", |_| {
        std::thread::sleep(ms(300));
        Ok(41_u32)
    });
    let seen = log.clone();
    let undo = sink_fn("undo", move |call| {
        seen.push(call.current::<u32>()?);
        Ok(())
    });
    let slow = slow.saved().blocking().wrap(Timeout::after(ms(50))).on_error(|_| Ok(0)).undo_with(undo);
    let pipeline = Pipeline::<()>::builder("work").step(slow).step(sleep("nap", HOUR)).sink(failing(&log, "mail", 1));
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    start(&harness, 1).await;
    harness.advance(HOUR).await.unwrap();
    assert_eq!(log.lines(), ["mail", "41"]);
}

struct Lock(&'static str);

#[step]
fn take_lock(#[state] log: &Log) -> Lock {
    log.push("lock");
    Lock("the key")
}

#[sink]
fn unlock(#[current] lock: &Lock, #[state] log: &Log) {
    log.push(lock.0);
}

#[tokio::test]
async fn an_unsaved_result_is_made_again_for_its_undo() {
    let (harness, log) = (harness().await, Log::default());
    let pipeline = Pipeline::<()>::builder("work").state(log.clone()).step(take_lock.rerun().undo_with(unlock));
    harness.process("work", pipeline.step(sleep("nap", HOUR)).resumable().build().unwrap()).await.unwrap();
    let job = start(&harness, 1).await;
    harness.queue().cancel(job.id()).await.unwrap();
    job.result::<()>().await.unwrap_err();
    assert_eq!(log.lines(), ["lock", "lock", "the key"]);
}

#[tokio::test]
async fn a_call_that_a_cancel_drops_is_listed_with_its_uid() {
    #[step]
    async fn hang(call: &ComponentTag, #[state] log: &Log) {
        log.push(call.uid());
        std::future::pending().await
    }

    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    let open = step_fn("open", |_| Ok(())).undo_with(failing(&log, "close", 0));
    let builder = Pipeline::<()>::builder("work").state(log.clone()).step(open).step(hang);
    let _worker = queue.process("work", 1, builder.resumable().build().unwrap()).await.unwrap();
    let job = queue.job("work", &()).save().await.unwrap();
    let uid = log.reaches(1).await.remove(0);
    queue.cancel(job.id()).await.unwrap();
    job.result::<()>().await.unwrap_err();
    let steps = queue.steps(job.id()).await.unwrap();
    assert_has(steps[1].error.as_ref().unwrap(), &[&uid, "was interrupted, and may have had its effect"]);
}

#[tokio::test]
async fn a_cancel_waits_for_a_slow_call_that_has_an_undo() {
    #[step]
    async fn slow_charge(job: &Job, #[state] log: &Log) {
        log.push("start");
        job.cancelled().await;
        tokio::time::sleep(Duration::from_secs(3)).await;
        log.push("charge");
    }

    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    let charge = slow_charge.undo_with(failing(&log, "refund", 0));
    let builder = Pipeline::<()>::builder("work").state(log.clone()).step(charge).sink(failing(&log, "mail", 0));
    let _worker = queue.process("work", 1, builder.resumable().build().unwrap()).await.unwrap();
    let job = queue.job("work", &()).save().await.unwrap();
    log.reaches(1).await;
    queue.cancel(job.id()).await.unwrap();
    job.result::<()>().await.unwrap_err();
    assert_eq!(log.lines(), ["start", "charge", "refund"]);
}

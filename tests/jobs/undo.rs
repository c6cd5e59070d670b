//! Undo in jobs: when an attempt is undone, and which uids the next attempt gets.

use std::collections::HashSet;
use std::process::Command;
use std::sync::Arc;

use pipeline::jobs::{Durable, DurableOptions, Job, ManualClock, Queue, State};
use pipeline::prelude::*;
use pipeline::{Builder, Call, Completion, Error, Observer, RunObserver, Tags};
use tests::assert_has;
use tokio::sync::Semaphore;

use crate::support::*;

on_every_store! {
    a_failed_attempt_is_undone_before_the_next_starts,
    only_undone_steps_get_new_uids_in_another_worker_and_after_a_retry,
    only_the_objects_that_were_undone_get_new_uids,
    a_step_of_a_nested_pipeline_gets_a_new_uid,
    a_step_of_a_recovery_pipeline_gets_a_new_uid,
    a_cancelled_job_is_undone_and_its_retry_gets_new_uids,
    an_attempt_past_its_ttl_is_undone,
    an_attempt_whose_background_sink_fails_is_undone,
    an_attempt_whose_sinks_outlast_its_ttl_is_undone,
    an_attempt_whose_batch_hangs_ends_at_its_ttl_and_is_undone,
    a_nested_pipeline_that_timed_out_is_undone_before_its_retry_which_gets_a_new_uid,
    a_closing_worker_undoes_a_job_before_it_gives_the_job_back,
    an_attempt_that_lost_its_lease_leaves_its_steps_to_the_next,
    a_job_that_is_requeued_while_it_runs_is_not_undone,
    a_job_that_an_operator_completes_is_not_undone,
    an_attempt_that_starts_during_an_undo_gets_a_new_uid_for_that_step_only,
    an_undo_that_fails_after_a_requeue_leaves_its_step_the_same_uid,
    an_undo_waits_for_the_end_of_an_outage,
    a_recovery_whose_background_sink_fails_is_undone,
    an_attempt_without_its_promised_result_is_undone,
    entries_go_with_their_job,
    a_job_that_is_removed_while_it_runs_is_undone_and_leaves_no_counts,
    a_durable_undo_is_stored_and_gives_its_step_a_new_uid,
}

const MINUTE: u64 = 60_000;

fn orders(log: &Log) -> Builder<u32> {
    Pipeline::builder("orders").state(log.clone())
}

/// Logs a call as `ID UID`.
fn note(log: &Log, me: &ComponentTag) {
    log.push(format!("{} {}", me.id(), me.uid()));
}

#[step]
fn charge(#[state] log: &Log, me: &ComponentTag) {
    note(log, me);
}

/// Takes a while, so that an attempt that did not wait for it would overtake it.
#[sink]
async fn refund(#[state] log: &Log, me: &ComponentTag) {
    pause(30).await;
    note(log, me);
}

#[step]
fn fail(#[state] log: &Log, me: &ComponentTag) -> Result<(), Error> {
    note(log, me);
    Err("out of stock".into())
}

#[step]
async fn stall(#[state] log: &Log, me: &ComponentTag) {
    note(log, me);
    std::future::pending().await
}

#[sink(background)]
fn broken_mail() -> Result<(), Error> {
    Err("the mail server is down".into())
}

/// Holds calls back until the test closes it.
type Gate = Arc<Semaphore>;

fn gate() -> Gate {
    Arc::new(Semaphore::new(0))
}

#[step]
async fn wait(#[state] gate: &Gate) {
    drop(gate.acquire().await);
}

fn succeeding(log: &Log) -> Builder<u32> {
    orders(log).step(charge.undo_with(refund))
}

fn failing(log: &Log) -> Builder<u32> {
    orders(log).step(charge.undo_with(refund)).step(fail)
}

fn stalling(log: &Log) -> Builder<u32> {
    orders(log).step(charge.undo_with(refund)).step(stall)
}

fn ids(calls: &[String]) -> Vec<&str> {
    calls.iter().map(|call| call.split(' ').next().unwrap()).collect()
}

/// Returns the ids of the calls in `later` whose uids are not in `earlier`.
fn renewed<'a>(earlier: &[String], later: &'a [String]) -> Vec<&'a str> {
    let earlier: HashSet<_> = earlier.iter().collect();
    later.iter().filter(|call| !earlier.contains(call)).map(|call| call.split(' ').next().unwrap()).collect()
}

/// Lets a new worker on a new connection make one attempt of a ready job, and returns the attempt's calls.
async fn attempt(store: &Store, clock: &ManualClock, job: &Job, build: impl Fn(&Log) -> Builder<u32>) -> Vec<String> {
    when(job, State::Inactive).await;
    let log = Log::default();
    let worker = store.open_on(clock).await.process("work", 1, build(&log).build().unwrap()).await.unwrap();
    log.reaches(1).await;
    worker.close().await.unwrap();
    log.lines()
}

/// Makes the two attempts of a new job with that data, each in its own worker, and returns the calls of each.
async fn two_attempts(store: &Store, data: u32, build: impl Fn(&Log) -> Builder<u32>) -> [Vec<String>; 2] {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &data).attempts(2).backoff(Backoff::fixed(ms(MINUTE))).save().await.unwrap();
    let first = attempt(store, &clock, &job, &build).await;
    clock.advance(ms(MINUTE)).await;
    [first, attempt(store, &clock, &job, &build).await]
}

/// Returns how many rows or fields the store has for undo counts.
fn stored_undo_entries(store: &Store) -> usize {
    if let Some(postgres) = &store.postgres {
        return postgres.sql("SELECT count(*) FROM pipeline.entries").parse().unwrap();
    }
    let Some(redis) = &store.redis else {
        let file = store.sqlite_connection();
        return file.query_row("SELECT count(*) FROM entries", [], |row| row.get::<_, u32>(0)).unwrap() as usize;
    };
    let ask = |command: [&str; 2]| {
        let output = Command::new("redis-cli").args(["-p", &redis.port.to_string()]).args(command).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let key = ask(["KEYS", "*jobs:jobs"]);
    ask(["HKEYS", key.trim()]).lines().filter(|field| field.contains(":u")).count()
}

async fn a_failed_attempt_is_undone_before_the_next_starts(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).attempts(3).save().await.unwrap();
    let _worker = queue.process("work", 4, failing(&log).build().unwrap()).await.unwrap();
    when(&job, State::Failed).await;
    let calls = log.lines();
    assert_eq!(ids(&calls), ["charge", "fail", "refund"].repeat(3));
    assert_eq!(renewed(&calls[..3], &calls[3..6]), ["charge", "refund"]);
    assert_eq!(renewed(&calls[..6], &calls[6..]), ["charge", "refund"]);
}

async fn only_undone_steps_get_new_uids_in_another_worker_and_after_a_retry(store: &Store) {
    #[sink]
    fn broken_release(#[state] log: &Log, me: &ComponentTag) -> Result<(), Error> {
        note(log, me);
        Err("the warehouse is down".into())
    }
    let build = |log: &Log| {
        orders(log)
            .step(charge.undo_with(refund))
            .step(charge.with_id("look"))
            .step(charge.with_id("reserve").undo_with(broken_release))
            .step(fail.undo_with(refund.with_id("never")))
    };
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &0).attempts(2).backoff(Backoff::fixed(ms(MINUTE))).save().await.unwrap();
    let first = attempt(store, &clock, &job, build).await;
    assert_eq!(ids(&first), ["charge", "look", "reserve", "fail", "broken_release", "refund"]);

    clock.advance(ms(MINUTE)).await;
    let second = attempt(store, &clock, &job, build).await;
    assert_eq!((ids(&second), renewed(&first, &second)), (ids(&first), vec!["charge", "refund"]));
    let error = when(&job, State::Failed).await.error.unwrap();
    assert_has(error, &["out of stock", "undo `broken_release` failed: the warehouse is down"]);

    queue.retry(job.id()).await.unwrap();
    let third = attempt(store, &clock, &job, build).await;
    assert_eq!(renewed(&[first, second].concat(), &third), ["charge", "refund"]);
}

async fn only_the_objects_that_were_undone_get_new_uids(store: &Store) {
    /// Fails for the last object.
    #[step]
    fn book(#[input] seats: &u32, #[object] seat: &u32, #[state] log: &Log, me: &ComponentTag) -> Result<(), Error> {
        log.push(format!("book-{seat} {}", me.uid()));
        if seat == seats { Err("taken".into()) } else { Ok(()) }
    }
    #[sink]
    fn unbook(#[object] seat: &u32, #[state] log: &Log, me: &ComponentTag) {
        log.push(format!("unbook-{seat} {}", me.uid()));
    }
    let build = |log: &Log| orders(log).index_with(|&seats: &u32| (1..=seats).collect()).step(book.undo_with(unbook));
    let [first, second] = two_attempts(store, 3, build).await;
    assert_eq!(ids(&second), ["book-1", "book-2", "book-3", "unbook-2", "unbook-1"]);
    assert_eq!(renewed(&first, &second), ["book-1", "book-2", "unbook-2", "unbook-1"]);

    // Redis returns this many counts in several pages.
    let [first, second] = two_attempts(store, 1101, |log| build(log).side_by_side(100)).await;
    let renewed = renewed(&first, &second);
    assert_eq!((second.len(), renewed.len(), renewed.contains(&"book-1101")), (2201, 2200, false));
}

async fn a_step_of_a_nested_pipeline_gets_a_new_uid(store: &Store) {
    let payment = |log: &Log| {
        let payment = Pipeline::<u32>::builder("payment").state(log.clone());
        payment.step(charge.with_id("look")).step(charge.undo_with(refund))
    };
    let fails_outside = |log: &Log| orders(log).step(payment(log).build().unwrap()).step(fail);
    let fails_inside = |log: &Log| orders(log).step(payment(log).step(fail).build().unwrap());
    for [first, second] in [two_attempts(store, 0, fails_outside).await, two_attempts(store, 0, fails_inside).await] {
        assert_eq!(ids(&second), ["look", "charge", "fail", "refund"]);
        assert_eq!(renewed(&first, &second), ["charge", "refund"]);
    }
}

async fn a_step_of_a_recovery_pipeline_gets_a_new_uid(store: &Store) {
    let build = |log: &Log| {
        let recovery = Pipeline::builder("recovery").state(log.clone()).step(charge.undo_with(refund)).step(fail);
        orders(log).step(fail.with_id("ship")).recover_with(recovery.build().unwrap())
    };
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &0).save().await.unwrap();
    let first = attempt(store, &clock, &job, build).await;
    queue.retry(job.id()).await.unwrap();
    let second = attempt(store, &clock, &job, build).await;
    assert_eq!(ids(&second), ["ship", "charge", "fail", "refund"]);
    assert_eq!(renewed(&first, &second), ["charge", "refund"]);
}

async fn a_cancelled_job_is_undone_and_its_retry_gets_new_uids(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).save().await.unwrap();
    for calls in [2, 5] {
        let worker = store.open().await.process("work", 1, stalling(&log).build().unwrap()).await.unwrap();
        log.reaches(calls).await;
        queue.cancel(job.id()).await.unwrap();
        worker.close().await.unwrap();
        assert!(job.record().await.unwrap().is_cancelled());
        queue.retry(job.id()).await.unwrap();
    }
    let calls = log.lines();
    assert_eq!(ids(&calls), ["charge", "stall", "refund"].repeat(2));
    assert_eq!(renewed(&calls[..3], &calls[3..]), ["charge", "refund"]);
}

async fn an_attempt_past_its_ttl_is_undone(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).attempts(2).ttl(ms(300)).save().await.unwrap();
    let _worker = queue.process("work", 2, stalling(&log).build().unwrap()).await.unwrap();
    assert_has(when(&job, State::Failed).await.error.unwrap(), &["ttl of 300ms"]);
    let calls = log.lines();
    assert_eq!(ids(&calls), ["charge", "stall", "refund"].repeat(2));
    assert_eq!(renewed(&calls[..3], &calls[3..]), ["charge", "refund"]);
}

/// Runs a job until both of its attempts have failed, checks that each was undone, and returns the job's error.
async fn fail_and_undo_twice(store: &Store, ttl: u64, build: impl Fn(&Log) -> Builder<u32>) -> String {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).attempts(2).ttl(ms(ttl)).save().await.unwrap();
    let worker = queue.process("work", 2, build(&log).build().unwrap()).await.unwrap();
    let error = when(&job, State::Failed).await.error.unwrap();
    // Closing reports the failures of background sinks once more.
    let _ = worker.close().await;
    let calls = log.lines();
    assert_eq!(ids(&calls), ["charge", "refund"].repeat(2));
    assert_eq!(renewed(&calls[..2], &calls[2..]), ["charge", "refund"]);
    error
}

/// Lets a worker take a new job until it has failed.
async fn fail_job(store: &Store, handler: impl pipeline::jobs::Handler) {
    let queue = store.open_on(&ManualClock::new()).await;
    let job = queue.job("work", &0).attempts(1).save().await.unwrap();
    let worker = queue.process("work", 1, handler).await.unwrap();
    when(&job, State::Failed).await;
    worker.close().await.unwrap();
}

async fn a_recovery_whose_background_sink_fails_is_undone(store: &Store) {
    let log = Log::default();
    let backup = Pipeline::<RunError>::builder("backup").state(log.clone()).step(charge.undo_with(refund));
    let backup = backup.sink(broken_mail).build().unwrap();
    fail_job(store, orders(&log).step(fail).recover_with(backup).build().unwrap()).await;
    assert_eq!(ids(&log.lines()), ["fail", "charge", "refund"]);
}

async fn an_attempt_without_its_promised_result_is_undone(store: &Store) {
    let log = Log::default();
    let stop = step_fn("stop", |_| Ok(true)).evaluate(|_| Strategy::Stop);
    let builder = succeeding(&log).step(stop).step(step_fn("total", |_| Ok(7_u64)));
    fail_job(store, builder.returning::<u64>().build().unwrap()).await;
    assert_eq!(ids(&log.lines()), ["charge", "refund"]);
}

async fn an_attempt_whose_background_sink_fails_is_undone(store: &Store) {
    #[derive(Clone, Default)]
    struct EndedCalls(Log);
    impl Observer for EndedCalls {
        fn run_started(&self, _: &Output, _: &Tags) -> Option<Arc<dyn RunObserver>> {
            Some(Arc::new(self.clone()))
        }
    }
    impl RunObserver for EndedCalls {
        fn call_ended(&self, call: &Call<'_>, _: &Completion<'_>) {
            self.0.push(call.id());
        }

        fn run_ended(&self, _: &Completion<'_>) {}
    }
    let ended = EndedCalls::default();
    let build = |log: &Log| succeeding(log).sink(broken_mail).observer(ended.clone());
    assert_has(fail_and_undo_twice(store, MINUTE, build).await, &["the mail server is down"]);
    assert_eq!(ended.0.lines(), ["charge", "broken_mail", "refund"].repeat(2));
}

async fn an_attempt_whose_sinks_outlast_its_ttl_is_undone(store: &Store) {
    #[sink]
    async fn slow_mail() {
        pause(350).await;
    }
    for is_background in [true, false] {
        let sink = || if is_background { slow_mail.background() } else { slow_mail.foreground() };
        assert_has(fail_and_undo_twice(store, 300, |log| succeeding(log).sink(sink())).await, &["ttl of 300ms"]);
    }
}

async fn an_attempt_whose_batch_hangs_ends_at_its_ttl_and_is_undone(store: &Store) {
    #[step]
    async fn hang_all(#[input] _orders: Batch<'_, u32>) {
        std::future::pending().await
    }
    let build = |log: &Log| succeeding(log).step(hang_all.undo_with(refund.with_id("never")));
    assert_has(fail_and_undo_twice(store, 300, build).await, &["ttl of 300ms"]);
}

async fn a_nested_pipeline_that_timed_out_is_undone_before_its_retry_which_gets_a_new_uid(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).save().await.unwrap();
    let payment = stalling(&log).build().unwrap().wrap(Timeout::after(ms(20)));
    let pipeline =
        Pipeline::<u32>::builder("outer").step(payment.wrap(Retry::attempts(2).backoff(Backoff::fixed(ms(0)))));
    let _worker = queue.process("work", 1, pipeline.build().unwrap()).await.unwrap();
    when(&job, State::Failed).await;
    let calls = log.lines();
    assert_eq!(ids(&calls), ["charge", "stall", "refund"].repeat(2));
    assert_eq!(renewed(&calls[..3], &calls[3..]), ["charge", "refund"]);
}

async fn a_closing_worker_undoes_a_job_before_it_gives_the_job_back(store: &Store) {
    let (clock, log) = (ManualClock::new(), Log::default());
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &0).save().await.unwrap();
    let leaving = queue.process("work", 1, stalling(&log).build().unwrap()).close_timeout(ms(0)).await.unwrap();
    log.reaches(2).await;
    let _next = store.open_on(&clock).await.process("work", 1, stalling(&log).build().unwrap()).await.unwrap();
    leaving.close().await.unwrap();
    let calls = log.reaches(5).await;
    assert_eq!(ids(&calls), ["charge", "stall", "refund", "charge", "stall"]);
    assert_eq!(renewed(&calls[..3], &calls[3..]), ["charge"]);
    assert_eq!(job.record().await.unwrap().attempts, 0);
}

async fn an_attempt_that_lost_its_lease_leaves_its_steps_to_the_next(store: &Store) {
    for ending in ["complete", "removed on completion", "failed in a background sink"] {
        // The stalled worker's clock stands still and it gets no hints, so it renews no lease.
        let (stopped_clock, clock) = (ManualClock::new(), ManualClock::new());
        let (queue, log, gate) = (store.open_on(&clock).await, Log::default(), gate());
        let job = queue.job(ending, &0);
        let job = if ending == "removed on completion" { job.remove_on_complete() } else { job };
        let job = job.save().await.unwrap();
        let pipeline = succeeding(&log).state(gate.clone()).step(wait).step(fail).build().unwrap();
        let stalled_queue = Queue::open(&store.address).clock(&stopped_clock).without_wake_ups().await.unwrap();
        let stalled = stalled_queue.process(ending, 1, pipeline).lease(ms(1000)).await.unwrap();
        log.reaches(1).await;
        clock.advance(ms(4000)).await;
        assert_eq!(when(&job, State::Inactive).await.lost_leases, 1, "{ending}");

        let pipeline = match ending {
            "failed in a background sink" => succeeding(&log).sink(broken_mail).build(),
            _ => succeeding(&log).build(),
        };
        let next = queue.process(ending, 1, pipeline.unwrap()).await.unwrap();
        drained(&queue).await;
        next.close().await.unwrap();
        let before = log.lines();
        gate.close();
        stalled.close().await.unwrap();

        // The next attempt undoes its own charge if it fails. The stalled attempt undoes nothing in any case.
        let has_failed = ending == "failed in a background sink";
        assert_eq!(ids(&before), ["charge", "charge", "refund"][..if has_failed { 3 } else { 2 }], "{ending}");
        assert_eq!(before[0], before[1], "{ending}");
        assert!(!ids(&log.lines()[before.len()..]).contains(&"refund"), "{ending}");
        assert_eq!(stored_undo_entries(store) > 0, has_failed, "{ending}");
    }
}

async fn a_job_that_is_requeued_while_it_runs_is_not_undone(store: &Store) {
    let (clock, log) = (ManualClock::new(), Log::default());
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &0).save().await.unwrap();
    let worker = queue.process("work", 1, stalling(&log).build().unwrap()).await.unwrap();
    log.reaches(2).await;
    queue.pause("work").await.unwrap();
    queue.set_state(job.id(), State::Inactive).await.unwrap();
    worker.close().await.unwrap();
    let first = log.lines();
    assert_eq!(ids(&first), ["charge", "stall"]);

    queue.resume("work").await.unwrap();
    assert_eq!(attempt(store, &clock, &job, succeeding).await, first[..1]);
    assert_eq!(job.result().await, Ok(()));
}

async fn a_job_that_an_operator_completes_is_not_undone(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).save().await.unwrap();
    let worker = queue.process("work", 1, stalling(&log).build().unwrap()).await.unwrap();
    log.reaches(2).await;
    queue.set_state(job.id(), State::Complete).await.unwrap();
    worker.close().await.unwrap();
    assert_eq!(ids(&log.lines()), ["charge", "stall"]);
}

async fn an_attempt_that_starts_during_an_undo_gets_a_new_uid_for_that_step_only(store: &Store) {
    #[sink]
    async fn slow_refund(#[state] log: &Log, #[state] gate: &Gate, me: &ComponentTag) {
        note(log, me);
        drop(gate.acquire().await);
    }
    let (clock, log, gate) = (ManualClock::new(), Log::default(), gate());
    let build = |log: &Log| {
        let reserve = charge.with_id("reserve").undo_with(refund.with_id("release"));
        orders(log).state(gate.clone()).step(reserve).step(charge.undo_with(slow_refund))
    };
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &0).save().await.unwrap();
    let worker = queue.process("work", 1, build(&log).step(fail).build().unwrap()).await.unwrap();
    log.reaches(4).await;
    queue.set_state(job.id(), State::Inactive).await.unwrap();
    let second = attempt(store, &clock, &job, build).await;
    gate.close();
    worker.close().await.unwrap();

    let first = log.lines();
    assert_eq!(ids(&first), ["reserve", "charge", "fail", "slow_refund"]);
    assert_eq!((ids(&second), renewed(&first, &second)), (vec!["reserve", "charge"], vec!["charge"]));
    assert_eq!(job.result().await, Ok(()));
}

async fn an_undo_that_fails_after_a_requeue_leaves_its_step_the_same_uid(store: &Store) {
    #[sink]
    async fn broken_refund(#[state] log: &Log, #[state] gate: &Gate, me: &ComponentTag) -> Result<(), Error> {
        note(log, me);
        drop(gate.acquire().await);
        Err("the bank is down".into())
    }
    let (clock, log, gate) = (ManualClock::new(), Log::default(), gate());
    let queue = store.open_on(&clock).await;
    let job = queue.job("work", &0).save().await.unwrap();
    // The clone keeps the worker from closing the pipeline, which may report the failed undo.
    let pipeline = orders(&log).state(gate.clone()).step(charge.undo_with(broken_refund)).step(fail).build().unwrap();
    let worker = queue.process("work", 1, pipeline.clone()).await.unwrap();
    let first = log.reaches(3).await;
    queue.pause("work").await.unwrap();
    queue.set_state(job.id(), State::Inactive).await.unwrap();
    gate.close();
    worker.close().await.unwrap();

    queue.resume("work").await.unwrap();
    assert_eq!(attempt(store, &clock, &job, succeeding).await, first[..1]);
}

async fn an_undo_waits_for_the_end_of_an_outage(store: &Store) {
    let queue = Queue::open(&store.address).patience(ms(50)).await.unwrap();
    let (log, gate) = (Log::default(), gate());
    let pipeline = orders(&log).state(gate.clone()).step(charge.undo_with(refund)).step(wait).step(fail);
    queue.job("work", &0).attempts(2).save().await.unwrap();
    let _worker = queue.process("work", 1, pipeline.build().unwrap()).await.unwrap();
    log.reaches(1).await;

    let outage = store.outage();
    gate.add_permits(1);
    log.reaches(2).await;
    // A queue sends its writes in order, so the write of the count has failed by the time that this one has.
    queue.pause("other").await.unwrap_err();
    assert_eq!(ids(&log.lines()), ["charge", "fail"]);
    drop(outage);
    let calls = log.reaches(6).await;
    assert_eq!(renewed(&calls[..3], &calls[3..]), ["charge", "refund"]);
}

async fn entries_go_with_their_job(store: &Store) {
    let clock = ManualClock::new();
    let queue = Queue::open(&store.address).clock(&clock).keep_complete(ms(MINUTE)).await.unwrap();
    for ending in ["removed", "removed on completion", "pruned"] {
        let job = queue.job("work", &0);
        let job = if ending == "removed on completion" { job.remove_on_complete() } else { job };
        let job = job.save().await.unwrap();
        attempt(store, &clock, &job, failing).await;
        assert_ne!(stored_undo_entries(store), 0, "{ending}");
        match ending {
            "removed" => queue.remove(job.id()).await.unwrap(),
            "removed on completion" => {
                queue.retry(job.id()).await.unwrap();
                attempt(store, &clock, &job, succeeding).await;
            }
            _ => {
                queue.set_state(job.id(), State::Complete).await.unwrap();
                clock.advance(ms(2 * MINUTE)).await;
            }
        }
        until(async || job.record().await.is_err()).await;
        assert_eq!(stored_undo_entries(store), 0, "{ending}");
    }
}

async fn a_job_that_is_removed_while_it_runs_is_undone_and_leaves_no_counts(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let job = queue.job("work", &0).save().await.unwrap();
    let worker = queue.process("work", 1, stalling(&log).build().unwrap()).await.unwrap();
    log.reaches(2).await;
    queue.remove(job.id()).await.unwrap();
    worker.close().await.unwrap();
    assert_eq!(ids(&log.lines()), ["charge", "stall", "refund"]);
    assert_eq!(stored_undo_entries(store), 0);
}

async fn a_durable_undo_is_stored_and_gives_its_step_a_new_uid(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let build =
        |options| orders(&log).step(charge.undo_with(refund.durable_with(&queue, options))).step(fail).build().unwrap();
    let job = queue.job("work", &0).attempts(2).save().await.unwrap();
    let worker = queue.process("work", 1, build(DurableOptions::new().enqueue_only())).await.unwrap();
    when(&job, State::Failed).await;
    worker.close().await.unwrap();
    let calls = log.lines();
    assert_eq!(ids(&calls), ["charge", "fail"].repeat(2));
    assert_eq!(renewed(&calls[..2], &calls[2..]), ["charge"]);
    assert_eq!(queue.counts_of("orders/refund").await.unwrap().inactive, 2);

    let _later_build = build(DurableOptions::new());
    let calls = log.reaches(6).await;
    assert_eq!(ids(&calls[4..]), ["refund", "refund"]);
    assert_ne!(calls[4], calls[5]);
}

#[tokio::test]
async fn damaged_entries_fail_the_attempt_unless_its_pipeline_cannot_undo() {
    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    let job = queue.job("work", &0).save().await.unwrap();
    queue.signal(job.id(), "any", &0).await.unwrap();
    store.sqlite_connection().execute_batch("UPDATE entries SET name = 'undo:?'").unwrap();
    let worker = queue.process("work", 1, failing(&log).build().unwrap()).await.unwrap();
    assert_has(job.result::<()>().await.unwrap_err().to_string(), &["is damaged", "is no undo count"]);
    worker.close().await.unwrap();
    assert!(log.lines().is_empty());

    queue.retry(job.id()).await.unwrap();
    let _worker = queue.process("work", 1, orders(&log).step(charge).build().unwrap()).await.unwrap();
    assert_eq!(job.result().await, Ok(()));
}

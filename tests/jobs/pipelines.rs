//! Pipelines as job handlers: their recovery, their uids, their results and their closing.

use std::collections::HashSet;

use pipeline::admin::{Access, Admin};
use pipeline::jobs::{Durable, Job, JobError, Queue, State};
use pipeline::prelude::*;
use pipeline::{Builder, Error};
use tests::assert_has;

use crate::support::*;

on_every_store! {
    recovery_waits_for_the_last_attempt_and_the_log_keeps_every_error,
    uids_are_the_same_on_every_attempt_and_differ_between_jobs,
}

fn orders(log: &Log) -> Builder<String> {
    Pipeline::builder("orders").state(log.clone())
}

/// Fails on every attempt, and permanently if the order is `hopeless`.
#[step]
fn charge(#[input] order: &str, job: &Job) -> Result<u32, Error> {
    let message = format!("declined {}", job.attempt());
    Err(if order == "hopeless" { Error::permanent(message) } else { message.into() })
}

#[step]
fn apologize(#[state] log: &Log, job: &Job) -> u32 {
    log.push(format!("recovered on {}", job.attempt()));
    7
}

#[sink]
fn fail_until_last(job: &Job) -> Result<(), Error> {
    if job.is_last_attempt() { Ok(()) } else { Err("not yet".into()) }
}

fn recovery(log: &Log) -> Builder<RunError> {
    Pipeline::builder("recovery").state(log.clone()).step(apologize)
}

/// Runs one job with three attempts to its end, and returns its state and its log.
async fn outcome(queue: &Queue, order: &str, builder: Builder<String>) -> (State, Vec<String>) {
    let job = queue.job("order", order).attempts(3).save().await.unwrap();
    let worker = queue.process("order", 1, builder.build().unwrap()).await.unwrap();
    drained(queue).await;
    worker.close().await.unwrap();
    (job.record().await.unwrap().state, queue.log(job.id()).await.unwrap())
}

fn declined(attempt: u32) -> String {
    format!("error | step `charge` of pipeline `orders` failed: declined {attempt}")
}

async fn recovery_waits_for_the_last_attempt_and_the_log_keeps_every_error(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let every_error = vec![declined(1), declined(2), declined(3)];
    let recovering = orders(&log).step(charge).recover_with(recovery(&log).build().unwrap());
    assert_eq!(outcome(&queue, "tea", recovering).await, (State::Complete, every_error.clone()));
    assert_eq!(log.lines(), ["recovered on 3"]);

    let handling = orders(&log).step(charge).on_error(|_| Ok(()));
    assert_eq!(outcome(&queue, "tea", handling).await, (State::Complete, every_error.clone()));
    let passing_on = orders(&log).step(charge).on_error(|error| Err(error.error().clone()));
    assert_eq!(outcome(&queue, "tea", passing_on).await, (State::Failed, every_error));
}

#[tokio::test]
async fn a_permanent_error_is_recovered_at_once_and_no_handler_makes_it_retry() {
    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    // The recovery pipeline's own recovery does not wait either, although its error is not permanent.
    let failing = Pipeline::builder("failing").step(step_fn("down", |_| Err::<(), _>("down".into())));
    let failing = failing.recover_with(recovery(&log).build().unwrap()).build().unwrap();
    let recovering = orders(&log).step(charge).recover_with(failing);
    let (state, lines) = outcome(&queue, "hopeless", recovering).await;
    assert_eq!((state, lines.len(), lines.last()), (State::Complete, 2, Some(&declined(1))));
    assert_eq!(log.lines(), ["recovered on 1"]);

    let replacing = orders(&log).step(charge).on_error(|_| Err("sorry".into()));
    let (state, lines) = outcome(&queue, "hopeless", replacing).await;
    assert_eq!((state, lines.len(), &lines[0]), (State::Failed, 2, &declined(1)));
    assert_has(&lines[1], &["sorry"]);
}

#[tokio::test]
async fn a_nested_recovery_waits_too_and_comes_before_the_handlers_of_its_step() {
    let (store, log) = (Store::sqlite(), Log::default());
    let inner = orders(&log).step(charge).recover_with(recovery(&log).build().unwrap()).build().unwrap();
    let middle = Pipeline::<String>::builder("middle").step(inner).on_step_error(|_, _| Ok(())).build().unwrap();
    let outer = Pipeline::builder("outer").index_with(|order: &String| vec![order.clone()]);
    let outer = outer.step(middle.fed_by_object().discard_on_error());
    let (state, lines) = outcome(&store.open().await, "tea", outer).await;
    assert_eq!((state, lines.len(), lines.last()), (State::Complete, 3, Some(&declined(3))));
    assert_eq!(log.lines(), ["recovered on 3"]);
}

#[tokio::test]
async fn a_components_own_fallback_applies_on_the_first_attempt() {
    let (store, log) = (Store::sqlite(), Log::default());
    let builder = orders(&log).step(charge.on_error(|_| Ok(0))).step(apologize);
    assert_eq!(outcome(&store.open().await, "tea", builder).await, (State::Complete, Vec::new()));
    assert_eq!(log.lines(), ["recovered on 1"]);
}

#[tokio::test]
async fn a_recovered_failure_is_a_warning() {
    let (store, log) = (Store::sqlite(), Log::default());
    let (warnings, _subscriber) = capture_warnings();
    outcome(&store.open().await, "tea", orders(&log).step(charge).on_error(|_| Ok(()))).await;
    let recovered = Vec::from_iter(warnings.lines().into_iter().filter(|line| line.contains("recovered")));
    assert_eq!(recovered.len(), 1);
    assert_has(&recovered[0], &["WARN", "job 1 ", "`order`", "declined 3"]);
}

#[tokio::test]
async fn a_job_past_its_ttl_fails_whatever_its_handlers_say() {
    #[step]
    async fn hang() {
        std::future::pending().await
    }
    #[sink]
    fn block() {
        std::thread::sleep(ms(60));
    }
    #[sink(background)]
    async fn linger(job: &Job) {
        job.cancelled().await;
    }
    let (store, log, handled) = (Store::sqlite(), Log::default(), Log::default());
    let (queue, seen) = (store.open().await, handled.clone());
    let with_sink = orders(&log).sink(linger.foreground()).build().unwrap();
    let builders = [
        orders(&log).step(hang).recover_with(recovery(&log).build().unwrap()),
        orders(&log).step(charge).recover_with(Pipeline::builder("stuck").step(hang).build().unwrap()),
        orders(&log).step(with_sink).on_error(move |error| {
            seen.push(error.output().context().get::<Job>("pipeline.job").unwrap().attempt());
            Ok(())
        }),
        orders(&log).sink(block),
        orders(&log).sink(linger),
    ];
    let mut workers = vec![
        queue
            .process_fn("0", 1, async |_: String, _| {
                std::thread::sleep(ms(60));
                Ok(())
            })
            .await
            .unwrap(),
    ];
    for builder in builders {
        workers.push(queue.process(workers.len().to_string(), 1, builder.build().unwrap()).await.unwrap());
    }
    for job_type in 0..workers.len() {
        let job = queue.job(job_type.to_string(), "tea").attempts(2).ttl(ms(50)).save().await.unwrap();
        let error = job.result::<()>().await.unwrap_err().to_string();
        assert!(error.contains("ttl of 50ms") || job_type == 2 && error.contains("deadline passed"), "{error}");
        assert_eq!(queue.log(job.id()).await.unwrap().len(), 2, "{job_type}");
    }
    assert!(!log.lines().contains(&"recovered on 1".to_owned()) && !handled.lines().contains(&"1".to_owned()));
}

/// Logs `ATTEMPT ID UID RUN_UID`.
#[step]
fn identify(#[state] log: &Log, me: &ComponentTag, job: &Job) {
    log.push(format!("{} {} {} {}", job.attempt(), me.id(), me.uid(), me.pipeline_tag().uid()));
}

/// What [`identify`] logged in that attempt, sorted and without the attempt's number.
fn identities(log: &Log, attempt: u32) -> Vec<String> {
    let prefix = format!("{attempt} ");
    let mut lines = Vec::from_iter(log.lines().iter().filter_map(|line| line.strip_prefix(&prefix)).map(String::from));
    lines.sort();
    lines
}

fn uids_in(lines: &[String]) -> HashSet<String> {
    lines.iter().flat_map(|line| line.split(' ').skip(1)).map(String::from).collect()
}

async fn uids_are_the_same_on_every_attempt_and_differ_between_jobs(store: &Store) {
    // Both stores give their first job the id 1.
    let other_store = Store::sqlite();
    let mut uids = HashSet::new();
    for queue in [store.open().await, store.open().await, other_store.open().await] {
        let log = Log::default();
        let inner = Pipeline::<char>::builder("inner").state(log.clone()).step(identify).build().unwrap();
        let builder = orders(&log)
            .author(|_, _| "ops".into())
            .index_with(|order: &String| order.chars().collect())
            .concurrently(|group| group.step(identify).step(identify))
            .step(identify.with_id("each").when_object(|_: &char| true).side_by_side(2))
            .step(inner.clone().fed_by_object())
            .step(inner.fed_by_object())
            .step(step_fn("author", |call| {
                assert_eq!(call.pipeline_tag().author(), "ops");
                Ok(())
            }))
            .sink(fail_until_last);
        assert_eq!(outcome(&queue, "aa", builder).await.0, State::Complete);
        let first = identities(&log, 1);
        assert_eq!((first.len(), &first, &first), (8, &identities(&log, 2), &identities(&log, 3)));
        uids.extend(uids_in(&first));
    }
    // Each job has eight calls in five runs.
    assert_eq!(uids.len(), 3 * (8 + 5));
}

#[tokio::test]
async fn a_deploy_that_adds_and_moves_steps_changes_no_uid() {
    let store = Store::sqlite();
    let queue = store.open().await;
    let job = queue.job("order", "tea").save().await.unwrap();
    let mut deploys = Vec::new();
    for ids in [&["reserve", "charge"][..], &["new", "charge", "reserve"]] {
        let log = Log::default();
        let mut builder = orders(&log);
        for &id in ids {
            builder = builder.step(identify.with_id(id));
        }
        let recovery = Pipeline::builder("recovery").state(log.clone()).step(identify.with_id("refund"));
        let builder = builder.step(step_fn("down", |_| Err::<(), _>("down".into())));
        let pipeline = builder.recover_with(recovery.build().unwrap()).build().unwrap();
        let worker = queue.process("order", 1, pipeline).await.unwrap();
        job.result::<()>().await.unwrap();
        worker.close().await.unwrap();
        queue.retry(job.id()).await.unwrap();
        deploys.push(identities(&log, 1));
    }
    deploys[1].retain(|line| !line.starts_with("new "));
    assert_eq!((deploys[0].len(), &deploys[0]), (3, &deploys[1]));
}

#[tokio::test]
async fn every_generator_gives_stable_uids_in_a_job() {
    let store = Store::sqlite();
    let queue = store.open().await;
    let prefixed = UidGenerator::from_bits(|_, bits| format!("order_{bits:032x}"));
    let unrepeatable = UidGenerator::custom(|time| format!("{time:?}"));
    // Each comes with the generator whose shape it keeps, and the length of a prefix that depends on the time alone.
    let cases = [
        (UidGenerator::uuid_v7(), UidGenerator::uuid_v7(), 15),
        (UidGenerator::ulid(), UidGenerator::ulid(), 10),
        (UidGenerator::ksuid(), UidGenerator::ksuid(), 0),
        (UidGenerator::tsid(), UidGenerator::tsid(), 0),
        (prefixed.clone(), prefixed, 6),
        (unrepeatable, UidGenerator::uuid_v7(), 15),
    ];
    for (job_id, (generator, shape, prefix)) in (1..).zip(cases) {
        let log = Log::default();
        outcome(&queue, "tea", orders(&log).uid_generator(generator).step(identify).sink(fail_until_last)).await;
        let uids = uids_in(&identities(&log, 1));
        assert_eq!((uids.len(), &uids), (2, &uids_in(&identities(&log, 3))));

        let job_uuid = queue.record(job_id).await.unwrap().address_id.replace('-', "");
        let saved_at = std::time::UNIX_EPOCH + ms(u64::from_str_radix(&job_uuid[..12], 16).unwrap());
        let sample = shape.generate_at(saved_at);
        for uid in uids {
            assert_eq!((uid.len(), &uid[..prefix]), (sample.len(), &sample[..prefix]));
        }
    }
}

#[tokio::test]
async fn a_durable_call_from_a_retried_job_keeps_its_uid() {
    #[sink]
    fn webhook(#[state] log: &Log, me: &ComponentTag) {
        log.push(format!("{} {}", me.uid(), me.pipeline_tag().uid()));
    }
    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    outcome(&queue, "tea", orders(&log).sink(webhook.durable(&queue)).sink(fail_until_last)).await;
    let calls = log.lines();
    assert_eq!(calls, [calls[0].as_str(); 3]);
}

fn closing(log: &Log) -> Pipeline<String> {
    let closed = log.clone();
    orders(log)
        .on_close(async move || {
            closed.push("closed");
            Ok(())
        })
        .build()
        .unwrap()
}

#[tokio::test]
async fn what_only_looks_on_does_not_keep_a_worker_from_closing_its_pipeline() {
    let (store, log) = (Store::sqlite(), Log::default());
    let mut pipeline = closing(&log);
    let dropped_outer = Pipeline::<String>::builder("outer").step(pipeline.clone()).build().unwrap();
    let _dashboard = Admin::new(Access::unguarded()).pipeline(&pipeline).pipeline(&dropped_outer).router();
    drop(dropped_outer);
    let request = tower::Service::call(&mut pipeline, "tea".to_owned());

    let worker = store.open().await.process("order", 1, pipeline).await.unwrap();
    worker.close().await.unwrap();
    assert_eq!(log.lines(), ["closed"]);
    assert_eq!(request.await.unwrap_err().fault(), Some(&Fault::Closed));
}

#[tokio::test]
async fn a_dropped_worker_closes_its_pipeline_in_the_background() {
    let (store, log) = (Store::sqlite(), Log::default());
    drop(store.open().await.process("order", 1, closing(&log)).await.unwrap());
    within_time(async { assert_eq!(log.reaches(1).await, ["closed"]) }).await;
}

#[tokio::test]
async fn a_result_that_no_step_makes_is_refused() {
    let (store, log) = (Store::sqlite(), Log::default());
    let queue = store.open().await;
    let pipeline = orders(&log).step(charge).build().unwrap();
    let Err(JobError::Invalid(refusal)) = queue.process("order", 1, pipeline.returning::<u64>()).await else {
        panic!("the worker has started")
    };
    assert_has(refusal, &["`orders`", "no step makes a `u64`", "name a type that its steps make: `u32`"]);

    // A recovery pipeline inside a nested pipeline is enough.
    let inner = orders(&log).step(step_fn("down", |_| Err::<(), _>("down".into())));
    let inner = inner.recover_with(recovery(&log).build().unwrap()).build().unwrap();
    let outer = Pipeline::<String>::builder("outer").step(inner).build().unwrap();
    let _worker = queue.process("order", 1, outer.returning::<u32>()).await.unwrap();
    assert_eq!(queue.job("order", "tea").save().await.unwrap().result::<u32>().await, Ok(7));
}

/// Collects this thread's warnings and errors while the guard lives.
pub fn capture_warnings() -> (Log, tracing::subscriber::DefaultGuard) {
    struct Lines(Log);
    impl std::io::Write for Lines {
        fn write(&mut self, event: &[u8]) -> std::io::Result<usize> {
            self.0.push(String::from_utf8_lossy(event));
            Ok(event.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let log = Log::default();
    let lines = log.clone();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    (log, tracing::subscriber::set_default(subscriber.with_writer(move || Lines(lines.clone())).finish()))
}

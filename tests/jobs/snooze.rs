//! A snooze puts a job off without using an attempt, and nothing takes it for a failure.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use pipeline::jobs::{Job, ManualClock, Snooze, State};
use pipeline::prelude::*;
use pipeline::{CircuitBreaker, Error, Retry};

use crate::support::*;

on_every_store! {
    a_closure_snoozes_its_last_attempt_and_keeps_its_place_in_its_sequence,
    a_snooze_in_a_step_is_undone_and_passes_every_wrapper_and_handler,
    nested_steps_and_sinks_can_snooze,
}

/// Snoozes for a second the first time that it is asked.
#[derive(Clone, Default)]
struct SnoozeOnce(Arc<AtomicBool>);

impl SnoozeOnce {
    fn ask(&self) -> Result<(), Snooze> {
        if self.0.swap(true, SeqCst) { Ok(()) } else { Err(Snooze(ms(1000))) }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the upload is not there yet")]
struct NotReady(#[from] Snooze);

#[step]
fn book(#[state] log: &Log) {
    log.push("book");
}

#[sink]
fn unbook(#[state] log: &Log) {
    log.push("unbook");
}

#[step]
async fn wait_in_step(#[state] once: &SnoozeOnce) -> Result<(), NotReady> {
    Ok(once.ask()?)
}

#[sink]
async fn wait_in_sink(#[state] once: &SnoozeOnce) -> Result<(), Snooze> {
    once.ask()
}

/// Checks that the job is put off for a second without a trace of failure, and that it then completes.
async fn expect_one_snooze(job: &Job, clock: &ManualClock) {
    let snoozed = when(job, State::Delayed).await;
    assert_eq!((snoozed.attempts, snoozed.error, snoozed.promote_at), (0, None, clock.now() + 1000));
    clock.advance(ms(1000)).await;
    job.result::<()>().await.unwrap();
    assert!(job.queue().log(job.id()).await.unwrap().is_empty());
}

async fn a_closure_snoozes_its_last_attempt_and_keeps_its_place_in_its_sequence(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let jobs = queue.save_all([1, 2].map(|number| queue.job("work", &number).sequence("a"))).await.unwrap();
    let (once, log) = (SnoozeOnce::default(), Log::default());
    let (started, hooked) = (log.clone(), log.clone());
    let handler = move |number: u32, job: Job| {
        started.push(format!("job {number}, attempt {}", job.attempt()));
        std::future::ready(once.ask().map_err(Error::from))
    };
    let hook = move |_, _| {
        hooked.push("hook");
        async { Ok(()) }
    };
    let _worker = queue.process_fn("work", 2, handler).on_final_failure(hook).await.unwrap();
    expect_one_snooze(&jobs[0], &clock).await;
    drained(&queue).await;
    assert_eq!(log.lines(), ["job 1, attempt 1", "job 1, attempt 1", "job 2, attempt 1"]);
}

async fn a_snooze_in_a_step_is_undone_and_passes_every_wrapper_and_handler(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let log = Log::default();
    let (retried, handled, recovered) = (log.clone(), log.clone(), log.clone());
    let waiting = wait_in_step
        .wrap(Retry::attempts(3).on_failure(move |_| retried.push("retry")))
        .wrap(CircuitBreaker::new().window(1).min_calls(1))
        .on_error(move |error| {
            handled.push("step handler");
            Err(error)
        });
    let pipeline = Pipeline::<u32>::builder("trip")
        .state(log.clone())
        .state(SnoozeOnce::default())
        .step(book.undo_with(unbook))
        .step(waiting)
        .on_error(move |_| {
            recovered.push("pipeline handler");
            Ok(())
        });
    let _worker = queue.process("work", 1, pipeline.build().unwrap()).await.unwrap();
    expect_one_snooze(&save(&queue, 1).await[0], &clock).await;
    assert_eq!(log.lines(), ["book", "unbook", "book"]);
}

async fn nested_steps_and_sinks_can_snooze(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let builder = |name| Pipeline::<u32>::builder(name).state(SnoozeOnce::default()).on_error(|_| Ok(()));
    let inner = builder("inner").step(wait_in_step).build().unwrap();
    let pipelines = [
        builder("nested").step(inner),
        builder("foreground").sink(wait_in_sink),
        builder("background").sink(wait_in_sink.background()),
    ];
    for pipeline in pipelines {
        let worker = queue.process("work", 1, pipeline.build().unwrap()).await.unwrap();
        expect_one_snooze(&save(&queue, 1).await[0], &clock).await;
        worker.close().await.unwrap();
    }
}

//! Code that changes under runs in flight.

use pipeline::Builder;
use pipeline::jobs::{Resumable, State, sleep, wait_for};
use tests::assert_has;

use super::*;
use crate::support::*;

on_every_store!(a_saved_step_that_is_missing_stops_the_job_until_the_code_is_mended);

fn work() -> Builder<()> {
    Pipeline::builder("work").resumable()
}

/// Runs a job up to a wait at the end of these steps.
async fn in_flight(harness: &Harness, steps: Builder<()>) -> Job {
    deploy(harness, steps).await;
    start(harness, 1).await
}

async fn deploy(harness: &Harness, steps: Builder<()>) {
    harness.process("work", steps.step(wait_for::<()>("go")).build().unwrap()).await.unwrap();
}

/// Lets a job in flight go on under other code, and returns the reason if it gets stuck.
async fn stuck_reason(before: Builder<()>, after: Builder<()>) -> Option<String> {
    let harness = harness().await;
    let job = in_flight(&harness, before).await;
    deploy(&harness, after).await;
    harness.signal(job.id(), "go", &()).await.unwrap();
    let record = job.record().await.unwrap();
    assert_eq!(record.state, if record.is_stuck { State::Delayed } else { State::Complete });
    record.waiting
}

async fn a_saved_step_that_is_missing_stops_the_job_until_the_code_is_mended(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let job = in_flight(&harness, work().step(logged(&log, "charge"))).await;
    deploy(&harness, work().step(logged(&log, "pay"))).await;
    harness.signal(job.id(), "go", &()).await.unwrap();
    harness.advance(ms(200_000)).await.unwrap();
    let record = job.record().await.unwrap();
    assert_eq!((record.state, record.is_stuck, record.attempts), (State::Delayed, true, 0));
    assert_has(
        record.waiting.unwrap(),
        &["the saved step `charge` is not in this pipeline", ".formerly(", ".removed("],
    );
    assert_eq!(harness.queue().log(job.id()).await.unwrap().len(), 1);

    deploy(&harness, work().step(logged(&log, "pay").formerly("charge"))).await;
    harness.advance(ms(60_000)).await.unwrap();
    assert_eq!((job.record().await.unwrap().state, log.lines()), (State::Complete, vec!["charge".to_owned()]));
}

#[tokio::test]
async fn new_steps_run_wherever_they_are_and_removed_ones_are_ignored() {
    let log = Log::default();
    let inner = || Pipeline::<()>::builder("inner").step(logged(&log, "a"));
    let before = work().step(logged(&log, "gone")).step(inner().build().unwrap()).step(logged(&log, "b"));
    let after = work().removed("gone").step(logged(&log, "first")).step(logged(&log, "b"));
    let after = after.step(inner().step(logged(&log, "inside")).build().unwrap().with_id("renamed").formerly("inner"));
    assert_eq!(stuck_reason(before, after).await, None);
    assert_eq!(log.lines(), ["gone", "a", "b", "first", "inside"]);
}

#[tokio::test]
async fn a_saved_result_that_no_longer_fits_stops_the_job_in_spite_of_handlers() {
    let log = Log::default();
    let number = || step_fn("charge", |_| -> Result<u32, Error> { panic!("it is repeated") }).saved();
    let after = work().step(number().on_error(|_| Ok(0))).on_error(|_| Ok(()));
    let reason = stuck_reason(work().step(logged(&log, "charge")), after).await.unwrap();
    assert_has(reason, &["`charge` no longer fits its type", "expected u32"]);

    let reason = stuck_reason(work().step(step_fn("charge", |_| Ok(()))), work().step(number())).await.unwrap();
    assert_has(reason, &["`charge` made no result, but now returns `u32`"]);
}

#[tokio::test]
async fn other_objects_stop_the_job() {
    let log = Log::default();
    let each = |count: u8| {
        let step = logged(&log, "each").when_object(|_: &u8| true);
        work().index_with(move |(): &()| (0..count).collect()).step(step)
    };
    assert_has(stuck_reason(each(2), each(3)).await.unwrap(), &["`each` for object 0 was one of 2 calls"]);
    assert_has(stuck_reason(work().step(logged(&log, "each")), each(1)).await.unwrap(), &["between running once and"]);
}

#[tokio::test]
async fn a_switch_keeps_its_arm_when_the_arms_are_reordered() {
    let log = Log::default();
    let arms = |first, second| {
        work().switch(|switch| {
            let switch = switch.case(|(): &()| true, |arm| arm.sink(failing(&log, first, 0)));
            switch.otherwise(|arm| arm.sink(failing(&log, second, 0)))
        })
    };
    assert_eq!(stuck_reason(arms("post", "courier"), arms("courier", "post")).await, None);
    assert_eq!(log.lines(), ["post"]);
    assert_has(stuck_reason(arms("post", "courier"), arms("mail", "courier")).await.unwrap(), &["the arm with `post`"]);
}

#[tokio::test]
async fn a_renamed_step_keeps_its_uid() {
    let (harness, log) = (harness().await, Log::default());
    let charge = |id| {
        let log = log.clone();
        step_fn(id, move |call| -> Result<(), Error> {
            log.push(call.tag().uid());
            Err("the answer was lost".into())
        })
    };
    let job = in_flight(&harness, work().step(charge("charge"))).await;
    deploy(&harness, work().step(charge("pay").formerly("charge"))).await;
    harness.queue().retry(job.id()).await.unwrap();
    let uids = log.reaches(2).await;
    assert_eq!(uids[0], uids[1]);
}

#[tokio::test]
async fn a_handler_that_is_not_resumable_leaves_a_run_in_flight_alone() {
    let (harness, log) = (harness().await, Log::default());
    let job = in_flight(&harness, work().step(logged(&log, "charge"))).await;
    harness
        .process("work", Pipeline::<()>::builder("work").step(logged(&log, "charge")).build().unwrap())
        .await
        .unwrap();
    harness.signal(job.id(), "go", &()).await.unwrap();
    assert_has(waiting_of(&job).await, &["this worker's handler is not resumable"]);
    assert_eq!(log.lines(), ["charge"]);
}

#[tokio::test]
async fn old_and_new_workers_finish_every_job_side_by_side() {
    let (store, log) = (Store::sqlite(), Log::default());
    let (old_queue, new_queue) = (store.open().await, store.open().await);
    let finish = |steps: Builder<()>| steps.step(sleep("nap", ms(20))).sink(failing(&log, "mail", 0)).build().unwrap();
    let old = old_queue.process("work", 2, finish(work().step(logged(&log, "charge")))).await.unwrap();
    let new = work().step(logged(&log, "check")).step(logged(&log, "pay").formerly("charge"));
    let _new = new_queue.process("work", 2, finish(new)).await.unwrap();
    old_queue.save_all((0..60).map(|_| old_queue.job("work", &()))).await.unwrap();
    until(async || count(&log, "mail") >= 30).await;
    old.close().await.unwrap();
    drained(&new_queue).await;

    assert_eq!(new_queue.counts().await.unwrap().complete, 60);
    assert_eq!((count(&log, "charge") + count(&log, "pay"), count(&log, "mail")), (60, 60));
}

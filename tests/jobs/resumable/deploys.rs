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

    let optional = step_fn("charge", |_| Ok(None::<u32>)).flatten().saved();
    let reason = stuck_reason(work().step(optional), work().step(number())).await.unwrap();
    assert_has(reason, &["`charge` made no result, but now returns `u32`"]);
}

#[tokio::test]
async fn a_step_that_has_become_a_nested_pipeline_stops_the_job() {
    let log = Log::default();
    let nested = Pipeline::<()>::builder("charge").step(logged(&log, "charge")).build().unwrap();
    let reason = stuck_reason(work().step(logged(&log, "charge")), work().step(nested)).await.unwrap();
    assert_has(reason, &["`charge` has become a nested pipeline"]);
    assert_eq!(log.lines(), ["charge"]);
}

#[tokio::test]
async fn a_failed_step_that_is_missing_stops_the_job() {
    let (harness, log) = (harness().await, Log::default());
    let lost_answer = step_fn("charge", |_| Err::<(), _>(Error::from("the answer was lost")));
    let job = in_flight(&harness, work().step(lost_answer)).await;
    deploy(&harness, work().step(logged(&log, "pay"))).await;
    harness.queue().retry(job.id()).await.unwrap();
    harness.settle().await.unwrap();
    assert_has(waiting_of(&job).await, &["the saved step `charge` is not in this pipeline"]);
    assert!(log.lines().is_empty());
}

#[tokio::test]
async fn a_worker_without_a_steps_undo_leaves_the_cancel_to_one_that_has_it() {
    let (harness, log) = (harness().await, Log::default());
    let with_undo = || work().step(logged(&log, "charge").undo_with(failing(&log, "refund", 0)));
    let (first, second) = (in_flight(&harness, with_undo()).await, start(&harness, 1).await);
    deploy(&harness, work().step(logged(&log, "charge"))).await;
    harness.queue().cancel(first.id()).await.unwrap();
    harness.settle().await.unwrap();
    assert_has(waiting_of(&first).await, &["`charge` has lost its undo `refund`"]);

    deploy(&harness, with_undo()).await;
    harness.advance(HOUR).await.unwrap();
    assert_eq!(error_of(&first).await, "cancelled");
    deploy(&harness, work().removed("refund").step(logged(&log, "charge"))).await;
    harness.queue().cancel(second.id()).await.unwrap();
    second.result::<()>().await.unwrap_err();
    assert_eq!(log.lines(), ["charge", "charge", "refund"]);
}

#[tokio::test]
async fn a_renamed_wait_takes_a_signal_of_its_former_name() {
    let harness = harness().await;
    let job = in_flight(&harness, work().step(wait_for::<u8>("paid"))).await;
    deploy(&harness, work().step(wait_for::<u8>("payment").formerly("paid"))).await;
    harness.signal(job.id(), "paid", &7).await.unwrap();
    assert_eq!(waiting_of(&job).await, "the signal `go`");
}

#[tokio::test]
async fn saved_objects_outlast_a_new_name_for_their_type() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Line(u32);

    #[step]
    fn old_visit(#[object] number: &u32, #[state] log: &Log) -> Result<(), Error> {
        log.push(number);
        if *number == 2 { Err("it is down".into()) } else { Ok(()) }
    }

    #[step]
    fn visit(#[object] line: &Line, #[state] log: &Log) {
        log.push(line.0);
    }

    let (harness, log) = (harness().await, Log::default());
    let job =
        in_flight(&harness, work().state(log.clone()).index_with(|(): &()| vec![1_u32, 2, 3]).step(old_visit)).await;
    let reversed = work().state(log.clone()).index_with(|(): &()| vec![Line(3), Line(2), Line(1)]);
    deploy(&harness, reversed.step(visit.formerly("old_visit"))).await;
    harness.queue().retry(job.id()).await.unwrap();
    harness.settle().await.unwrap();
    assert_eq!(log.lines(), ["1", "2", "2", "3"]);
}

#[tokio::test]
async fn other_objects_stop_the_job() {
    let log = Log::default();
    let each = |objects: fn(&()) -> &[u8]| {
        let step = logged(&log, "each").when_object(|_: &u8| true);
        work().index(objects).step(step)
    };
    let reason = stuck_reason(each(|()| &[0, 1]), each(|()| &[0, 1, 2])).await.unwrap();
    assert_has(reason, &["`each` for object 0 was one of 2 calls"]);
    assert_has(
        stuck_reason(work().step(logged(&log, "each")), each(|()| &[0])).await.unwrap(),
        &["between running once and"],
    );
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

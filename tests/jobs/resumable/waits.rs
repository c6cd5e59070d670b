//! Sleeps and signals.

use std::time::SystemTime;

use pipeline::jobs::{JobError, Resumable, State, limits, sleep, sleep_until, wait_for};
use tests::assert_has;

use super::*;
use crate::support::*;

on_every_store!(
    a_sleep_frees_its_slot_uses_no_attempt_and_keeps_its_time,
    a_signal_is_kept_and_only_the_first_counts,
    a_signal_wakes_a_job_that_waits_without_a_timeout,
    a_signal_counts_by_when_it_came,
    a_signal_during_an_attempt_is_not_lost,
    a_job_takes_only_so_many_signals,
);

fn waiting_for_payment() -> Pipeline<(), u32> {
    let builder = Pipeline::builder("work").step(wait_for::<u32>("paid").timeout(HOUR));
    builder.returning().resumable().build().unwrap()
}

async fn a_sleep_frees_its_slot_uses_no_attempt_and_keeps_its_time(store: &Store) {
    let harness = harness_on(store).await;
    let sleeping = |duration| Pipeline::<()>::builder("work").step(sleep("nap", duration)).resumable().build().unwrap();
    harness.process("work", sleeping(HOUR)).await.unwrap();
    let queue = harness.queue();
    let jobs = queue.save_all((0..40).map(|_| queue.job("work", &()).ttl(ms(60_000)))).await.unwrap();
    harness.settle().await.unwrap();
    let record = jobs[39].record().await.unwrap();
    assert_eq!(
        (record.state, record.attempts, record.promote_at),
        (State::Delayed, 0, harness.clock().now() + 3_600_000)
    );
    assert_eq!(record.waiting.unwrap(), "the end of the sleep `nap`");

    harness.advance(HOUR / 2).await.unwrap();
    harness.process("work", sleeping(24 * HOUR)).await.unwrap();
    queue.retry(jobs[0].id()).await.unwrap();
    harness.advance(HOUR / 2 - ms(1)).await.unwrap();
    assert_eq!(queue.counts().await.unwrap().delayed, 40);
    harness.advance(ms(1)).await.unwrap();
    assert_eq!(queue.counts().await.unwrap().complete, 40);
    assert_eq!(jobs[0].record().await.unwrap().waiting, None);
}

async fn a_signal_is_kept_and_only_the_first_counts(store: &Store) {
    let harness = harness_on(store).await;
    let queue = harness.queue();
    let job = queue.job("work", &()).idempotency_key("order-7").save().await.unwrap();
    queue.signal(job.id(), "other", &0).await.unwrap();
    queue.signal_by_key("work", "order-7", "paid", &12).await.unwrap();
    queue.signal(job.id(), "paid", &12).await.unwrap();
    queue.signal(job.id(), "paid", &13).await.unwrap();
    harness.process("work", waiting_for_payment()).await.unwrap();
    assert_eq!(job.result::<u32>().await.unwrap(), 12);

    let before = format!("{:?}", job.record().await.unwrap());
    assert_eq!(
        queue.signal(job.id(), "paid", &14).await,
        Err(JobError::WrongState { id: job.id(), state: State::Complete })
    );
    assert_eq!(format!("{:?}", job.record().await.unwrap()), before);
    assert_eq!(queue.signal(999, "paid", &1).await, Err(JobError::NotFound(999)));
    assert_has(queue.signal_by_key("work", "order-8", "paid", &1).await.unwrap_err(), &["no job", "`order-8`"]);
}

async fn a_signal_wakes_a_job_that_waits_without_a_timeout(store: &Store) {
    let harness = harness_on(store).await;
    let pipeline = Pipeline::<()>::builder("work").step(wait_for::<()>("go")).step(wait_for::<u32>("paid"));
    harness.process("work", pipeline.returning::<u32>().resumable().build().unwrap()).await.unwrap();
    let job = start(&harness, 1).await;
    harness.advance(24 * HOUR).await.unwrap();
    assert_eq!((job.record().await.unwrap().promote_at, waiting_of(&job).await), (0, "the signal `go`".into()));

    harness.signal(job.id(), "go", &()).await.unwrap();
    harness.signal(job.id(), "paid", "twelve").await.unwrap();
    assert_has(waiting_of(&job).await, &["the signal `paid` (its last value does not decode", "expected u32"]);
    harness.signal(job.id(), "paid", &12).await.unwrap();
    assert_eq!(job.result::<u32>().await.unwrap(), 12);
}

async fn a_signal_counts_by_when_it_came(store: &Store) {
    let harness = harness_on(store).await;
    harness.process("work", waiting_for_payment()).await.unwrap();
    let (queue, early, late) = (harness.queue(), start(&harness, 3).await, start(&harness, 3).await);
    queue.pause("work").await.unwrap();
    queue.signal(early.id(), "paid", &1).await.unwrap();
    harness.clock().jump(2 * HOUR);
    queue.signal(late.id(), "paid", &2).await.unwrap();
    queue.resume("work").await.unwrap();

    assert_eq!(early.result::<u32>().await.unwrap(), 1);
    assert_has(late.result::<u32>().await.unwrap_err(), &["step `paid`", "timed out after 3600s"]);
    assert_eq!(late.record().await.unwrap().attempts, 1);
}

#[step]
async fn signal_itself(job: &Job) -> Result<(), JobError> {
    job.queue().signal(job.id(), "paid", &5).await
}

async fn a_signal_during_an_attempt_is_not_lost(store: &Store) {
    let harness = harness_on(store).await;
    let pipeline =
        Pipeline::<()>::builder("work").concurrently(|group| group.step(wait_for::<u32>("paid")).step(signal_itself));
    harness.process("work", pipeline.returning::<u32>().resumable().build().unwrap()).await.unwrap();
    assert_eq!(start(&harness, 1).await.record().await.unwrap().result.unwrap().get(), "5");
}

async fn a_job_takes_only_so_many_signals(store: &Store) {
    let queue = store.open().await;
    let id = queue.job("work", &()).save().await.unwrap().id();
    let numbers: Vec<_> = (0..limits::SIGNALS).collect();
    futures_util::future::try_join_all(numbers.iter().map(|number| queue.signal(id, "count", number))).await.unwrap();
    assert_eq!(queue.signal(id, "count", &0).await, Ok(()));
    assert_eq!(queue.signal(id, "other", &0).await, Err(JobError::TooManySignals(id)));
    assert!(matches!(queue.signal(id, "", &0).await, Err(JobError::Invalid(_))));
    assert!(matches!(
        queue.signal(id, "large", &"x".repeat(limits::SIGNAL_BYTES)).await,
        Err(JobError::TooLarge { .. })
    ));
}

#[tokio::test]
async fn a_handler_recovers_from_a_timeout() {
    let harness = harness().await;
    let wait = wait_for::<u32>("paid").timeout(HOUR).on_error(|error| match error.fault() {
        Some(Fault::TimedOut { .. }) if error.is_permanent() => Ok(0),
        _ => Err(error),
    });
    let pipeline = Pipeline::<()>::builder("work").step(wait).returning::<u32>().resumable().build().unwrap();
    harness.process("work", pipeline).await.unwrap();
    let job = start(&harness, 1).await;
    harness.advance(HOUR).await.unwrap();
    assert_eq!(job.result::<u32>().await.unwrap(), 0);
    assert_eq!(statuses(&job).await, [("paid".to_owned(), StepStatus::Recovered)]);
}

#[tokio::test]
async fn the_waits_of_a_group_and_of_objects_overlap() {
    let harness = harness().await;
    let nap = Pipeline::<u32>::builder("each").step(sleep("nap", HOUR)).build().unwrap();
    let pipeline = Pipeline::<()>::builder("work")
        .step(step_fn("list", |_| Ok(Many::from_iter(0..200_u32))).flatten().saved())
        .for_each::<u32>()
        .concurrently(|group| group.step(sleep("a", HOUR)).step(wait_for::<u8>("b")).step(sleep("c", HOUR)))
        .step(nap.fed_by_object().side_by_side(200));
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    let job = start(&harness, 1).await;
    assert_eq!(waiting_of(&job).await, "the end of the sleep `a`; the signal `b`; the end of the sleep `c`");
    harness.signal(job.id(), "b", &1).await.unwrap();
    harness.advance(2 * HOUR).await.unwrap();
    assert_eq!(job.record().await.unwrap().state, State::Complete);
}

#[tokio::test]
async fn a_sleep_can_end_at_a_time_that_a_step_has_found() {
    let harness = harness().await;
    let due = harness.clock().now() + 5000;
    let time = step_fn("time", move |_| Ok(SystemTime::UNIX_EPOCH + ms(due))).saved();
    let pipeline = Pipeline::<()>::builder("work").step(time).step(sleep_until("due", |time: &SystemTime| *time));
    harness.process("work", pipeline.deadline(ms(4000)).resumable().build().unwrap()).await.unwrap();
    let job = start(&harness, 1).await;
    assert_eq!(job.record().await.unwrap().promote_at, due);
    harness.advance(ms(5000)).await.unwrap();
    job.result::<()>().await.unwrap();
}

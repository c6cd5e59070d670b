//! Failures and limits among calls that overlap.

use pipeline::jobs::{Resumable, State, sleep, wait_for};

use super::*;

/// Returns a step that logs its id, and fails for its first `failures` calls.
fn flaky(log: &Log, id: &'static str, failures: usize) -> Component<Step, One<u8>, ()> {
    let log = log.clone();
    let step = step_fn(id, move |_| {
        log.push(id);
        if count(&log, id) <= failures { Err(Error::from("it is down")) } else { Ok(0) }
    });
    step.saved()
}

#[step]
async fn ask(#[state] log: &Log) -> Result<u16, Error> {
    log.push("ask");
    tokio::task::yield_now().await;
    if count(log, "ask") <= 2 { Err("it is down".into()) } else { Ok(0) }
}

fn ask_beside_wait(log: &Log) -> Pipeline<()> {
    let builder = Pipeline::builder("work").state(log.clone());
    let builder = builder.step(logged(log, "open").undo_with(failing(log, "close", 0)));
    builder.concurrently(|group| group.step(wait_for::<u32>("paid")).step(ask)).resumable().build().unwrap()
}

#[tokio::test]
async fn a_step_that_fails_beside_an_earlier_wait_is_retried() {
    let (harness, log) = (harness().await, Log::default());
    harness.process("work", ask_beside_wait(&log)).await.unwrap();
    let job = start(&harness, 5).await;
    harness.advance(HOUR).await.unwrap();
    assert_eq!(log.lines(), ["open", "ask", "ask", "ask"]);
    assert_eq!(waiting_of(&job).await, "the signal `paid`");

    harness.queue().signal(job.id(), "paid", &1).await.unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(count(&log, "ask"), 3);
}

#[tokio::test]
async fn a_step_that_fails_for_good_beside_an_earlier_wait_ends_the_job() {
    let (harness, log) = (harness().await, Log::default());
    harness.process("work", ask_beside_wait(&log)).await.unwrap();
    let job = start(&harness, 1).await;
    tests::assert_has(error_of(&job).await, &["step `ask`", "it is down"]);
    assert_eq!(log.lines(), ["open", "ask", "close"]);
}

#[step]
fn numbers() -> Many<u32> {
    (0..5).collect()
}

/// Returns a pipeline that runs `inner` for five objects at once.
fn for_five(inner: pipeline::Builder<u32>, limit: usize) -> Pipeline<()> {
    let inner = inner.build().unwrap().fed_by_object().wrap(ConcurrencyLimit::new(limit)).side_by_side(5);
    Pipeline::builder("work").step(numbers).for_each::<u32>().step(inner).resumable().build().unwrap()
}

#[tokio::test]
async fn an_object_that_fails_beside_waiting_objects_is_retried() {
    let (harness, log) = (harness().await, Log::default());
    let send = flaky(&log, "send", 1).when_input(|&number: &u32| number == 3);
    let inner = Pipeline::builder("inner").step(send).step(wait_for::<u8>("sent"));
    harness.process("work", for_five(inner, 5)).await.unwrap();
    let job = start(&harness, 2).await;
    harness.advance(HOUR).await.unwrap();
    assert_eq!((count(&log, "send"), waiting_of(&job).await), (2, "the signal `sent`".to_owned()));
}

#[tokio::test]
async fn a_call_that_waits_gives_its_permit_back() {
    let (harness, log) = (harness().await, Log::default());
    let inner = Pipeline::builder("inner").step(logged(&log, "send")).step(sleep("pause", HOUR));
    harness.process("work", for_five(inner, 2)).await.unwrap();
    let job = start(&harness, 1).await;
    assert_eq!((count(&log, "send"), job.record().await.unwrap().state), (5, State::Delayed));
    harness.advance(HOUR).await.unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(count(&log, "send"), 5);
}

#[step]
async fn embed(#[object] numbers: Batch<'_, u32>, #[state] log: &Log) -> Vec<Result<u64, Error>> {
    let is_first_call = log.lines().is_empty();
    log.push(format!("{:?}", &numbers[..]));
    numbers.iter().map(|&&number| if number == 1 && is_first_call { Err("it is down".into()) } else { Ok(0) }).collect()
}

#[tokio::test]
async fn only_the_member_of_a_batch_that_failed_is_called_again() {
    let (harness, log) = (harness().await, Log::default());
    let pipeline = Pipeline::<()>::builder("work").state(log.clone()).step(numbers).for_each::<u32>().step(embed);
    harness.process("work", pipeline.resumable().build().unwrap()).await.unwrap();
    let job = start(&harness, 2).await;
    harness.advance(HOUR).await.unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(log.lines(), ["[0, 1, 2, 3, 4]", "[1]"]);
}

//! Child jobs.

use pipeline::jobs::{Child, JobError, Listing, Resumable, State, limits, wait_for, wait_for_children};
use tests::assert_has;

use super::*;
use crate::support::*;

on_every_store!(
    a_parent_gets_the_results_of_its_children_in_order,
    a_failed_child_fails_the_wait_and_a_retry_starts_only_that_one_again,
    a_retried_parent_keeps_its_complete_children_and_resumes_the_others,
    repeating_a_wait_cancels_its_old_children,
    cancelling_a_parent_cancels_its_children_before_it_is_undone,
    a_step_starts_up_to_the_limit_of_children,
);

#[step]
fn split(#[input] count: &u32, job: &Job) -> Result<Vec<Child<u32>>, JobError> {
    let child = |number: u32| job.queue().job(["even", "odd"][number as usize % 2], &number).remove_on_complete();
    (0..*count).map(|number| child(number).into_child()).collect()
}

#[step]
fn gather(#[current] numbers: All<'_, u32>) -> Vec<u32> {
    numbers.copied().collect()
}

fn parent(log: &Log) -> Pipeline<u32, Vec<u32>> {
    let builder = Pipeline::builder("work").step(logged(log, "open").undo_with(failing(log, "close", 0))).step(split);
    builder.step(wait_for_children::<u32>("parts")).step(gather).returning().resumable().build().unwrap()
}

async fn process_children(harness: &Harness, child: pipeline::Builder<u32>) {
    let child = child.step(step_fn("double", |call| Ok(call.input::<u32>()? * 2)).saved());
    let child = child.returning::<u32>().resumable().build().unwrap();
    harness.process("even", child.clone()).await.unwrap();
    harness.process("odd", child).await.unwrap();
}

async fn a_parent_gets_the_results_of_its_children_in_order(store: &Store) {
    let harness = harness_on(store).await;
    harness.process("work", parent(&Log::default())).await.unwrap();
    let (queue, job) = (harness.queue(), harness.queue().job("work", &5).save().await.unwrap());
    harness.settle().await.unwrap();
    assert_eq!(waiting_of(&job).await, "the children of `parts`");
    let children = queue.list(Listing::all().in_state(State::Inactive)).await.unwrap();
    assert_eq!(children.iter().map(|child| child.parent).collect::<Vec<_>>(), [Some(job.id()); 5]);

    process_children(&harness, Pipeline::builder("child")).await;
    assert_eq!(job.result::<Vec<u32>>().await.unwrap(), [0, 2, 4, 6, 8]);
    assert_eq!(queue.job("work", &0).save().await.unwrap().result::<Vec<u32>>().await.unwrap(), [0; 0]);
}

async fn a_failed_child_fails_the_wait_and_a_retry_starts_only_that_one_again(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    let pipeline = Pipeline::<u32>::builder("work").step(split).step(wait_for_children::<u32>("parts")).step(gather);
    harness.process("work", pipeline.returning::<Vec<u32>>().resumable().build().unwrap()).await.unwrap();
    process_children(&harness, Pipeline::builder("child").sink(failing(&log, "resize", 1))).await;
    let job = harness.queue().job("work", &3).attempts(3).save().await.unwrap();
    assert_has(job.result::<()>().await.unwrap_err(), &["step `parts`", "failed: sink `resize`", "it is down"]);

    harness.queue().retry(job.id()).await.unwrap();
    assert_eq!((job.result::<Vec<u32>>().await.unwrap(), count(&log, "resize")), (vec![0, 2, 4], 4));
}

async fn a_retried_parent_keeps_its_complete_children_and_resumes_the_others(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    harness.process("work", parent(&log)).await.unwrap();
    let child = Pipeline::<u32>::builder("child").step(logged(&log, "charge")).sink(failing(&log, "mail", 1));
    let child = child.step(step_fn("same", |call| Ok(*call.input::<u32>()?)).saved()).returning::<u32>();
    let child = child.resumable().build().unwrap();
    harness.process("even", child.clone()).await.unwrap();
    harness.process("odd", child).await.unwrap();
    let job = harness.queue().job("work", &3).save().await.unwrap();
    job.result::<()>().await.unwrap_err();

    harness.queue().retry(job.id()).await.unwrap();
    assert_eq!(job.result::<Vec<u32>>().await.unwrap(), [0, 1, 2]);
    assert_eq!(["open", "close", "charge", "mail"].map(|id| count(&log, id)), [2, 1, 3, 4]);
}

async fn repeating_a_wait_cancels_its_old_children(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    harness.process("work", parent(&log)).await.unwrap();
    let (queue, job) = (harness.queue(), harness.queue().job("work", &3).save().await.unwrap());
    harness.settle().await.unwrap();
    queue.retry_from(job.id(), "split").await.unwrap();
    harness.settle().await.unwrap();

    process_children(&harness, Pipeline::builder("child").step(logged(&log, "pay"))).await;
    assert_eq!((job.result::<Vec<u32>>().await.unwrap(), count(&log, "pay")), (vec![0, 2, 4], 3));
}

#[tokio::test]
async fn a_retried_parent_replaces_a_child_that_is_gone_or_has_other_data() {
    #[step]
    fn describe(#[current] ticket: &String, job: &Job) -> Result<Vec<Child<String>>, JobError> {
        ["kept", "removed", ticket].iter().map(|data| job.queue().job("echo", data).into_child()).collect()
    }
    let (harness, log) = (harness().await, Log::default());
    let parent = Pipeline::<()>::builder("work").step(logged(&log, "open").undo_with(failing(&log, "close", 0)));
    let parent = parent.step(describe).step(wait_for_children::<String>("parts"));
    harness.process("work", parent.resumable().build().unwrap()).await.unwrap();
    let (queue, job) = (harness.queue(), start(&harness, 1).await);
    queue.remove(3).await.unwrap();
    let echo = step_fn("echo", |call| Ok(call.input::<String>()?.clone()));
    harness
        .process("echo", Pipeline::<String>::builder("echo").step(echo).returning::<String>().build().unwrap())
        .await
        .unwrap();
    job.result::<()>().await.unwrap_err();

    queue.retry(job.id()).await.unwrap();
    job.result::<()>().await.unwrap();
    assert_eq!(result_of(&job, "parts").await, format!(r#"["kept","removed",{}]"#, result_of(&job, "open").await));
    assert_eq!(queue.ids(Listing::all().of_type("echo")).await.unwrap().len(), 4);
}

async fn cancelling_a_parent_cancels_its_children_before_it_is_undone(store: &Store) {
    let (harness, log) = (harness_on(store).await, Log::default());
    harness.process("work", parent(&log)).await.unwrap();
    let child = Pipeline::builder("child").step(logged(&log, "upload").undo_with(failing(&log, "delete", 0)));
    process_children(&harness, child.step(wait_for::<u8>("never"))).await;
    let (queue, job) = (harness.queue(), harness.queue().job("work", &3).save().await.unwrap());
    harness.settle().await.unwrap();
    queue.remove(queue.ids(Listing::all().of_type("odd")).await.unwrap()[0]).await.unwrap();

    queue.cancel(job.id()).await.unwrap();
    job.result::<()>().await.unwrap_err();
    assert_eq!(log.lines(), ["open", "upload", "upload", "upload", "delete", "delete", "close"]);
    let jobs = queue.list(Listing::all()).await.unwrap();
    assert_eq!(jobs.iter().map(|job| job.is_cancelled()).collect::<Vec<_>>(), [true; 3]);
}

async fn a_step_starts_up_to_the_limit_of_children(store: &Store) {
    let queue = store.open().await;
    let double = async |number: u32, _| Ok(number * 2);
    let _even = queue.process_fn("even", 200, double).await.unwrap();
    let _odd = queue.process_fn("odd", 200, double).await.unwrap();
    let _parent = queue.process("work", 1, parent(&Log::default())).await.unwrap();
    let most = limits::CHILDREN as u32;
    let results = queue.job("work", &most).save().await.unwrap().result::<Vec<u32>>().await.unwrap();
    assert_eq!(results, (0..most).map(|number| number * 2).collect::<Vec<_>>());

    let error = queue.job("work", &(most + 1)).save().await.unwrap().result::<()>().await.unwrap_err();
    assert_has(error, &["step `parts`", "10001 children, and the limit is 10000"]);
    let keyed = queue.job("even", &0).idempotency_key("key").into_child::<u32>();
    assert_has(keyed.unwrap_err(), &["cannot have an idempotency key"]);
}

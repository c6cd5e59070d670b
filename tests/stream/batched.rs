//! Batched steps and sinks as the functions of tasks.

use std::future::pending;

use pipeline::prelude::*;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Delivery, Registry, Workflow};
use pipeline::{Builder, Error};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// The members of each call so far.
type Batches = Log<Vec<u32>>;

fn members(numbers: &Batch<'_, u32>) -> Vec<u32> {
    numbers.into_iter().copied().collect()
}

fn flow() -> (Workflow, Batches) {
    let batches = Batches::default();
    (Workflow::new("batched").state(batches.clone()), batches)
}

fn squares_below(end: u32) -> Vec<u32> {
    (0..end).map(|number| number * number).collect()
}

#[step]
async fn squares(#[input] numbers: Batch<'_, u32>, #[state] batches: &Batches) -> Vec<u32> {
    batches.push(members(&numbers));
    tokio::task::yield_now().await;
    numbers.into_iter().map(|number| number * number).collect()
}

#[tokio::test(start_paused = true)]
async fn a_batched_step_gives_its_results_in_order_and_in_batches_of_its_size() {
    let (flow, batches) = flow();
    let start = Instant::now();
    let out = collect("out", &flow.input("in", from_iter(0..2500u32)).step(squares.batch_size(64)));
    let summary = flow.run().await.unwrap();
    assert_eq!(out.all(), squares_below(2500));
    assert_eq!(batches.all(), Vec::from_iter(0..2500).chunks(64).collect::<Vec<_>>());
    assert_eq!((summary["squares"].received, summary["squares"].emitted), (2500, 2500));
    assert_eq!(start.elapsed(), ms(0), "the last batch does not wait for members that cannot come");
}

#[tokio::test(start_paused = true)]
async fn several_peers_keep_the_order_and_the_batch_size() {
    let (flow, batches) = flow();
    let out = collect("out", &flow.input("in", from_iter(0..120u32)).step(squares.batch_size(10)).peers(4));
    flow.run().await.unwrap();
    assert_eq!(out.all(), squares_below(120));
    assert_eq!(batches.all().iter().map(Vec::len).collect::<Vec<_>>(), [10; 12]);
}

#[step]
fn repeat_each(#[input] numbers: Batch<'_, u32>) -> Vec<Many<u32>> {
    numbers.into_iter().map(|&number| (0..number).map(|_| number).collect()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_member_can_have_no_result_or_many() {
    let flow = Workflow::new("many");
    let out = collect("out", &flow.input("in", from_iter([2u32, 0, 1, 3])).step(repeat_each));
    assert_eq!(flow.run().await.unwrap()["repeat_each"].filtered, 1);
    assert_eq!(out.all(), [2, 2, 1, 3, 3, 3]);
}

/// Returns a workflow file with one task between its input and its output. `keys` are that task's further keys.
fn file_with_task(keys: &str) -> String {
    let task = format!("[[catalog]]\nname = \"task\"\ntype = \"function\"\n{keys}");
    format!("workflow = [[\"in\", \"task\"], [\"task\", \"out\"]]\n{IN_AND_OUT}\n{task}\n")
}

#[tokio::test]
async fn a_workflow_file_batches_by_the_steps_settings_or_by_the_tasks() {
    for (settings, expected) in
        [("", vec![vec![1, 2, 3], vec![4, 5]]), ("batch-size = 2", vec![vec![1, 2], vec![3, 4], vec![5]])]
    {
        let batches = Batches::default();
        let step = squares.batch_size(3).batch_timeout(ms(60_000));
        let registry = Registry::default().state(batches.clone()).component(step);
        let folder = Folder::new(&file_with_task(&format!("fn = \"squares\"\n{settings}")), "1 2 3 4 5");
        folder.run(&registry).await.unwrap();
        assert_eq!(folder.lines("out.jsonl"), "1 4 9 16 25");
        assert_eq!(batches.all(), expected);
    }
}

#[tokio::test]
async fn a_workflow_file_finds_a_batched_step_that_is_not_registered() {
    let folder = Folder::new(&file_with_task("fn = \"repeat_each\""), "2 0 1");
    folder.run(&Registry::default()).await.unwrap();
    assert_eq!(folder.lines("out.jsonl"), "2 2 1");
}

/// Fails each member as often as its tens say.
#[step]
fn picky(#[input] numbers: Batch<'_, u32>, #[state] batches: &Batches) -> Vec<Result<u32, String>> {
    batches.push(members(&numbers));
    let seen = batches.all().concat();
    let answer = |&number: &u32| {
        let calls = seen.iter().filter(|&&other| other == number).count() as u32;
        if calls <= number / 10 { Err(format!("not {number}")) } else { Ok(number) }
    };
    numbers.into_iter().map(answer).collect()
}

#[tokio::test(start_paused = true)]
async fn members_that_fail_singly_are_requeued_together_and_then_rejected() {
    let (flow, batches) = flow();
    let out = collect("out", &flow.input("in", from_iter([1u32, 10, 2, 90, 20, 3])).step(picky).requeue(2));
    let dead = collect("dead", &flow.dead_letters().map("text", |dead| dead.to_string()));
    assert_eq!(flow.run().await.unwrap()["picky"].requeued, 5);
    assert_eq!(batches.all(), [vec![1, 10, 2, 90, 20, 3], vec![10, 90, 20], vec![90, 20]]);
    assert_eq!(out.all(), [1, 10, 2, 20, 3]);
    assert_eq!(dead.all(), ["task `picky` rejected segment 4 of in: it failed 3 time(s), last with: not 90"]);
}

#[step]
fn spoilt_by_three(#[input] numbers: Batch<'_, u32>) -> Result<Vec<u32>, Error> {
    if numbers.contains(&&3) { Err("three".into()) } else { Ok(members(&numbers)) }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_fails_as_a_whole_fails_each_of_its_members() {
    let flow = Workflow::new("whole");
    let task = flow.input("in", from_iter(0..6u32)).step(spoilt_by_three.batch_size(2)).reject_failures();
    let out = collect("out", &task);
    let dead = collect("dead", &flow.dead_letters().map("segment", |dead| dead.segment));
    flow.run().await.unwrap();
    assert_eq!((out.all(), dead.all()), (vec![0, 1, 4, 5], values("2 3")));
}

/// Takes longer for earlier batches, so that calls which overlapped would end out of order.
#[sink]
async fn store_all(#[input] numbers: Batch<'_, u32>, #[state] batches: &Batches) {
    sleep(ms(u64::from(100 - *numbers[0]))).await;
    batches.push(members(&numbers));
}

#[tokio::test(start_paused = true)]
async fn a_batched_sink_gets_its_segments_in_order() {
    for sink in [store_all.foreground(), store_all.background()] {
        let (flow, batches) = flow();
        flow.input("in", from_iter(0..50u32)).sink(sink.batch_size(8));
        assert_eq!(flow.run().await.unwrap()["store_all"].written, 50);
        assert_eq!(batches.all(), Vec::from_iter(0..50).chunks(8).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn the_partial_batch_of_a_live_input_goes_out_after_the_timeout() {
    let (flow, batches) = flow();
    let (sender, input) = live::<u32>(&flow, "in");
    let out = collect("out", &input.step(squares.batch_size(3).batch_timeout(ms(500))));
    let running = tokio::spawn(flow.run());
    // The timeout runs from the batch's first segment, however long the input has been idle.
    sleep(ms(1300)).await;
    for number in 0..4 {
        sender.send(number).await.unwrap();
    }
    sleep(ms(300)).await;
    sender.send(4).await.unwrap();
    sleep(ms(190)).await;
    assert_eq!(batches.all(), [[0, 1, 2]]);
    sleep(ms(20)).await;
    assert_eq!(batches.all()[1..], [[3, 4]]);
    assert_eq!(out.all(), squares_below(5));
    drop(sender);
    running.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn batch_by_fills_a_batch_for_each_key_and_keeps_the_order_of_the_results() {
    let (flow, batches) = flow();
    let step = squares.batch_size(3).batch_by(|number: &u32| number % 2);
    let out = collect("out", &flow.input("in", from_iter(0..10u32)).step(step));
    flow.run().await.unwrap();
    let mut batches = batches.all();
    batches.sort();
    assert_eq!(batches, [vec![0, 2, 4], vec![1, 3, 5], vec![6, 8], vec![7, 9]]);
    assert_eq!(out.all(), squares_below(10));
}

#[step]
async fn wait_briefly(#[input] number: &u32) {
    sleep(ms(u64::from(number % 3))).await;
}

#[step]
fn as_label(#[current] square: &u32) -> String {
    format!("#{square}")
}

/// Adds a batched step and a plain one to the pipeline, and runs that on ten segments. Returns the batches' sizes.
async fn batch_sizes_inside(builder: Builder<u32>) -> Vec<usize> {
    let (flow, batches) = flow();
    let builder = builder.state(batches.clone()).step(squares.batch_size(4).batch_timeout(ms(50))).step(as_label);
    let labels = builder.returning::<String>().build().unwrap();
    let out = collect("out", &flow.input("in", from_iter(0..10u32)).pipeline(labels));
    flow.run().await.unwrap();
    assert_eq!(out.all(), squares_below(10).iter().map(|square| format!("#{square}")).collect::<Vec<_>>());
    batches.all().iter().map(Vec::len).collect()
}

#[tokio::test(start_paused = true)]
async fn the_segments_fill_the_batches_of_a_step_inside_a_pipeline() {
    assert_eq!(batch_sizes_inside(Pipeline::builder("labels")).await, [4, 4, 2]);
}

#[tokio::test(start_paused = true)]
async fn the_segments_fill_the_batches_of_a_step_that_follows_an_async_step() {
    assert_eq!(batch_sizes_inside(Pipeline::builder("labels").step(wait_briefly)).await, [4, 4, 2]);
}

#[step]
async fn hangs_once(#[input] numbers: Batch<'_, u32>, #[state] batches: &Batches) -> Vec<u32> {
    if batches.count(members(&numbers)) == 1 && numbers.contains(&&2) {
        pending::<()>().await;
    }
    members(&numbers)
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_hangs_times_out_and_is_replayed() {
    let (flow, batches) = flow();
    let start = Instant::now();
    let delivery = Delivery { pending_timeout: ms(2000), ..Delivery::default() };
    let out = collect("out", &flow.input("in", from_iter(0..6u32)).delivery(delivery).step(hangs_once.batch_size(2)));
    let summary = flow.run().await.unwrap();
    assert_eq!(batches.all(), [[0, 1], [2, 3], [2, 3], [4, 5]]);
    assert_eq!(out.all(), [0, 1, 2, 3, 4, 5]);
    assert_eq!((summary["hangs_once"].replayed, start.elapsed()), (2, ms(2000)));
    assert!(summary.warnings.is_empty(), "{:?}", summary.warnings);
}

#[step]
fn total_of_all(#[input] numbers: &[u32]) -> u32 {
    numbers.iter().sum()
}

const BULK_MISTAKE: &[&str] = &["`total_of_all` returns values, which `bulk` would throw away", "Batch<'_, T>"];

#[test]
fn bulk_with_a_step_that_returns_values_is_a_mistake() {
    let flow = Workflow::new("bulk");
    flow.input("in", from_iter(0..3u32)).bulk(total_of_all).output("out", discard());
    assert_has(flow.check().unwrap_err(), BULK_MISTAKE);
}

#[tokio::test]
async fn bulk_with_a_step_that_returns_values_is_a_mistake_in_a_file() {
    let folder = Folder::new(&file_with_task("fn = \"total_of_all\"\nbulk = true"), "1 2");
    let error = folder.run(&Registry::default()).await.unwrap_err();
    assert_has(&error, BULK_MISTAKE);
    assert_has(&error, &["flow.toml:"]);
}

#[step]
async fn wait_a_little(#[input] number: &u32) -> u32 {
    sleep(ms(1 + u64::from(number % 3))).await;
    *number
}

#[tokio::test(start_paused = true)]
async fn a_batched_step_after_an_async_step_of_its_pipeline_fills_its_batches() {
    let (flow, batches) = flow();
    let builder = Pipeline::builder("both").state(batches.clone()).step(wait_a_little);
    let pipeline = builder.step(squares.batch_size(10).batch_timeout(ms(50))).returning::<u32>().build().unwrap();
    let out = collect("out", &flow.input("in", from_iter(0..40u32)).pipeline(pipeline));
    flow.run().await.unwrap();
    assert_eq!(out.all(), squares_below(40));
    assert_eq!(batches.all().iter().map(Vec::len).collect::<Vec<_>>(), [10; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_batched_task_after_an_async_task_fills_its_batches() {
    let (flow, batches) = flow();
    let waited = flow.input("in", from_iter(0..40u32)).step(wait_a_little);
    let out = collect("out", &waited.step(squares.batch_size(10).batch_timeout(ms(500))));
    flow.run().await.unwrap();
    assert_eq!(out.all(), squares_below(40));
    assert_eq!(batches.all(), Vec::from_iter(0..40).chunks(10).collect::<Vec<_>>());
}

#[step]
fn one_too_few(#[input] numbers: Batch<'_, u32>) -> Vec<u32> {
    members(&numbers).split_off(1)
}

#[tokio::test(start_paused = true)]
async fn a_wrong_number_of_answers_fails_every_member() {
    let flow = Workflow::new("short");
    let out = collect("out", &flow.input("in", from_iter(0..2u32)).step(one_too_few).reject_failures());
    let dead = collect("dead", &flow.dead_letters().map("reason", |dead| dead.reason));
    flow.run().await.unwrap();
    let wrong = Fault::WrongAnswerCount { component: "one_too_few".into(), members: 2, answers: 1 }.to_string();
    assert_eq!((out.all().len(), dead.all().iter().filter(|reason| reason.contains(&wrong)).count()), (0, 2));
}

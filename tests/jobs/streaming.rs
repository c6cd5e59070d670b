//! Jobs as a workflow's input and output.

use std::future::pending;

use pipeline::jobs::{Listing, Queue, State};
use pipeline::sink_fn_async;
use pipeline::stream::aggregation::sum;
use pipeline::stream::{Registry, Trigger, Window, Workflow, plugin};
use tests::assert_has;
use tokio::sync::mpsc;

use crate::support::*;

on_every_store!(
    each_job_counts_once_whatever_crashes,
    a_job_that_was_counted_and_not_completed_is_not_read_again,
    data_that_does_not_decode_is_a_dead_letter,
    the_input_outlasts_an_outage,
    a_backlog_comes_in_order_and_a_stop_completes_all_that_was_read,
    delayed_paused_and_removable_jobs_are_treated_as_by_a_worker,
    runs_that_fail_leave_the_jobs_waiting,
    an_output_saves_no_job_twice_after_a_crash_and_all_again_for_a_new_state,
);

/// Its output `totals.jsonl` has the sum so far after each job.
fn totals(store: &Store, queue: &Queue) -> Workflow {
    let flow = Workflow::new("totals").checkpoints(store.folder.path().join("state.db"));
    flow.input("jobs", queue.input::<u64>("work"))
        .window(Window::global("all"), sum(|number: &u64| *number))
        .trigger(Trigger::segment(1))
        .map("value", |firing| firing.value)
        .output("totals", plugin::to_file(store.folder.path().join("totals.jsonl")));
    flow
}

fn sums(store: &Store) -> Vec<u64> {
    let text = std::fs::read_to_string(store.folder.path().join("totals.jsonl")).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// A run that was dropped may hold its state for a moment.
async fn finish(store: &Store, queue: &Queue) {
    pause(300).await;
    totals(store, queue).run_until(drained(queue)).await.unwrap();
}

async fn each_job_counts_once_whatever_crashes(store: &Store) {
    let queue = store.open().await;
    for lifetime in [50, 900, 400, 800, 1700] {
        save(&queue, 3000).await;
        tokio::time::timeout(ms(lifetime), totals(store, &queue).run()).await.unwrap_err();
        pause(300).await;
    }
    finish(store, &queue).await;
    assert_eq!((sums(store).len(), sums(store).pop()), (15_000, Some(5 * (0..3000).sum::<u64>())));
    assert_eq!(queue.counts().await.unwrap().of(State::Complete), 15_000);
}

async fn a_job_that_was_counted_and_not_completed_is_not_read_again(store: &Store) {
    let queue = store.open().await;
    queue.job("work", &5).save().await.unwrap();
    finish(store, &queue).await;
    // As if the process had died between the checkpoint and the completion.
    queue.set_state(1, State::Inactive).await.unwrap();
    queue.job("work", &2).save().await.unwrap();
    finish(store, &queue).await;
    assert_eq!(sums(store), [5, 7]);
}

async fn data_that_does_not_decode_is_a_dead_letter(store: &Store) {
    let queue = store.open().await;
    queue.job("work", "five").save().await.unwrap();
    let flow = totals(store, &queue);
    flow.dead_letters().output("rejected", plugin::discard());
    let summary = flow.run_until(drained(&queue)).await.unwrap();
    assert_has(summary.last_rejection.unwrap(), &["task `jobs` rejected", "job 1: ", "five"]);
}

async fn a_backlog_comes_in_order_and_a_stop_completes_all_that_was_read(store: &Store) {
    let (queue, mut read) = (store.open().await, Vec::new());
    save(&queue, 5000).await;
    while read.len() < 5000 {
        let (flow, (sender, mut numbers)) = (Workflow::new("order"), mpsc::channel(5000));
        flow.input("jobs", queue.input::<u32>("work")).output("out", plugin::to_channel(sender));
        // A run starts with small batches, so a stop after the first job would make for thousands of runs.
        let enough = (read.len() + 200).min(5000);
        let read_enough = async {
            while read.len() < enough {
                read.push(numbers.recv().await.unwrap());
            }
        };
        flow.run_until(read_enough).await.unwrap();
        numbers.recv_many(&mut read, 5000).await;
        assert_eq!(queue.counts().await.unwrap().of(State::Complete), read.len() as u64);
    }
    assert!(read.into_iter().eq(0..5000));
}

async fn delayed_paused_and_removable_jobs_are_treated_as_by_a_worker(store: &Store) {
    let (queue, flow, (sender, mut numbers)) = (store.open().await, Workflow::new("kinds"), mpsc::channel(10));
    queue.job("work", &1).delay(ms(3_600_000)).save().await.unwrap();
    queue.job("work", &u128::MAX).remove_on_complete().save().await.unwrap();
    queue.pause("work").await.unwrap();
    flow.input("jobs", queue.input::<u128>("work")).output("out", plugin::to_channel(sender));
    let running = flow.spawn().unwrap();
    tokio::time::timeout(ms(700), numbers.recv()).await.unwrap_err();
    queue.resume("work").await.unwrap();
    assert_eq!(numbers.recv().await, Some(u128::MAX));
    queue.set_state(1, State::Inactive).await.unwrap();
    assert_eq!(numbers.recv().await, Some(1));
    running.close().await.unwrap();
    assert_eq!(queue.ids(Listing::all()).await.unwrap(), [1]);
}

async fn runs_that_fail_leave_the_jobs_waiting(store: &Store) {
    let queue = store.open().await;
    save(&queue, 50).await;
    queue.job("work", "five").save().await.unwrap();
    for _ in 0..4 {
        assert_has(totals(store, &queue).run().await.unwrap_err(), &["job 51: "]);
    }
    assert_eq!(queue.counts().await.unwrap().of(State::Inactive), 51);
}

async fn an_output_saves_no_job_twice_after_a_crash_and_all_again_for_a_new_state(store: &Store) {
    let queue = store.open().await;
    let flow = |state: &str, hangs: bool| {
        let flow = Workflow::new("saving").checkpoints(store.folder.path().join(state));
        let numbers = flow.input("numbers", plugin::from_iter(0..5));
        numbers.output("jobs", queue.output("work").attempts(3));
        numbers.sink(sink_fn_async("wait", move |_| async move { if hangs { pending().await } else { Ok(()) } }));
        flow
    };
    let saved = async || queue.counts().await.unwrap().of(State::Inactive);
    tokio::select! {
        ended = flow("first.db", true).run() => panic!("{ended:?}"),
        () = until(async || saved().await > 0) => pause(300).await,
    }
    pause(300).await;
    flow("first.db", false).run().await.unwrap();
    assert_eq!((saved().await, queue.record(1).await.unwrap().max_attempts), (5, 3));
    flow("second.db", false).run().await.unwrap();
    assert_eq!(saved().await, 10);
}

async fn the_input_outlasts_an_outage(store: &Store) {
    let queue = Queue::open(&store.address).patience(ms(200)).await.unwrap();
    save(&queue, 10).await;
    let flow = totals(store, &queue);
    let (monitor, running) = (flow.monitor(), flow.spawn().unwrap());
    until(async || monitor.summary().tasks.first().is_some_and(|(_, counts)| counts.read == 10)).await;
    let outage = store.outage();
    pause(2000).await;
    drop(outage);
    let queue = store.open().await;
    save(&queue, 10).await;
    drained(&queue).await;
    running.close().await.unwrap();
    assert_eq!((sums(store).len(), sums(store).pop()), (20, Some(90)));
}

#[tokio::test]
async fn the_jobs_of_a_store_that_has_replaced_another_are_not_taken_for_counted() {
    let (store, other) = (Store::sqlite(), Store::sqlite());
    for (queue, number) in [(store.open().await, 5), (other.open().await, 2)] {
        queue.job("work", &number).save().await.unwrap();
        finish(&store, &queue).await;
    }
    assert_eq!(sums(&store), [5, 7]);
}

#[tokio::test]
async fn jobs_do_not_go_into_a_window_that_a_stop_would_lose() {
    let store = Store::sqlite();
    let queue = store.open().await;
    save(&queue, 3).await;
    let flow = || {
        let flow = Workflow::new("totals");
        flow.input("jobs", queue.input::<u64>("work"))
            .task("later")
            .window(Window::global("all"), sum(|number: &u64| *number))
            .trigger(Trigger::watermark())
            .output("totals", plugin::discard());
        flow
    };
    for refusal in [flow().spawn().unwrap_err(), flow().run_until(pause(1000)).await.unwrap_err()] {
        assert_has(refusal, &["task `jobs`: jobs of type work are read only once", "checkpoints"]);
    }
    assert_eq!(queue.counts().await.unwrap().of(State::Inactive), 3);
}

#[tokio::test]
async fn a_workflow_file_reads_jobs() {
    let store = Store::sqlite();
    let (queue, file) = (store.open().await, store.folder.path().join("flow.toml"));
    save(&queue, 1).await;
    let text = r#"
        workflow = [["in", "out"]]
        catalog = [
            { name = "in", type = "input", plugin = "jobs", store = "jobs.db", job-type = "work" },
            { name = "out", type = "output", plugin = "file", path = "totals.jsonl" },
        ]"#;
    std::fs::write(&file, text).unwrap();
    Workflow::load(&file, &Registry::default().with_jobs()).unwrap().run_until(drained(&queue)).await.unwrap();
    assert_eq!((sums(&store), queue.ids(Listing::all().in_state(State::Complete)).await.unwrap()), (vec![0], vec![1]));
}

#[tokio::test]
async fn a_spawned_workflow_tells_of_its_mistakes_at_once_and_of_its_failure_when_closed() {
    let store = Store::sqlite();
    let queue = store.open().await;
    assert_has(Workflow::new("empty").spawn().unwrap_err(), &["mistake"]);

    save(&queue, 1).await;
    finish(&store, &queue).await;
    let flow = Workflow::new("totals").checkpoints(store.folder.path().join("state.db"));
    flow.input("other", queue.input::<u64>("work")).output("out", plugin::discard());
    let running = flow.spawn().unwrap();
    within_time(running.ended()).await;
    assert_has(running.close().await.unwrap_err(), &["state.db: input `", "is gone"]);
}

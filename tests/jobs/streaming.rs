//! Jobs as a workflow's input.

use pipeline::jobs::{Listing, Queue, State};
use pipeline::stream::aggregation::sum;
use pipeline::stream::{Registry, Trigger, Window, Workflow, plugin};
use tests::assert_has;

use crate::support::*;

on_every_store!(
    each_job_counts_once_whatever_crashes,
    a_job_that_was_counted_and_not_completed_is_not_read_again,
    data_that_does_not_decode_is_a_dead_letter,
    the_input_outlasts_an_outage,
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
    let (monitor, running) = (flow.monitor(), flow.spawn().unwrap());
    within_time(until(async || monitor.summary().error.is_some())).await;
    assert_has(running.close().await.unwrap_err(), &["state.db: it is another workflow's"]);
}

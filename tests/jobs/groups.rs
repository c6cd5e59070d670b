//! Within a priority, workers take from the groups in turn.

use pipeline::jobs::{Priority, Queue};

use crate::support::*;

on_every_store! {
    a_small_tenant_does_not_wait_behind_a_large_one,
    groups_and_jobs_without_a_group_take_turns_within_a_priority,
}

/// Works all jobs off, one at a time, and returns their data in the order in which they started.
async fn order_of_starts(queue: &Queue) -> Vec<String> {
    let log = Log::default();
    let started = log.clone();
    let handler = move |name: String, _| {
        started.push(name);
        async { Ok(()) }
    };
    let _worker = queue.process_fn("work", 1, handler).await.unwrap();
    drained(queue).await;
    log.lines()
}

async fn a_small_tenant_does_not_wait_behind_a_large_one(store: &Store) {
    let queue = store.open().await;
    queue.save_all((0..500).map(|_| queue.job("work", "large").group("large"))).await.unwrap();
    queue.save_all((0..3).map(|_| queue.job("work", "small").group("small"))).await.unwrap();
    let order = order_of_starts(&queue).await;
    assert_eq!(order[..7], ["large", "small", "large", "small", "large", "small", "large"]);
    assert_eq!(order.len(), 503);
}

async fn groups_and_jobs_without_a_group_take_turns_within_a_priority(store: &Store) {
    let queue = store.open().await;
    let grouped = ["a1", "a2", "a3", "b1", "b2"].map(|name| queue.job("work", name).group(&name[..1]));
    queue.save_all(grouped).await.unwrap();
    queue.save_all(["-1", "-2"].map(|name| queue.job("work", name))).await.unwrap();
    queue.job("work", "low").group("c").priority(Priority::Low).save().await.unwrap();
    queue.job("work", "high").group("d").priority(Priority::High).save().await.unwrap();

    let mut order = order_of_starts(&queue).await;
    // Each round serves every group once. Who starts a round is not promised.
    order[1..4].sort();
    order[4..7].sort();
    assert_eq!(order, ["high", "-1", "a1", "b1", "-2", "a2", "b2", "a3", "low"]);
}

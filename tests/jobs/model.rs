//! Random operations on a store, many of them in one transaction, against a naive model.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use pipeline::jobs::{Priority, State};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::*;

on_every_store!(random_operations_agree_with_a_model);

#[derive(Debug, Clone, Copy)]
enum Operation {
    Cancel,
    Retry,
    Remove,
    Move(State),
    Prioritize(Priority),
}

async fn random_operations_agree_with_a_model(store: &Store) {
    let operation = prop_oneof![
        prop::sample::select(vec![Operation::Cancel, Operation::Retry, Operation::Remove]),
        prop::sample::select(vec![State::Inactive, State::Complete, State::Failed]).prop_map(Operation::Move),
        prop::sample::select(Priority::ALL.to_vec()).prop_map(Operation::Prioritize),
    ];
    let bursts = prop::collection::vec(prop::collection::vec((0..8_u64, operation), 0..12), 60);
    let (queue, mut model, mut last_id) = (store.open().await, BTreeMap::new(), 0);

    for burst in bursts.new_tree(&mut TestRunner::deterministic()).unwrap().current() {
        for job in queue.save_all([0, 0, 600_000].map(|delay| queue.job("work", &0).delay(ms(delay)))).await.unwrap() {
            last_id = job.id();
            model.insert(last_id, (if last_id % 3 == 0 { State::Delayed } else { State::Inactive }, Priority::Normal));
        }
        let burst = Vec::from_iter(burst.into_iter().map(|(age, operation)| (last_id.saturating_sub(age), operation)));
        let results = join_all(burst.iter().map(async |&(id, operation)| match operation {
            Operation::Cancel => queue.cancel(id).await,
            Operation::Retry => queue.retry(id).await,
            Operation::Remove => queue.remove(id).await,
            Operation::Move(state) => queue.set_state(id, state).await,
            Operation::Prioritize(priority) => queue.set_priority(id, priority).await,
        }));
        for ((id, operation), result) in burst.iter().zip(results.await) {
            let before = model.get(id).copied();
            let (applies, after) = match (before, *operation) {
                (None, _) | (Some((State::Complete | State::Failed, _)), Operation::Cancel) => (false, before),
                (Some((_, priority)), Operation::Cancel) => (true, Some((State::Failed, priority))),
                (Some((_, priority)), Operation::Retry) => (true, Some((State::Inactive, priority))),
                (Some((_, priority)), Operation::Move(state)) => (true, Some((state, priority))),
                (Some((state, _)), Operation::Prioritize(priority)) => (true, Some((state, priority))),
                (Some(_), Operation::Remove) => (true, None),
            };
            model.remove(id);
            model.extend(after.map(|job| (*id, job)));
            assert_eq!(result.is_ok(), applies, "{operation:?} on {id}");
        }
    }
    assert_eq!(BTreeMap::from_iter(recount(&queue).await.iter().map(|job| (job.id, (job.state, job.priority)))), model);

    let mut waiting =
        Vec::from_iter(model.iter().filter(|(_, job)| job.0 == State::Inactive).map(|(id, job)| (job.1, id)));
    waiting.sort();
    let (_worker, log) = echo(&queue, 1).await;
    assert_eq!(log.reaches(waiting.len()).await, Vec::from_iter(waiting.iter().map(|(_, id)| id.to_string())));
}

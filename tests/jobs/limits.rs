//! Limits on the concurrency and the rate of a type, and of each of its groups.

use pipeline::jobs::{JobError, Listing, ManualClock, Queue, State, TypeLimits};

use crate::support::*;

on_every_store! {
    limits_are_kept_in_the_store_and_checked,
    workers_share_a_concurrency_limit_and_follow_its_changes,
    a_group_at_its_concurrency_holds_up_no_other,
    a_worker_wakes_when_the_rate_allows_another_job,
    a_group_at_its_rate_holds_up_no_other,
    removing_a_limit_wakes_more_groups_than_fit_in_one_write,
}

/// Waits until that many jobs are active, lets the workers poll again, and returns the ids of the active jobs.
async fn active_ids(queue: &Queue, clock: &ManualClock, count: u64) -> Vec<u64> {
    until(async || queue.counts().await.unwrap().active >= count).await;
    clock.advance(ms(1000)).await;
    queue.ids(Listing::all().in_state(State::Active)).await.unwrap()
}

async fn completed(queue: &Queue, count: u64) {
    until(async || queue.counts().await.unwrap().complete >= count).await;
    assert_eq!(queue.counts().await.unwrap().complete, count);
}

async fn limits_are_kept_in_the_store_and_checked(store: &Store) {
    let queue = store.open().await;
    assert_eq!(queue.limits("work").await, Ok(TypeLimits::new()));
    let limits = TypeLimits::new().concurrency(4).rate(100, ms(60_000)).group_concurrency(2).group_rate(5, ms(30_000));
    queue.set_limits("work", limits).await.unwrap();
    for wrong in
        [limits.concurrency(0), limits.group_concurrency(0), limits.rate(0, ms(1)), limits.group_rate(1, ms(0))]
    {
        assert!(matches!(queue.set_limits("work", wrong).await, Err(JobError::Invalid(_))), "{wrong:?}");
    }
    assert!(matches!(queue.set_limits("", limits).await, Err(JobError::Invalid(_))));

    let other = store.open().await;
    assert_eq!(other.limits("work").await, Ok(limits));
    assert_eq!(other.limits("other").await, Ok(TypeLimits::new()));
    other.set_limits("work", TypeLimits::new()).await.unwrap();
    assert_eq!(queue.limits("work").await, Ok(TypeLimits::new()));
}

async fn workers_share_a_concurrency_limit_and_follow_its_changes(store: &Store) {
    let clock = ManualClock::new();
    let (queue, other) = (store.open_on(&clock).await, store.open_on(&clock).await);
    queue.set_limits("work", TypeLimits::new().concurrency(3)).await.unwrap();
    save(&queue, 10).await;
    let _workers = (queue.process_fn("work", 4, hang).await, other.process_fn("work", 4, hang).await);
    assert_eq!(active_ids(&queue, &clock, 3).await, [1, 2, 3]);

    queue.cancel(2).await.unwrap();
    assert_eq!(active_ids(&queue, &clock, 3).await, [1, 3, 4]);
    queue.set_limits("work", TypeLimits::new().concurrency(5)).await.unwrap();
    assert_eq!(active_ids(&queue, &clock, 5).await, [1, 3, 4, 5, 6]);
}

async fn a_group_at_its_concurrency_holds_up_no_other(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    queue.set_limits("work", TypeLimits::new().group_concurrency(2)).await.unwrap();
    queue.save_all((0..50).map(|number| queue.job("work", &number).group("large"))).await.unwrap();
    let _worker = queue.process_fn("work", 20, hang).await.unwrap();
    assert_eq!(active_ids(&queue, &clock, 2).await, [1, 2]);

    queue.save_all((0..3).map(|number| queue.job("work", &number).group("small"))).await.unwrap();
    save(&queue, 3).await;
    assert_eq!(active_ids(&queue, &clock, 7).await, [1, 2, 51, 52, 54, 55, 56]);
    queue.cancel(1).await.unwrap();
    assert_eq!(active_ids(&queue, &clock, 7).await, [2, 3, 51, 52, 54, 55, 56]);
}

async fn a_worker_wakes_when_the_rate_allows_another_job(store: &Store) {
    let clock = ManualClock::new();
    let queue = Queue::open(&store.address).clock(&clock).without_wake_ups().await.unwrap();
    queue.set_limits("work", TypeLimits::new().rate(2, ms(130))).await.unwrap();
    save(&queue, 6).await;
    let start = clock.now();
    let _worker = queue.process_fn("work", 8, hang).await.unwrap();
    // The worker's first poll would come only after 500 ms.
    clock.advance(ms(400)).await;
    let jobs = queue.list(Listing::all().in_state(State::Active)).await.unwrap();
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.started_at - start)), [0, 0, 130, 130, 260, 260]);
}

async fn a_group_at_its_rate_holds_up_no_other(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    queue.set_limits("work", TypeLimits::new().group_rate(2, ms(3000))).await.unwrap();
    queue.save_all((0..5).map(|number| queue.job("work", &number).group("large"))).await.unwrap();
    let (_worker, log) = echo(&queue, 1).await;
    completed(&queue, 2).await;
    queue.job("work", &0).group("small").save().await.unwrap();
    completed(&queue, 3).await;

    clock.advance(ms(2999)).await;
    assert_eq!(log.lines(), ["1", "2", "6"]);
    clock.advance(ms(1)).await;
    completed(&queue, 5).await;
    assert_eq!(log.lines(), ["1", "2", "6", "3", "4"]);
}

async fn removing_a_limit_wakes_more_groups_than_fit_in_one_write(store: &Store) {
    let queue = store.open().await;
    queue.set_limits("work", TypeLimits::new().group_rate(1, ms(3_600_000))).await.unwrap();
    let jobs = (0..2200).map(|number| queue.job("work", &number).group(format!("tenant-{}", number % 1100)));
    queue.save_all(jobs).await.unwrap();
    let (_worker, _) = echo(&queue, 200).await;
    completed(&queue, 1100).await;
    queue.set_limits("work", TypeLimits::new()).await.unwrap();
    completed(&queue, 2200).await;
}

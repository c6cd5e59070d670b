//! Jobs of one type and sequence key run one at a time, in the order in which they were saved.

use pipeline::jobs::{Backoff, Job, JobError, Listing, ManualClock, Priority, Queue, State, Worker};
use serde_json::json;

use crate::support::*;

on_every_store! {
    a_sequence_keeps_its_order_through_retries_and_priorities,
    a_failed_job_holds_its_sequence_until_it_is_retried_or_removed,
    a_sequence_can_go_on_after_a_failure_or_a_cancel,
    a_worker_goes_through_a_sequence_without_hints_or_polls,
    keys_are_checked_and_show_only_on_the_jobs_that_have_them,
    a_scheduled_job_keeps_its_keys,
}

/// Logs the data of each job that starts. A job fails on each attempt up to the number in its data.
async fn failing_worker(queue: &Queue) -> (Worker, Log) {
    let log = Log::default();
    let started = log.clone();
    let handler = move |(name, failures): (String, u32), job: Job| {
        started.push(name);
        async move { if job.attempt() <= failures { Err("not yet".into()) } else { Ok(()) } }
    };
    (queue.process_fn("work", 8, handler).await.unwrap(), log)
}

async fn holders(queue: &Queue) -> Vec<u64> {
    queue.ids(Listing::all().of_type("work").holding_sequences()).await.unwrap()
}

async fn a_sequence_keeps_its_order_through_retries_and_priorities(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let first = queue.job("work", &("first", 1)).sequence("a").attempts(2).backoff(Backoff::fixed(ms(2000)));
    let first = first.save().await.unwrap();
    let urgent = queue.job("work", &("urgent", 0)).sequence("a").priority(Priority::Critical).save().await.unwrap();
    let other_type = queue.job("other", &0).sequence("a").save().await.unwrap();
    assert!(!other_type.record().await.unwrap().is_blocked);

    let (_worker, log) = failing_worker(&queue).await;
    when(&first, State::Delayed).await;
    let other_key = queue.job("work", &("other key", 0)).sequence("b").save().await.unwrap();
    other_key.result::<()>().await.unwrap();
    let waiting = urgent.record().await.unwrap();
    assert_eq!((waiting.state, waiting.is_blocked, waiting.holds_sequence), (State::Inactive, true, false));

    clock.advance(ms(2000)).await;
    urgent.result::<()>().await.unwrap();
    assert_eq!(log.lines(), ["first", "other key", "first", "urgent"]);
}

async fn a_failed_job_holds_its_sequence_until_it_is_retried_or_removed(store: &Store) {
    let queue = store.open().await;
    let jobs = [("broken", 9), ("second", 0), ("third", 0)].map(|data| queue.job("work", &data).sequence("a"));
    let jobs = queue.save_all(jobs).await.unwrap();
    let (_worker, log) = failing_worker(&queue).await;
    assert!(when(&jobs[0], State::Failed).await.holds_sequence);
    assert_eq!(holders(&queue).await, [jobs[0].id()]);

    queue.retry(jobs[0].id()).await.unwrap();
    log.reaches(2).await;
    when(&jobs[0], State::Failed).await;
    assert_eq!(log.lines(), ["broken", "broken"]);

    queue.remove(jobs[0].id()).await.unwrap();
    drained(&queue).await;
    assert_eq!(log.lines(), ["broken", "broken", "second", "third"]);
    assert!(holders(&queue).await.is_empty());
}

async fn a_sequence_can_go_on_after_a_failure_or_a_cancel(store: &Store) {
    let queue = store.open().await;
    let job = |name: &str, failures: u32| queue.job("work", &(name, failures)).sequence("a");
    let jobs = [job("broken", 9).continue_after_failure(), job("cancelled", 0), job("last", 0)];
    let jobs = queue.save_all(jobs).await.unwrap();
    queue.cancel(jobs[1].id()).await.unwrap();
    let (_worker, log) = failing_worker(&queue).await;
    drained(&queue).await;
    assert_eq!(log.lines(), ["broken", "last"]);
    assert!(holders(&queue).await.is_empty());
}

async fn a_worker_goes_through_a_sequence_without_hints_or_polls(store: &Store) {
    // The clock stands still, so the worker never polls.
    let queue = Queue::open(&store.address).clock(&ManualClock::new()).without_wake_ups().await.unwrap();
    let jobs = queue.save_all((0..30).map(|number| queue.job("work", &number).sequence("a"))).await.unwrap();
    let (_worker, log) = echo(&queue, 8).await;
    assert_eq!(log.reaches(30).await, Vec::from_iter(jobs.iter().map(|job| job.id().to_string())));
}

async fn keys_are_checked_and_show_only_on_the_jobs_that_have_them(store: &Store) {
    let queue = store.open().await;
    let job = || queue.job("work", &0);
    let refused = [job().sequence(""), job().group("a\0b"), job().debounce("\n", ms(1)), job().debounce("a", ms(0))];
    let debounced = || job().debounce("a", ms(1));
    let with_delays = [debounced().delay(ms(0)), debounced().delay(ms(9)), job().delay(ms(9)).debounce("a", ms(1))];
    for job in refused.into_iter().chain(with_delays) {
        assert!(matches!(job.save().await, Err(JobError::Invalid(_))));
    }
    let too_long = job().group("x".repeat(1025)).save().await.unwrap_err();
    assert_eq!(too_long.to_string(), "a group's key has 1025 bytes, and the limit is 1024");

    let jobs = [job(), job().sequence("Zoë: 7").group("a/b"), job().sequence("Zoë: 7")];
    let mut shown = Vec::new();
    for job in queue.save_all(jobs).await.unwrap() {
        let mut json = json!(job.record().await.unwrap());
        let is_about_keys = |key: &str| ["group", "sequence", "blocked", "holds_sequence"].contains(&key);
        json.as_object_mut().unwrap().retain(|key, _| is_about_keys(key));
        shown.push(json);
    }
    let expected =
        [json!({}), json!({"sequence": "Zoë: 7", "group": "a/b"}), json!({"sequence": "Zoë: 7", "blocked": true})];
    assert_eq!(shown, expected);
}

async fn a_scheduled_job_keeps_its_keys(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    queue.schedule("tick", "* * * * * *", queue.job("work", &0).sequence("a").group("g")).await.unwrap();
    clock.advance(ms(2000)).await;
    let jobs = queue.list(Listing::all()).await.unwrap();
    let keys = Vec::from_iter(jobs.iter().map(|job| (job.sequence.as_deref(), job.group.as_deref(), job.is_blocked)));
    assert_eq!(keys, [(Some("a"), Some("g"), false), (Some("a"), Some("g"), true)]);
}

//! What an operator learns of a queue and does to it: substates, waits, groups, history, workers, edits and schedules.

use std::time::Duration;

use pipeline::jobs::{JobError, JobRecord, Listing, ManualClock, Queue, Resumable, State, Substate, TypeLimits, sleep};
use pipeline::prelude::*;

use crate::support::*;

on_every_store! {
    delayed_and_failed_jobs_are_counted_and_listed_by_their_reasons,
    the_longest_wait_leaves_out_delays_and_is_not_hidden_by_a_retry,
    a_day_of_attempts_outlives_the_queue,
    each_active_job_is_held_by_one_worker,
    a_group_at_its_limit_is_listed_with_its_waiting_jobs,
    a_retry_can_replace_the_data,
    a_job_that_has_come_back_to_its_state_counts_as_changed,
    a_wake_that_succeeds_ends_the_sleep_however_early_it_comes,
    waking_ends_only_the_present_sleep,
    a_paused_schedule_fires_only_by_hand,
}

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

async fn odd_fails(number: u32, _: pipeline::jobs::Job) -> Result<u32, pipeline::Error> {
    if number.is_multiple_of(2) { Ok(number) } else { Err("odd".into()) }
}

async fn delayed_and_failed_jobs_are_counted_and_listed_by_their_reasons(store: &Store) {
    let queue = store.open().await;
    let job = || queue.job("work", &1);
    let jobs = [job().delay(HOUR), job().attempts(2).backoff(Backoff::fixed(HOUR)), job(), job().sequence("a"), job()];
    let ids = Vec::from_iter(queue.save_all(jobs).await.unwrap().iter().map(|job| job.id()));
    let mut events = queue.events().await.unwrap();
    queue.cancel(ids[4]).await.unwrap();
    assert!(events.next().await.unwrap().is_cancelled);
    let _worker = queue.process_fn("work", 1, odd_fails).await.unwrap();
    until(async || queue.counts().await.unwrap().failed == 3).await;

    use Substate::*;
    let job_type = queue.types().await.unwrap().remove(0);
    for (substate, id) in [Scheduled, Retrying, Errored, HoldsSequence, Cancelled].into_iter().zip(&ids) {
        assert_eq!(queue.record(*id).await.unwrap().substate, Some(substate));
        assert_eq!(queue.ids(Listing::all().in_substates([substate])).await.unwrap(), [*id]);
        assert_eq!(job_type.count_of(substate), 1);
    }
    assert!(queue.ids(Listing::all().in_substates([])).await.unwrap().is_empty());
    assert_eq!(queue.ids(Listing::all().in_state(State::Delayed)).await.unwrap(), ids[..2]);
}

async fn the_longest_wait_leaves_out_delays_and_is_not_hidden_by_a_retry(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let old = queue.job("work", &0).save().await.unwrap().id();
    queue.cancel(old).await.unwrap();
    let delayed = queue.job("work", &0).delay(HOUR).save().await.unwrap();
    assert_eq!(queue.longest_wait("work").await, Ok(None));
    clock.advance(HOUR).await;
    when(&delayed, State::Inactive).await;
    clock.advance(MINUTE).await;
    queue.retry(old).await.unwrap();
    assert_eq!(queue.longest_wait("work").await, Ok(Some(MINUTE)));
}

async fn a_day_of_attempts_outlives_the_queue(store: &Store) {
    let clock = ManualClock::starting_at(1_800_000_000_000);
    let counts = async |queue: &Queue| {
        Vec::from_iter(queue.history().await.unwrap().iter().map(|minute| (minute.complete, minute.failed)))
    };
    for (numbers, then) in [([0, 2], MINUTE), ([0, 1], 24 * HOUR - MINUTE), ([1, 1], MINUTE / 2)] {
        let queue = store.open_on(&clock).await;
        let worker = queue.process_fn("work", 2, odd_fails).await.unwrap();
        queue.cancel(queue.job("other", &0).save().await.unwrap().id()).await.unwrap();
        queue.save_all(numbers.map(|number| queue.job("work", &number).attempts(2))).await.unwrap();
        drained(&queue).await;
        worker.close().await.unwrap();
        if numbers == [0, 1] {
            assert_eq!(counts(&queue).await, [(2, 0), (1, 2)]);
        }
        clock.jump(then);
    }
    assert_eq!(counts(&store.open_on(&clock).await).await, [(1, 2), (0, 4)]);
}

async fn each_active_job_is_held_by_one_worker(store: &Store) {
    let queue = store.open().await;
    let _workers = [queue.process_fn("work", 1, hang).await.unwrap(), queue.process_fn("work", 2, hang).await.unwrap()];
    queue.save_all((0..4).map(|number| queue.job("work", &number))).await.unwrap();
    until(async || queue.counts().await.unwrap().active == 3 && queue.workers().await.unwrap().len() == 2).await;
    let jobs = queue.list(Listing::all()).await.unwrap();
    for worker in queue.workers().await.unwrap() {
        assert_eq!(jobs.iter().filter(|job| worker.holds(job)).count(), worker.slots);
    }
}

async fn a_group_at_its_limit_is_listed_with_its_waiting_jobs(store: &Store) {
    let queue = store.open().await;
    queue.set_limits("work", TypeLimits::new().group_concurrency(1)).await.unwrap();
    queue
        .save_all((0..43).map(|number| queue.job("work", &0).group(if number < 40 { "z" } else { "a" })))
        .await
        .unwrap();
    let groups = async || {
        let groups = queue.groups("work").await.unwrap();
        Vec::from_iter(groups.iter().map(|group| format!("{} {} {}", group.key, group.waiting, group.is_limited)))
    };
    assert_eq!(groups().await, ["z 40 false", "a 3 false"]);
    let _worker = queue.process_fn("work", 4, hang).await.unwrap();
    until(async || groups().await == ["z 39 true", "a 2 true"]).await;
}

async fn a_retry_can_replace_the_data(store: &Store) {
    let queue = store.open().await;
    let _worker = queue.process_fn("work", 1, odd_fails).await.unwrap();
    let job = queue.job("work", &1).attempts(2).idempotency_key("once").save().await.unwrap();
    let failed = when(&job, State::Failed).await;
    let refused = queue.if_in([State::Complete]).retry_with(job.id(), &4).await;
    assert!(matches!(refused, Err(JobError::WrongState { .. })));
    assert_eq!(job.record().await.unwrap().data.get(), "1");

    queue.retry_with(job.id(), &1_000_000).await.unwrap();
    assert_eq!(job.result::<u32>().await, Ok(1_000_000));
    let complete = job.record().await.unwrap();
    assert_eq!((complete.address_id, complete.max_attempts), (failed.address_id, 2));
    assert_eq!(queue.find_by_key("work", "once").await.unwrap().unwrap().id(), job.id());
    assert_eq!(queue.retry_with(999, &0).await, Err(JobError::NotFound(999)));
}

async fn waking_ends_only_the_present_sleep(store: &Store) {
    let queue = store.open_on(&ManualClock::new()).await;
    let naps = Pipeline::<u8>::builder("naps").step(sleep("first", HOUR)).step(sleep("second", HOUR));
    let _worker = queue.process("naps", 1, naps.resumable().build().unwrap()).await.unwrap();
    let job = queue.job("naps", &0).save().await.unwrap();
    for id in ["first", "second"] {
        until(async || job.record().await.unwrap().waiting.is_some_and(|reason| reason.contains(id))).await;
        assert_eq!(job.record().await.unwrap().substate, Some(Substate::Waiting));
        queue.wake(job.id()).await.unwrap();
    }
    when(&job, State::Complete).await;
    assert!(matches!(queue.wake(job.id()).await, Err(JobError::WrongState { state: State::Complete, .. })));
}

async fn a_paused_schedule_fires_only_by_hand(store: &Store) {
    let clock = ManualClock::starting_at(1_800_000_000_000);
    let queue = store.open_on(&clock).await;
    queue.schedule("tick", "* * * * *", queue.job("work", &0)).await.unwrap();
    queue.pause_schedule("tick").await.unwrap();
    // A deploy that changes the schedule does not end the pause.
    queue.schedule("tick", "* * * * *", queue.job("work", &1)).await.unwrap();
    clock.advance(3 * MINUTE).await;
    let schedule = async || queue.schedules().await.unwrap().remove(0);
    assert_eq!((schedule().await.is_paused, schedule().await.last_firing), (true, None));

    let id = queue.fire_schedule("tick").await.unwrap();
    assert_eq!(queue.record(id).await.unwrap().data.get(), "1");
    assert_eq!(schedule().await.last_firing.map(|firing| (firing.at, firing.job_id)), Some((clock.now(), id)));
    assert!(schedule().await.is_paused);

    queue.resume_schedule("tick").await.unwrap();
    assert_eq!(schedule().await.next_at, clock.now() + 60_000);
    clock.advance(MINUTE).await;
    until(async || schedule().await.last_firing.unwrap().job_id > id).await;
    assert_eq!(queue.counts().await.unwrap().inactive, 2);
    assert_eq!(queue.pause_schedule("tock").await, Err(JobError::ScheduleNotFound("tock".into())));
}

async fn a_job_that_has_come_back_to_its_state_counts_as_changed(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let id = queue.job("work", &0).save().await.unwrap().id();
    let as_seen = |job: JobRecord| queue.if_in([job.state]).and_updated_at(job.updated_at);
    as_seen(queue.record(id).await.unwrap()).cancel(id).await.unwrap();
    let seen = as_seen(queue.record(id).await.unwrap());
    clock.advance(MINUTE).await;
    seen.retry(id).await.unwrap();
    assert_eq!(seen.retry(id).await, Err(JobError::WrongState { id, state: State::Inactive }));
    queue.cancel(id).await.unwrap();
    assert_eq!(seen.retry(id).await, Err(JobError::Changed(id)));
    assert_eq!(seen.remove(id).await, Err(JobError::Changed(id)));
    assert!(queue.record(id).await.unwrap().is_cancelled());
}

async fn a_wake_that_succeeds_ends_the_sleep_however_early_it_comes(store: &Store) {
    let queue = store.open().await;
    let nap = Pipeline::<u8>::builder("nap").step(sleep("nap", HOUR)).resumable().build().unwrap();
    let _worker = queue.process("nap", 1, nap).await.unwrap();
    for _ in 0..20 {
        let job = queue.job("nap", &0).save().await.unwrap();
        while queue.wake(job.id()).await.is_err() {}
        when(&job, State::Complete).await;
    }
}

//! Changes on condition of a job's state, changes to all jobs that match a filter, and retention by count.

use pipeline::jobs::{Job, JobError, Listing, ManualClock, Priority, Queue, Selection, State};

use crate::support::*;

on_every_store! {
    a_conditional_change_leaves_a_job_in_another_state_alone,
    each_condition_of_a_selection_narrows_it,
    a_bulk_change_goes_through_many_pages_and_states,
    a_bulk_retry_ends_while_jobs_arrive_and_fail_again,
    a_bulk_change_catches_jobs_that_keep_changing_their_state,
    only_the_newest_ended_jobs_of_each_type_are_kept,
}

async fn ids_in(queue: &Queue, state: State) -> Vec<u64> {
    queue.ids(Listing::all().in_state(state)).await.unwrap()
}

async fn fail_with_data(error: String, _: Job) -> Result<(), pipeline::Error> {
    Err(error.into())
}

async fn a_conditional_change_leaves_a_job_in_another_state_alone(store: &Store) {
    let queue = store.open().await;
    let id = save(&queue, 1).await[0].id();
    let refused = Err(JobError::WrongState { id, state: State::Inactive });
    for condition in [queue.if_in([State::Failed, State::Delayed]), queue.if_in([])] {
        assert_eq!(condition.retry(id).await, refused);
        assert_eq!(condition.cancel(id).await, refused);
        assert_eq!(condition.remove(id).await, refused);
        assert_eq!(condition.set_state(id, State::Complete).await, refused);
        assert_eq!(condition.set_priority(id, Priority::Low).await, refused);
    }
    assert_eq!(queue.record(id).await.unwrap().priority, Priority::Normal);

    queue.if_in([State::Inactive]).set_priority(id, Priority::Low).await.unwrap();
    queue.if_in([State::Inactive]).cancel(id).await.unwrap();
    // A condition does not allow what the change itself refuses.
    assert_eq!(queue.if_in([State::Failed]).cancel(id).await, Err(JobError::WrongState { id, state: State::Failed }));
    queue.if_in([State::Failed]).retry(id).await.unwrap();
    queue.if_in([State::Inactive]).set_state(id, State::Complete).await.unwrap();
    let job = queue.record(id).await.unwrap();
    assert_eq!((job.state, job.priority), (State::Complete, Priority::Low));
    queue.if_in([State::Complete]).remove(id).await.unwrap();
    assert_eq!(queue.if_in([State::Complete]).remove(id).await, Err(JobError::NotFound(id)));
}

async fn each_condition_of_a_selection_narrows_it(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    queue.job("work", "old").save().await.unwrap();
    clock.advance(ms(1000)).await;
    let job = |error: &str| queue.job("work", error);
    let jobs = [job("it timed out"), job("a").group("acme"), job("b").sequence("acme"), job("c"), job("d")];
    queue.save_all(jobs).await.unwrap();
    queue.cancel(6).await.unwrap();
    let worker = queue.process_fn("work", 4, fail_with_data).await.unwrap();
    drained(&queue).await;
    worker.close().await.unwrap();

    let all = Selection::all;
    assert_eq!(queue.retry_all(all().of_type("other")).await, Ok(0));
    assert_eq!(queue.retry_all(all().in_group("acme").with_error("timed")).await, Ok(0));
    let selections = [
        all().older_than(ms(1000)),
        all().with_error("timed"),
        all().in_group("acme"),
        all().in_sequence("acme"),
        all().of_type("work"),
        all().cancelled(),
    ];
    for (selection, last_id) in selections.into_iter().zip(1..) {
        assert_eq!(queue.retry_all(selection).await, Ok(1));
        assert_eq!(ids_in(&queue, State::Inactive).await, Vec::from_iter(1..=last_id));
    }

    assert_eq!(queue.cancel_all(all().in_group("acme")).await, Ok(1));
    assert_eq!(queue.remove_all(all().in_state(State::Failed)).await, Ok(1));
    assert_eq!(Vec::from_iter(recount(&queue).await.iter().map(|job| job.id)), [1, 2, 4, 5, 6]);

    let refusal = |result: Result<u64, JobError>| result.unwrap_err().to_string();
    assert_eq!(refusal(queue.retry_all(all().in_state(State::Active)).await), "active jobs cannot be retried");
    assert_eq!(refusal(queue.cancel_all(all().in_state(State::Failed)).await), "failed jobs cannot be cancelled");
    assert_eq!(refusal(queue.remove_all(all().with_error("")).await), "the text to look for in errors is empty");
    assert!(refusal(queue.remove_all(all().of_type("")).await).starts_with("a job's type must be"));
}

async fn a_bulk_change_goes_through_many_pages_and_states(store: &Store) {
    let queue = store.open().await;
    let job = |number: u64| queue.job("work", &number).delay(ms(number % 2 * 3_600_000));
    queue.save_all((0..2300).map(job)).await.unwrap();
    let other = queue.job("other", &0).save().await.unwrap();
    let worker = queue.process_fn("work", 1, hang).await.unwrap();
    until(async || queue.counts().await.unwrap().active == 1).await;

    let work = Selection::all().of_type("work");
    assert_eq!(queue.cancel_all(work.clone()).await, Ok(2300));
    worker.close().await.unwrap();
    assert_eq!(queue.retry_all(work.clone().cancelled()).await, Ok(2300));
    assert_eq!(queue.counts_of("work").await.unwrap().inactive, 2300);
    assert_eq!(queue.remove_all(work).await, Ok(2300));
    assert_eq!(queue.ids(Listing::all()).await.unwrap(), [other.id()]);
}

async fn a_bulk_retry_ends_while_jobs_arrive_and_fail_again(store: &Store) {
    let queue = store.open().await;
    let _worker = queue.process_fn("work", 4, fail_with_data).await.unwrap();
    queue.save_all((0..20).map(|_| queue.job("work", "early"))).await.unwrap();
    drained(&queue).await;
    let produce = async {
        loop {
            queue.job("work", "late").save().await.unwrap();
        }
    };
    tokio::select! {
        count = queue.retry_all(Selection::all().with_error("early")) => assert_eq!(count, Ok(20)),
        () = produce => {}
    }
}

async fn a_bulk_change_catches_jobs_that_keep_changing_their_state(store: &Store) {
    let (queue, operator) = (store.open().await, store.open().await);
    let _worker = queue.process_fn("work", 16, fail_with_data).await.unwrap();
    let job = |_| queue.job("work", "again").attempts(1_000_000).backoff(pipeline::Backoff::fixed(ms(1)));
    for removes in [true, false] {
        let jobs = queue.save_all((0..40).map(job)).await.unwrap();
        until(async || jobs[39].record().await.unwrap().attempts > 0).await;
        let all = Selection::all();
        assert_eq!(if removes { operator.remove_all(all).await } else { operator.cancel_all(all).await }, Ok(40));
        assert_eq!(queue.counts().await.unwrap().unfinished(), 0);
    }
}

async fn only_the_newest_ended_jobs_of_each_type_are_kept(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    queue.job("work", &0).sequence("held").save().await.unwrap();
    save(&queue, 9).await;
    queue.job("other", &0).save().await.unwrap();
    for (ids, state) in [([1, 2, 3, 4], State::Failed), ([5, 6, 7, 11], State::Complete)] {
        for id in ids {
            queue.set_state(id, state).await.unwrap();
        }
    }

    let open = || Queue::open(&store.address).clock(&clock).max_complete(2).max_failed(1);
    let _pruners = (open().await.unwrap(), open().await.unwrap());
    clock.caught_up().await;
    assert_eq!(ids_in(&queue, State::Complete).await, [6, 7, 11]);
    assert_eq!(ids_in(&queue, State::Failed).await, [1, 4]);

    queue.set_state(8, State::Complete).await.unwrap();
    clock.advance(ms(5000)).await;
    assert_eq!(Vec::from_iter(recount(&queue).await.iter().map(|job| job.id)), [1, 4, 7, 8, 9, 10, 11]);
}

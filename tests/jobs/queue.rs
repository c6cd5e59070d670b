//! Saving, asking and steering.

use std::time::Duration;

use pipeline::jobs::{Backoff, Job, JobError, Listing, ManualClock, Priority, Queue, State, limits};
use serde_json::json;

use crate::support::*;

on_every_store! {
    a_listing_goes_on_after_an_id,
    a_saved_job_has_kues_shape,
    jobs_run_by_priority_and_then_by_id,
    a_delayed_job_waits_for_its_time,
    an_idempotency_key_returns_the_first_job,
    listings_are_ranked_by_id,
    odd_names_and_data_stay_as_they_are,
    what_is_wrong_or_too_large_is_refused_and_nothing_is_saved,
    a_paused_type_is_left_alone,
    an_operator_retries_cancels_and_moves_jobs,
    removal_takes_everything_with_it,
    complete_jobs_are_pruned_and_failed_ones_stay,
    a_log_keeps_its_newest_lines,
}

async fn a_saved_job_has_kues_shape(store: &Store) {
    let queue = store.open().await;
    let job = queue.job("email", &json!({ "to": "a" })).priority(Priority::High).delay(ms(60_000)).attempts(5);
    let job = job.backoff(Backoff::exponential(ms(200))).ttl(ms(900)).remove_on_complete().save().await.unwrap();
    let record = store.open().await.record(job.id()).await.unwrap();
    let now = record.created_at;
    assert_eq!(
        serde_json::to_value(&record).unwrap(),
        json!({
            "id": 1, "zid": "01|1", "address_id": record.address_id, "type": "email", "data": { "to": "a" },
            "priority": "HIGH", "state": "DELAYED", "delay": 60_000, "ttl": 900, "attempts": 0, "max_attempts": 5,
            "lost_leases": 0, "progress": 0, "removeOnComplete": true, "duration": 0, "created_at": now,
            "promote_at": now + 60_000, "started_at": 0, "updated_at": now, "failed_at": 0,
            "backoff": { "type": "exponential", "delay": 200 },
        })
    );
    assert_eq!(
        serde_json::to_value(queue.counts().await.unwrap()).unwrap(),
        json!({ "workTime": 0, "inactiveCount": 0, "completeCount": 0, "activeCount": 0, "failedCount": 0, "delayedCount": 1 })
    );
    assert_eq!(queue.find(u64::MAX).await.unwrap_err(), JobError::NotFound(u64::MAX));
}

async fn jobs_run_by_priority_and_then_by_id(store: &Store) {
    use Priority::{Critical, High, Low, Medium, Normal};
    let queue = store.open().await;
    let priorities = [Low, Normal, Medium, High, Critical, Normal, Low, Low, Normal, Normal, High];
    queue.save_all(priorities.map(|priority| queue.job("work", &0).priority(priority))).await.unwrap();
    queue.set_priority(8, Critical).await.unwrap();
    let (_worker, log) = echo(&queue, 1).await;
    assert_eq!(log.reaches(11).await.join(" "), "5 8 4 11 3 2 6 9 10 1 7");
}

async fn a_delayed_job_waits_for_its_time(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let _worker = echo(&queue, 1).await;
    let never = queue.job("work", &0).delay(Duration::MAX).save().await.unwrap();
    let job = queue.job("work", &0).delay(ms(200)).save().await.unwrap();
    clock.advance(ms(199)).await;
    assert_eq!(job.record().await.unwrap().state, State::Delayed);
    clock.advance(ms(1)).await;
    let record = when(&job, State::Complete).await;
    assert_eq!(record.started_at, record.created_at + 200);

    clock.jump(Duration::from_secs(100 * 365 * 86_400));
    clock.caught_up().await;
    assert_eq!(never.record().await.unwrap().state, State::Delayed);
}

async fn an_idempotency_key_returns_the_first_job(store: &Store) {
    let (queue, other) = (store.open().await, store.open().await);
    let keyed = |job_type, data: u32| queue.job(job_type, &data).idempotency_key("k");
    let jobs = queue.save_all([keyed("a", 1), keyed("a", 2), keyed("b", 3)]).await.unwrap();
    assert_eq!(Vec::from_iter(jobs.iter().map(Job::id)), [1, 1, 2]);
    let again = other.job("a", &4).idempotency_key("k").save().await.unwrap();
    assert_eq!(again.record().await.unwrap().data::<u32>(), Ok(1));
    queue.remove(1).await.unwrap();
    assert_eq!(keyed("a", 5).save().await.unwrap().id(), 3);
}

async fn listings_are_ranked_by_id(store: &Store) {
    let queue = store.open().await;
    queue.save_all((1..=120).map(|id| queue.job(["a", "ab"][id % 2], &id))).await.unwrap();
    for number in 0..12 {
        queue.job(format!("other {number}"), &0).delay(ms(600_000)).save().await.unwrap();
    }
    queue.set_priority(12, Priority::High).await.unwrap();
    for id in [9, 10, 100, 101] {
        queue.cancel(id).await.unwrap();
    }
    let all = Listing::all;
    for (listing, expected) in [
        (all().skip(7).take(4), &[8, 9, 10, 11][..]),
        (all().newest_first().skip(130), &[2, 1]),
        (all().newest_first().skip(11).take(3), &[121, 120, 119]),
        (all().in_state(State::Failed), &[9, 10, 100, 101]),
        (all().in_state(State::Failed).of_type("ab").newest_first(), &[101, 9]),
        (all().in_state(State::Inactive).of_type("a").skip(3).take(2), &[8, 12]),
        (all().of_type("a").skip(3).take(3), &[8, 10, 12]),
        (all().of_type("ab").newest_first().skip(9).take(2), &[101, 99]),
        (all().of_type("none"), &[]),
        (all().skip(u64::MAX), &[]),
        (all().take(0), &[]),
    ] {
        assert_eq!(queue.ids(listing.clone()).await.unwrap(), expected, "{listing:?}");
    }
    assert!(matches!(queue.ids(all().take(1001)).await, Err(JobError::Invalid(_))));
    recount(&queue).await;
}

async fn odd_names_and_data_stay_as_they_are(store: &Store) {
    let queue = store.open().await;
    let (name, data) = ("é'\"; DROP {x} %s [(", (u64::MAX, 0.1 + 0.2, "\0\n😀".to_owned(), Vec::<u8>::new()));
    let job = queue.job(name, &data).save().await.unwrap();
    job.log("a\0b").await.unwrap();
    let _worker = queue.process_fn(name, 1, async |data: (u64, f64, String, Vec<u8>), _| Ok(data)).await.unwrap();
    assert_eq!(job.result().await, Ok(data));
    assert_eq!(
        (queue.types().await.unwrap()[0].name.as_str(), queue.log(1).await.unwrap()),
        (name, vec!["a\0b".into()])
    );
}

async fn what_is_wrong_or_too_large_is_refused_and_nothing_is_saved(store: &Store) {
    let queue = store.open().await;
    let largest = "x".repeat(limits::DATA_BYTES - 2);
    for (wrong, message) in [
        (queue.job("", &0), "a job's type must be text"),
        (queue.job("a\0", &0), "without control characters"),
        (queue.job("work", &0).attempts(0), "at least 1 attempt"),
        (queue.job("work", &format!("{largest}x")), "has 8388609 bytes, and the limit is 8388608"),
        (queue.job("work", &std::collections::HashMap::from([((1, 2), 3)])), "has no JSON form"),
    ] {
        let error = queue.save_all([queue.job("work", &0), wrong]).await.unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    assert_eq!(queue.counts().await.unwrap().unfinished(), 0);
    let _worker = echo(&queue, 1).await;
    assert!(queue.job("work", &largest).save().await.unwrap().result::<String>().await.unwrap() == largest);
}

async fn a_paused_type_is_left_alone(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let operator = store.open_on(&clock).await;
    operator.pause("work").await.unwrap();
    operator.pause("idle").await.unwrap();
    let job = save(&queue, 1).await.remove(0);
    let (_worker, log) = echo(&queue, 1).await;
    clock.advance(ms(700)).await;
    let types =
        Vec::from_iter(queue.types().await.unwrap().into_iter().map(|job_type| (job_type.name, job_type.is_paused)));
    assert_eq!((log.lines().len(), types), (0, vec![("idle".into(), true), ("work".into(), true)]));
    operator.resume("work").await.unwrap();
    assert_eq!(job.result().await, Ok(0));
}

async fn an_operator_retries_cancels_and_moves_jobs(store: &Store) {
    let queue = store.open().await;
    let job = queue.job("work", &0).delay(ms(60_000)).save().await.unwrap();
    queue.cancel(1).await.unwrap();
    assert_eq!(job.result::<()>().await, Err(JobError::Failed { id: 1, error: "cancelled".into() }));
    assert_eq!(queue.cancel(1).await, Err(JobError::WrongState { id: 1, state: State::Failed }));
    assert_eq!(queue.retry(2).await, Err(JobError::NotFound(2)));

    queue.retry(1).await.unwrap();
    let worker = queue.process_fn("work", 1, hang).close_timeout(ms(0)).await.unwrap();
    assert_eq!(when(&job, State::Active).await.error, None);
    assert_eq!(queue.retry(1).await, Err(JobError::WrongState { id: 1, state: State::Active }));
    assert!(queue.set_state(1, State::Active).await.is_err());
    for state in [State::Delayed, State::Complete, State::Failed] {
        queue.set_state(1, state).await.unwrap();
        assert_eq!(recount(&queue).await[0].state, state);
    }
    worker.close().await.unwrap();
    assert_eq!(job.record().await.unwrap().state, State::Failed);
}

async fn removal_takes_everything_with_it(store: &Store) {
    let queue = store.open().await;
    let handler = async |fails: bool, job: Job| {
        job.log("secret");
        if fails { Err("no".into()) } else { Ok("secret") }
    };
    let job = |fails: bool, key: &str| queue.job("work", &(fails)).idempotency_key(key);
    let jobs =
        [job(true, "a"), job(false, "b"), job(false, "c").remove_on_complete(), job(false, "d").delay(ms(60_000))];
    queue.save_all(jobs.into_iter().chain([queue.job("other", "secret")])).await.unwrap();
    let worker = queue.process_fn("work", 1, handler).await.unwrap();
    until(async || queue.counts_of("work").await.unwrap().unfinished() == 1).await;
    worker.close().await.unwrap();
    for id in [1, 2, 4, 5] {
        queue.remove(id).await.unwrap();
    }
    assert!(
        recount(&queue).await.is_empty()
            && queue.log(1).await.unwrap().is_empty()
            && queue.types().await.unwrap().is_empty()
    );
    if let Some(redis) = &store.redis {
        // Only the placeholders are left.
        assert_eq!(redis.ask("HLEN {pipeline}:jobs:jobs"), "1");
        for key in ["index", "due", "due_groups", "groups", "schedules", "paused"] {
            assert_eq!(redis.ask(&format!("ZCARD {{pipeline}}:jobs:{key}")), "1", "{key}");
        }
    } else if let Some(postgres) = &store.postgres {
        for table in ["jobs", "definitions", "inbox", "outcomes", "logs", "entries", "groups"] {
            assert_eq!(postgres.sql(&format!("SELECT count(*) FROM pipeline.{table}")), "0", "{table}");
        }
    } else {
        let rows = "SELECT count(*) FROM (SELECT id FROM jobs UNION SELECT id FROM definitions \
                    UNION SELECT id FROM outcomes UNION SELECT id FROM logs UNION SELECT id FROM details)";
        assert_eq!(rusqlite::Connection::open(&store.address).unwrap().query_row(rows, [], |row| row.get(0)), Ok(0));
    }
    assert_eq!(save(&queue, 1).await[0].id(), 6);
}

async fn complete_jobs_are_pruned_and_failed_ones_stay(store: &Store) {
    let clock = ManualClock::new();
    let queue = Queue::open(&store.address).clock(&clock).keep_complete(ms(100)).await.unwrap();
    save(&queue, 2).await;
    let handler = async |number: u32, _| if number == 0 { Err("no".into()) } else { Ok(()) };
    let _worker = queue.process_fn("work", 1, handler).await.unwrap();
    drained(&queue).await;
    clock.advance(ms(99)).await;
    assert_eq!(queue.record(2).await.unwrap().state, State::Complete);
    clock.advance(ms(1)).await;
    assert_eq!(queue.record(2).await.unwrap_err(), JobError::NotFound(2));
    assert_eq!(Vec::from_iter(recount(&queue).await.iter().map(|job| job.state)), [State::Failed]);
}

async fn a_log_keeps_its_newest_lines(store: &Store) {
    let queue = store.open().await;
    let job = save(&queue, 1).await.remove(0);
    for line in 1..=1200 {
        job.log(line.to_string());
    }
    job.log("é".repeat(limits::LINE_BYTES)).await.unwrap();
    let log = queue.log(1).await.unwrap();
    assert_eq!((log.len(), log[0].as_str(), log[998].as_str()), (1000, "202", "1200"));
    assert!(log[999].len() <= limits::LINE_BYTES && log[999].ends_with("é…"));
}

async fn a_listing_goes_on_after_an_id(store: &Store) {
    let queue = store.open().await;
    queue
        .save_all((1..=9).map(|number| queue.job(if number % 2 == 0 { "even" } else { "odd" }, &number)))
        .await
        .unwrap();
    queue.cancel(5).await.unwrap();
    queue.remove(6).await.unwrap();
    for (listing, expected) in [
        (Listing::all().after(3).take(3), &[4, 5, 7][..]),
        (Listing::all().after(3).skip(2), &[7, 8, 9]),
        (Listing::all().newest_first().after(6).skip(1).take(2), &[4, 3]),
        (Listing::all().of_type("odd").newest_first().after(u64::MAX), &[9, 7, 5, 3, 1]),
        (Listing::all().of_type("odd").in_state(State::Inactive).after(1), &[3, 7, 9]),
        (Listing::all().in_state(State::Failed).after(5), &[]),
        (Listing::all().newest_first().after(0), &[]),
        (Listing::all().after(99), &[]),
    ] {
        assert_eq!(queue.ids(listing.clone()).await.unwrap(), expected, "{listing:?}");
    }
}

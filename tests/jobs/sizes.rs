//! Large jobs, and many types and schedules, travel in bounded pieces.

use pipeline::jobs::{EventKind, JobError, Listing, Queue, limits};
use tests::servers::Relay;

use crate::support::*;

on_every_store! {
    large_jobs_are_claimed_one_at_a_time_and_read_whole,
    many_types_are_listed_with_their_counts,
    many_schedules_with_one_time_are_all_listed,
    a_subscriber_goes_on_after_any_event,
}

async fn large_jobs_are_claimed_one_at_a_time_and_read_whole(store: &Store) {
    let queue = store.open().await;
    let data = "x".repeat(limits::TRANSFER_BYTES / 2 + 1);
    queue.save_all((0..4).map(|_| queue.job("work", &data))).await.unwrap();
    let (_worker, log) = echo(&queue, 16).await;
    drained(&queue).await;
    assert_eq!(log.lines(), ["1", "2", "3", "4"]);

    let records = queue.records(&[4, 9, 1, 2, 8, 3]).await.unwrap();
    assert_eq!(Vec::from_iter(records.iter().map(|job| job.id)), [4, 1, 2, 3]);
    assert!(records.iter().all(|job| job.result.as_ref().unwrap().get().len() == data.len() + 2));
    assert!(records[1].started_at < records[0].started_at, "one claim took them all");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn large_jobs_run_once_over_a_slow_link() {
    let store = Store::redis();
    let queue = store.open().await;
    let data = "x".repeat(5_000_000);
    queue.save_all((0..8).map(|_| queue.job("work", &data))).await.unwrap();

    // All of the jobs together take eight seconds, which is longer than the lease.
    let relay = Relay::throttled(store.redis.as_ref().unwrap(), 5_000_000).await;
    let distant = Queue::open(&relay.url).await.unwrap();
    let _worker = distant.process_fn("work", 8, async |data: String, _| Ok(data.len())).lease(ms(6000)).await.unwrap();
    within_time(drained(&queue)).await;
    for job in queue.list(Listing::all()).await.unwrap() {
        assert_eq!((job.result.unwrap().get(), job.lost_leases), ("5000000", 0));
    }
}

async fn many_types_are_listed_with_their_counts(store: &Store) {
    let queue = store.open().await;
    let mut names = Vec::from_iter((0..1200).map(|number| format!("type {number}")));
    let jobs = names.iter().flat_map(|name| [queue.job(name, &0), queue.job(name, &0).delay(ms(600_000))]);
    queue.save_all(jobs).await.unwrap();
    queue.pause("type 7").await.unwrap();
    queue.pause("without jobs").await.unwrap();

    let mut types = queue.types().await.unwrap();
    let last = types.pop().unwrap();
    assert_eq!((last.name.as_str(), last.is_paused, last.counts.unfinished()), ("without jobs", true, 0));
    names.sort();
    assert_eq!(Vec::from_iter(types.iter().map(|job_type| job_type.name.clone())), names);
    for job_type in types {
        assert_eq!((job_type.counts.inactive, job_type.counts.delayed, job_type.counts.active), (1, 1, 0));
        assert_eq!(job_type.is_paused, job_type.name == "type 7");
    }
}

async fn many_schedules_with_one_time_are_all_listed(store: &Store) {
    let queue = store.open().await;
    let names = Vec::from_iter((0..600).map(|number| format!("{number:03}")));
    let large = "x".repeat(limits::TRANSFER_BYTES / 2);
    let set = names.iter().enumerate().map(|(number, name)| {
        queue.schedule(name, "0 0 0 1 1 * 2999", queue.job("work", if number < 3 { large.as_str() } else { "" }))
    });
    futures_util::future::try_join_all(set).await.unwrap();
    assert_eq!(Vec::from_iter(queue.schedules().await.unwrap().into_iter().map(|schedule| schedule.name)), names);
}

async fn a_subscriber_goes_on_after_any_event(store: &Store) {
    let queue = store.open().await;
    let mut events = queue.events().await.unwrap();
    queue.save_all((0..5).map(|_| queue.job("work", &0).delay(ms(1)))).await.unwrap();
    let mut promotions = Vec::new();
    for _ in 0..5 {
        promotions.push(events.next().await.unwrap());
    }
    for pair in promotions.windows(2) {
        assert_eq!(queue.events_after(pair[0].number).await.unwrap().next().await.unwrap(), pair[1]);
    }

    let mut from_elsewhere = queue.events_after(u64::MAX).await.unwrap();
    assert!(matches!(from_elsewhere.next().await, Err(JobError::Lagged { .. })));
    queue.remove(1).await.unwrap();
    assert_eq!(from_elsewhere.next().await.unwrap().kind, EventKind::Remove);
}

//! The event log, and what falls due in bulk.

use pipeline::jobs::{Backoff, EventKind, Job, JobError, ManualClock, State};

use crate::support::*;

on_every_store! {
    a_job_and_every_subscriber_hear_its_whole_life,
    racing_promoters_move_a_job_once,
    very_many_jobs_fall_due_at_once_and_a_slow_subscriber_is_told,
}

async fn a_job_and_every_subscriber_hear_its_whole_life(store: &Store) {
    let queue = store.open().await;
    let subscribers = [queue.events().await.unwrap(), store.open().await.events().await.unwrap()];
    let handler = async |_: u32, job: Job| {
        for (done, total) in [(1, 3), (333, 1000), (u64::MAX, 3)] {
            job.progress(done, total);
        }
        if job.attempt() == 1 { Err("no".into()) } else { Ok(()) }
    };
    let _worker = queue.process_fn("work", 1, handler).await.unwrap();
    let job = queue.job("work", &0).attempts(2).backoff(Backoff::fixed(ms(5))).save().await.unwrap();
    job.result::<()>().await.unwrap();
    queue.job("other", &0).save().await.unwrap();
    queue.cancel(2).await.unwrap();
    queue.remove(1).await.unwrap();

    use EventKind::{Complete, FailedAttempt, Progress, Promotion, Remove, Start};
    let mut own = job.events();
    for kind in [
        Start,
        Progress(33),
        Progress(100),
        FailedAttempt("no".into()),
        Promotion,
        Start,
        Progress(33),
        Progress(100),
        Complete,
        Remove,
    ] {
        assert_eq!(own.next().await.unwrap().kind, kind);
    }
    for mut subscriber in subscribers {
        let mut names = Vec::new();
        for _ in 0..11 {
            names.push(subscriber.next().await.unwrap().to_string());
        }
        assert_eq!(
            names[3..].join(" "),
            "job_failed_attempt job_promotion job_start job_progress job_progress job_complete job_failed job_remove"
        );
    }
}

async fn racing_promoters_move_a_job_once(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let mut rivals = Vec::new();
    for _ in 0..4 {
        rivals.push(store.open_on(&clock).await.events().await.unwrap());
    }
    queue.save_all((0..2500).map(|number| queue.job("work", &number).delay(ms(300)))).await.unwrap();
    clock.advance(ms(300)).await;
    assert_eq!(queue.counts().await.unwrap().inactive, 2500);
    queue.remove(1).await.unwrap();
    let mut promoted = Vec::new();
    while let event = rivals[0].next().await.unwrap()
        && event.kind == EventKind::Promotion
    {
        promoted.extend(event.job_id);
    }
    promoted.sort_unstable();
    assert_eq!(promoted, Vec::from_iter(1..=2500));
}

async fn very_many_jobs_fall_due_at_once_and_a_slow_subscriber_is_told(store: &Store) {
    // Each job is written five times, which is slow on PostgreSQL. Its two events still overflow the log there.
    let jobs: u64 = if store.postgres.is_some() { 60_000 } else { 100_000 };
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let mut slow = queue.events().await.unwrap();
    queue.save_all((0..jobs).map(|number| queue.job("work", &number).delay(ms(1)))).await.unwrap();
    clock.advance(ms(1)).await;
    assert_eq!(queue.counts().await.unwrap().inactive, jobs);

    claim_and_die(store, &clock, jobs, ms(15_000)).await;
    clock.advance(ms(15_000)).await;
    assert_eq!(queue.counts().await.unwrap().inactive, jobs);
    let last = queue.record(jobs).await.unwrap();
    assert_eq!((last.state, last.attempts, last.lost_leases), (State::Inactive, 0, 1));

    assert!(matches!(slow.next().await, Err(JobError::Lagged { missed }) if missed >= 2 * jobs - 110_000));
    assert!(slow.next().await.is_ok());
    if let Some(redis) = &store.redis {
        assert!(!redis.ask("INFO errorstats").contains("BUSY"));
    }
}

//! Real processes that die and stall, and stores that go away.

use std::collections::BTreeSet;

use pipeline::jobs::{EventKind, JobError, ManualClock, Queue, State, StoreError};

use crate::support::*;

on_every_store! {
    producers_and_workers_are_killed_at_random,
    a_killed_workers_job_moves_on_and_the_third_lost_lease_fails_it,
    a_lease_is_renewed_while_the_handler_blocks_its_runtime,
    a_worker_paused_past_its_lease_changes_nothing,
    a_failing_handler_runs_exactly_its_attempts_across_restarts,
    work_resumes_after_an_outage,
    an_outage_longer_than_the_lease_reruns_nothing,
    a_claim_that_waited_behind_a_blocking_handler_does_not_run_twice,
}

async fn producers_and_workers_are_killed_at_random(store: &Store) {
    let queue = store.open().await;
    let mut events = queue.events().await.unwrap();
    let roles = ["produce", "produce", "work", "work"];
    let (mut processes, mut acknowledged, mut seed) = (roles.map(|role| rig(store, role)), Vec::new(), 7_u64);
    for _ in 0..24 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        pause(30 + (seed >> 33) % 150).await;
        let victim = (seed >> 60) as usize % roles.len();
        let killed = std::mem::replace(&mut processes[victim], rig(store, roles[victim]));
        acknowledged.extend((victim < 2).then(|| killed.lines.clone()));
    }
    let [first, second, _workers @ ..] = processes;
    acknowledged.extend([first, second].map(|producer| producer.lines.clone()));
    drained(&queue).await;

    let jobs = recount(&queue).await;
    let stored = BTreeSet::from_iter(jobs.iter().map(|job| job.id));
    let acknowledged = Vec::from_iter(acknowledged.iter().flat_map(Log::lines).map(|id| id.parse().unwrap()));
    assert!(!acknowledged.is_empty() && acknowledged.iter().all(|id| stored.contains(id)));
    for job in jobs.iter().filter(|job| job.lost_leases < 3) {
        let expected = if job.data::<u32>().unwrap() % 5 == 0 { (State::Failed, 2) } else { (State::Complete, 0) };
        assert_eq!((job.state, job.attempts), expected, "{job:?}");
    }
    queue.remove(1).await.unwrap();
    let mut ended = Vec::new();
    while let event = events.next().await.unwrap()
        && event.kind != EventKind::Remove
    {
        ended.extend(event.job_id.filter(|_| matches!(event.kind, EventKind::Complete | EventKind::Failed(_))));
    }
    ended.sort_unstable();
    assert_eq!(ended, Vec::from_iter(stored), "each job has one outcome");
}

async fn a_killed_workers_job_moves_on_and_the_third_lost_lease_fails_it(store: &Store) {
    let queue = store.open().await;
    let job = save(&queue, 1).await.remove(0);
    for _ in 0..3 {
        assert_eq!(rig(store, "hang").lines.reaches(1).await, ["1 1"]);
    }
    let record = when(&job, State::Failed).await;
    assert_eq!((record.attempts, record.lost_leases), (0, 3));
    assert!(record.error.unwrap().starts_with("its lease was lost 3 times"));
}

async fn a_lease_is_renewed_while_the_handler_blocks_its_runtime(store: &Store) {
    let queue = store.open().await;
    let job = queue.job("work", &2000).save().await.unwrap();
    let _worker = rig(store, "block");
    assert_eq!(when(&job, State::Complete).await.lost_leases, 0);
}

async fn a_worker_paused_past_its_lease_changes_nothing(store: &Store) {
    let queue = store.open().await;
    let job = queue.job("work", &1000).save().await.unwrap();
    let stale = rig(store, "block");
    stale.lines.reaches(1).await;
    // Not while it holds SQLite's lock, which would stop everyone.
    let lock = store.is_sqlite().then(|| store.outage());
    stale.signal("STOP");
    drop(lock);
    let (worker, _) = echo(&queue, 1).await;
    assert_eq!(job.result().await, Ok(1000));
    worker.close().await.unwrap();

    stale.signal("CONT");
    when(&queue.job("work", &0).save().await.unwrap(), State::Complete).await;
    assert_eq!(job.result().await, Ok(1000));
    assert_eq!(queue.log(1).await.unwrap(), ["lease lost | its worker died or stalled"]);
}

async fn a_failing_handler_runs_exactly_its_attempts_across_restarts(store: &Store) {
    let queue = store.open().await;
    let job = queue.job("work", &0).attempts(3).backoff(pipeline::Backoff::fixed(ms(600_000))).save().await.unwrap();
    for attempt in 1..=3 {
        let worker = rig(store, "fail");
        when(&job, if attempt < 3 { State::Delayed } else { State::Failed }).await;
        assert_eq!(worker.lines.reaches(1).await, [format!("1 {attempt}")]);
        drop(worker);
        if attempt < 3 {
            queue.set_state(1, State::Inactive).await.unwrap();
        }
    }
    assert_eq!(job.record().await.unwrap().attempts, 3);
}

async fn work_resumes_after_an_outage(store: &Store) {
    let hasty = Queue::open(&store.address).patience(ms(50)).await.unwrap();
    let patient = store.open().await;
    let mut events = patient.events().await.unwrap();
    let (started, gate) = (Log::default(), std::sync::Arc::new(tokio::sync::Semaphore::new(0)));
    let (log, permits) = (started.clone(), gate.clone());
    let handler = move |number: u32, _| {
        log.push(number);
        let permits = permits.clone();
        async move { Ok(permits.acquire().await.map(|_| number)?) }
    };
    let worker = hasty.process_fn("work", 2, handler).await.unwrap();
    save(&hasty, 5).await;
    started.reaches(2).await;

    let outage = store.outage();
    gate.add_permits(1);
    // A queue sends its writes in order, so the worker's has failed by the time that the second of these has.
    for _ in 0..2 {
        let refused = hasty.job("work", &9).save().await.unwrap_err();
        assert!(matches!(refused, JobError::Store(StoreError::Unavailable { .. })), "{refused}");
    }
    let (late, ()) = tokio::join!(patient.job("work", &5).save(), async {
        pause(1500).await;
        drop(outage);
    });
    assert_eq!(late.unwrap().result().await, Ok(5));
    drained(&patient).await;
    worker.close().await.unwrap();
    assert_eq!((started.lines().join(" "), recount(&patient).await.len()), ("0 1 2 3 4 5".into(), 6));
    until(
        async || matches!(events.next().await.unwrap().kind, EventKind::Error(error) if error.contains("unavailable")),
    )
    .await;
}

async fn an_outage_longer_than_the_lease_reruns_nothing(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let worker = queue.process_fn("work", 1, hang).lease(ms(1000)).close_timeout(ms(0)).await.unwrap();
    let job = save(&queue, 1).await.remove(0);
    when(&job, State::Active).await;
    clock.caught_up().await;
    let outage = store.outage();
    clock.jump(ms(4000));
    clock.caught_up().await;
    drop(outage);
    clock.advance(ms(2500)).await;
    worker.close().await.unwrap();
    assert_eq!(job.record().await.unwrap().lost_leases, 0);
}

async fn a_claim_that_waited_behind_a_blocking_handler_does_not_run_twice(store: &Store) {
    let queue = store.open().await;
    let worker = rig(store, "block");
    for millis in [0, 1200, 0, 0, 0, 1200, 0, 0, 0, 0] {
        queue.job("work", &millis).save().await.unwrap();
    }
    drained(&queue).await;
    let mut runs = worker.lines.reaches(10).await;
    runs.sort();
    assert!(runs.windows(2).all(|pair| pair[0] != pair[1]), "{runs:?}");
}

//! Trouble with the store or its clock takes no lease from a live worker.

use pipeline::jobs::{Job, ManualClock, State, Worker};

use crate::support::*;

on_every_store! {
    repeated_stalls_cost_no_lease,
    a_process_that_starts_during_an_outage_takes_no_lease,
    a_dead_workers_job_is_freed_when_its_lease_ends,
    a_dead_workers_job_is_freed_after_a_gap,
    a_clock_that_jumps_forward_takes_no_lease,
}

/// Starts a job that never ends, on a lease of two seconds.
async fn running_job(store: &Store, clock: &ManualClock) -> (Job, Worker) {
    let queue = store.open_on(clock).await;
    let worker = queue.process_fn("work", 1, hang).lease(ms(2000)).close_timeout(ms(0)).await.unwrap();
    let job = save(&queue, 1).await.remove(0);
    when(&job, State::Active).await;
    clock.advance(ms(1)).await;
    (job, worker)
}

async fn state_and_lost_leases(job: &Job) -> (State, u32) {
    let record = job.record().await.unwrap();
    (record.state, record.lost_leases)
}

/// Lets any grace period pass, and checks that the job has kept its lease.
async fn assert_lease_is_kept(job: &Job, clock: &ManualClock) {
    clock.advance(ms(3000)).await;
    assert_eq!(state_and_lost_leases(job).await, (State::Active, 0));
}

async fn repeated_stalls_cost_no_lease(store: &Store) {
    let clock = ManualClock::new();
    let (job, _worker) = running_job(store, &clock).await;
    let _other_sweepers = [store.open_on(&clock).await, store.open_on(&clock).await];
    // The sweeps and the renewal that fall due are sent during the stall, and race each other after it.
    let pass_time = async || {
        clock.jump(ms(2500));
        tokio::task::yield_now().await;
    };
    for _ in 0..3 {
        if let Some(redis) = &store.redis {
            redis.signal("STOP");
            pass_time().await;
            redis.signal("CONT");
        } else if let Some(postgres) = &store.postgres {
            postgres.signal("STOP");
            pass_time().await;
            postgres.signal("CONT");
        } else {
            let _lock = store.outage();
            pass_time().await;
        }
        clock.advance(ms(1500)).await;
    }
    assert_lease_is_kept(&job, &clock).await;
}

async fn a_process_that_starts_during_an_outage_takes_no_lease(store: &Store) {
    let clock = ManualClock::new();
    let (job, _worker) = running_job(store, &clock).await;
    let outage = store.outage();
    clock.jump(ms(3000));
    // The worker's renewal has now failed, and the newcomer sweeps before the next one is due.
    clock.caught_up().await;
    let (_newcomer, ()) = tokio::join!(store.open_on(&clock), async {
        tokio::task::yield_now().await;
        drop(outage);
    });
    assert_lease_is_kept(&job, &clock).await;
}

async fn a_dead_workers_job_is_freed_when_its_lease_ends(store: &Store) {
    let clock = ManualClock::new();
    let job = save(&store.open_on(&clock).await, 1).await.remove(0);
    claim_and_die(store, &clock, 1, ms(30_000)).await;
    clock.advance(ms(29_999)).await;
    assert_eq!(state_and_lost_leases(&job).await, (State::Active, 0));
    clock.advance(ms(1)).await;
    assert_eq!(state_and_lost_leases(&job).await, (State::Inactive, 1));
}

async fn a_dead_workers_job_is_freed_after_a_gap(store: &Store) {
    let clock = ManualClock::new();
    save(&store.open_on(&clock).await, 1).await;
    claim_and_die(store, &clock, 1, ms(500)).await;
    clock.jump(ms(1500));

    // The shortest grace period is a second.
    let job = store.open_on(&clock).await.find(1).await.unwrap();
    clock.advance(ms(999)).await;
    assert_eq!(state_and_lost_leases(&job).await, (State::Active, 0));
    clock.advance(ms(1)).await;
    assert_eq!(state_and_lost_leases(&job).await, (State::Inactive, 1));
}

async fn a_clock_that_jumps_forward_takes_no_lease(store: &Store) {
    let clock = ManualClock::new();
    let (job, _worker) = running_job(store, &clock).await;
    for _ in 0..5 {
        // The jump wakes the sweep and the renewal together, so either may come first.
        clock.jump(ms(3_600_000));
        clock.advance(ms(1100)).await;
    }
    assert_lease_is_kept(&job, &clock).await;
}

#[tokio::test]
async fn a_jump_of_the_clock_that_was_corrected_strands_no_job() {
    let store = Store::sqlite();
    let wrong_clock = ManualClock::new();
    let queue = store.open_on(&wrong_clock).await;
    // The store notes a jump only while a lease is held.
    save(&queue, 1).await;
    claim_and_die(&store, &wrong_clock, 1, ms(500)).await;
    wrong_clock.jump(ms(3_600_000));
    wrong_clock.caught_up().await;
    queue.remove(1).await.unwrap();
    drop(queue);

    let job = save(&store.open().await, 1).await.remove(0);
    rig(&store, "hang").lines.reaches(1).await;
    within_time(async { assert_eq!(when(&job, State::Inactive).await.lost_leases, 1) }).await;
}

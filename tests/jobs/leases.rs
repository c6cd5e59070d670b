//! Trouble with the store or its clock takes no lease from a live worker.

use pipeline::jobs::{Job, Queue, State, Worker};

use crate::support::*;

on_every_store! {
    repeated_stalls_cost_no_lease,
    a_process_that_starts_during_an_outage_takes_no_lease,
    a_dead_workers_job_is_freed_after_a_gap,
}

/// Starts a job that never ends, on a lease of two seconds.
async fn running_job(queue: &Queue) -> (Job, Worker) {
    let worker = queue.process_fn("work", 1, hang).lease(ms(2000)).close_timeout(ms(0)).await.unwrap();
    let job = save(queue, 1).await.remove(0);
    when(&job, State::Active).await;
    (job, worker)
}

/// Waits until any grace period is over, and checks that the job has kept its lease.
async fn assert_lease_is_kept(job: &Job) {
    pause(3000).await;
    let record = job.record().await.unwrap();
    assert_eq!((record.state, record.lost_leases), (State::Active, 0));
}

async fn repeated_stalls_cost_no_lease(store: &Store) {
    let (job, _worker) = running_job(&store.open().await).await;
    let _other_sweepers = [store.open().await, store.open().await];
    for _ in 0..3 {
        if let Some(redis) = &store.redis {
            redis.signal("STOP");
            pause(2500).await;
            redis.signal("CONT");
        } else {
            let _lock = store.outage();
            pause(2500).await;
        }
        pause(1500).await;
    }
    assert_lease_is_kept(&job).await;
}

async fn a_process_that_starts_during_an_outage_takes_no_lease(store: &Store) {
    let (job, _worker) = running_job(&store.open().await).await;
    let outage = store.outage();
    pause(3000).await;
    let (_newcomer, ()) = tokio::join!(store.open(), async {
        pause(200).await;
        drop(outage);
    });
    assert_lease_is_kept(&job).await;
}

async fn a_dead_workers_job_is_freed_after_a_gap(store: &Store) {
    save(&store.open().await, 1).await;
    rig(store, "hang").lines.reaches(1).await;
    pause(1500).await;
    let job = store.open().await.find(1).await.unwrap();
    assert_eq!(when(&job, State::Inactive).await.lost_leases, 1);
}

#[tokio::test]
async fn a_clock_that_jumps_forward_takes_no_lease() {
    let store = Store::sqlite();
    let (job, _worker) = running_job(&store.open().await).await;
    // To the store, moving all of its times back is the same as moving the clock forward.
    let jump = "BEGIN IMMEDIATE;
                UPDATE jobs SET due_at = due_at - 3600000;
                UPDATE gaps SET seen_at = seen_at - 3600000, leases_end_at = leases_end_at - 3600000;
                COMMIT";
    let connection = rusqlite::Connection::open(&store.address).unwrap();
    for _ in 0..5 {
        connection.execute_batch(jump).unwrap();
        // A queue sweeps as soon as it is open, most likely before the worker next renews.
        let _sweeper = store.open().await;
        pause(1100).await;
    }
    assert_lease_is_kept(&job).await;
}

#[tokio::test]
async fn a_jump_of_the_clock_that_was_corrected_strands_no_job() {
    let store = Store::sqlite();
    let job = save(&store.open().await, 1).await.remove(0);
    let after_jump = "UPDATE gaps SET resumed_at = (unixepoch() + 3600) * 1000";
    rusqlite::Connection::open(&store.address).unwrap().execute_batch(after_jump).unwrap();
    rig(&store, "hang").lines.reaches(1).await;
    within_time(async { assert_eq!(when(&job, State::Inactive).await.lost_leases, 1) }).await;
}

//! A job that kills its process fails alone.

use pipeline::jobs::{Job, Queue, State};

use crate::support::*;

on_every_store! {
    only_the_jobs_that_kill_their_process_fail,
    a_job_that_shares_its_process_survives_any_number_of_lost_leases,
    a_job_that_kills_its_process_lets_a_long_job_end_and_then_fails,
    a_running_job_that_awaits_its_child_is_not_held_up,
}

/// Starts workers in that role, one after another as they die, until no job is left to run.
async fn restart_until_drained(store: &Store, queue: &Queue, role: &str) {
    let mut worker = rig(store, role);
    while queue.counts().await.unwrap().unfinished() > 0 {
        if worker.child.try_wait().unwrap().is_some() {
            // The next worker must find all of its predecessor's jobs waiting, so that it runs them together again.
            until(async || queue.counts().await.unwrap().active == 0).await;
            worker = rig(store, role);
        }
        pause(20).await;
    }
}

async fn only_the_jobs_that_kill_their_process_fail(store: &Store) {
    let queue = store.open().await;
    // The data is how long a job takes, and 0 kills the process. The worker of the other type dies with it.
    let jobs = [("work", 300), ("work", 0), ("work", 300), ("work", 0), ("other", 300), ("other", 300)];
    queue.save_all(jobs.map(|(job_type, millis)| queue.job(job_type, &millis))).await.unwrap();
    restart_until_drained(store, &queue, "poison").await;

    for job in recount(&queue).await {
        let expected = if job.data::<u32>().unwrap() == 0 { State::Failed } else { State::Complete };
        assert_eq!((job.state, job.attempts), (expected, 0), "{job:?}");
        assert!(job.lost_leases > 0, "{job:?}");
    }
}

async fn a_job_that_shares_its_process_survives_any_number_of_lost_leases(store: &Store) {
    let queue = store.open().await;
    let job = save(&queue, 1).await.remove(0);
    lose_two_leases(store, &job).await;

    // The job now starts alone. It never ends, so in time it has to let the next one start.
    let worker = rig(store, "hang");
    worker.lines.reaches(1).await;
    queue.job("other", &0).save().await.unwrap();
    assert_eq!(worker.lines.reaches(2).await, ["1 1", "2 1"]);
    drop(worker);
    until(async || job.record().await.unwrap().lost_leases == 3).await;
    assert_eq!(job.record().await.unwrap().state, State::Inactive);
}

async fn lose_two_leases(store: &Store, job: &Job) {
    for lost_leases in 1..=2 {
        rig(store, "hang").lines.reaches(1).await;
        until(async || job.record().await.unwrap().lost_leases == lost_leases).await;
    }
}

async fn a_job_that_kills_its_process_lets_a_long_job_end_and_then_fails(store: &Store) {
    let queue = store.open().await;
    let jobs = queue.save_all([9000, 0].map(|millis| queue.job("work", &millis))).await.unwrap();
    restart_until_drained(store, &queue, "poison").await;
    let (long, poison) = (jobs[0].record().await.unwrap(), jobs[1].record().await.unwrap());
    assert_eq!((long.state, poison.state), (State::Complete, State::Failed));
    assert!(long.lost_leases <= 3, "{long:?}");
}

async fn a_running_job_that_awaits_its_child_is_not_held_up(store: &Store) {
    let queue = store.open().await;
    let suspect = queue.job("other", &0).save().await.unwrap();
    lose_two_leases(store, &suspect).await;
    queue.pause("other").await.unwrap();
    let parent = queue.job("work", &1).ttl(ms(30_000)).save().await.unwrap();
    let worker = rig(store, "parent");
    worker.lines.reaches(1).await;
    queue.resume("other").await.unwrap();
    parent.result::<String>().await.unwrap();
    suspect.result::<String>().await.unwrap();
}

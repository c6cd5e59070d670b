//! A job that kills its process fails alone.

use pipeline::jobs::{Queue, State};

use crate::support::*;

on_every_store! {
    only_the_jobs_that_kill_their_process_fail,
    a_job_that_shares_its_process_survives_any_number_of_lost_leases,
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
    for lost_leases in 1..=2 {
        rig(store, "hang").lines.reaches(1).await;
        until(async || job.record().await.unwrap().lost_leases == lost_leases).await;
    }

    // The job now starts alone. It never ends, so in time it has to let the next one start.
    let worker = rig(store, "hang");
    worker.lines.reaches(1).await;
    queue.job("other", &0).save().await.unwrap();
    assert_eq!(worker.lines.reaches(2).await, ["1 1", "2 1"]);
    drop(worker);
    until(async || job.record().await.unwrap().lost_leases == 3).await;
    assert_eq!(job.record().await.unwrap().state, State::Inactive);
}

//! The hook that a worker calls before it records a job's final failure.

use pipeline::Error;
use pipeline::jobs::{Job, State};

use crate::support::*;

on_every_store! {
    the_hook_runs_before_each_final_failure_is_recorded,
    a_hook_that_fails_or_panics_is_logged_and_the_job_still_fails,
    the_hook_is_not_called_for_a_job_that_was_cancelled,
    a_job_that_kills_its_process_goes_to_the_hook_and_not_to_its_handler,
}

async fn fail(is_permanent: bool, _: Job) -> Result<(), Error> {
    Err(if is_permanent { Error::permanent("bad address") } else { "down".into() })
}

async fn the_hook_runs_before_each_final_failure_is_recorded(store: &Store) {
    let queue = store.open().await;
    let log = Log::default();
    let hooked = log.clone();
    let hook = move |job: Job, error: Error| {
        let log = hooked.clone();
        async move {
            log.push(format!("{} on attempt {} while {}: {error}", job.id(), job.attempt(), job.record().await?.state));
            Ok(())
        }
    };
    let _worker = queue.process_fn("work", 1, fail).on_final_failure(hook).await.unwrap();
    for is_permanent in [false, true] {
        when(&queue.job("work", &is_permanent).attempts(3).save().await.unwrap(), State::Failed).await;
    }
    assert_eq!(log.lines(), ["1 on attempt 3 while active: down", "2 on attempt 1 while active: bad address"]);
}

async fn a_hook_that_fails_or_panics_is_logged_and_the_job_still_fails(store: &Store) {
    let queue = store.open().await;
    let hook = async |job: Job, _| if job.id() == 1 { Err("no pager".into()) } else { panic!("no pager") };
    let _worker = queue.process_fn("work", 1, fail).on_final_failure(hook).await.unwrap();
    for job in queue.save_all([false, false].map(|data| queue.job("work", &data))).await.unwrap() {
        assert_eq!(when(&job, State::Failed).await.error.as_deref(), Some("down"));
        let log = queue.log(job.id()).await.unwrap();
        assert!(log[0].starts_with("failure hook | ") && log[0].contains("no pager"), "{log:?}");
        assert_eq!(log[1..], ["error | down"]);
    }
}

async fn the_hook_is_not_called_for_a_job_that_was_cancelled(store: &Store) {
    let queue = store.open().await;
    let log = Log::default();
    let hooked = log.clone();
    let cancel_and_fail = async |_: u32, job: Job| -> Result<(), Error> {
        job.queue().cancel(job.id()).await?;
        Err("interrupted".into())
    };
    let hook = move |job: Job, _| {
        hooked.push(job.id());
        async { Ok(()) }
    };
    let worker = queue.process_fn("work", 1, cancel_and_fail).on_final_failure(hook).await.unwrap();
    assert!(when(&save(&queue, 1).await[0], State::Failed).await.is_cancelled());
    worker.close().await.unwrap();
    assert!(log.lines().is_empty());
}

async fn a_job_that_kills_its_process_goes_to_the_hook_and_not_to_its_handler(store: &Store) {
    let queue = store.open().await;
    // The last worker either has the hook, or only records the failure.
    for (last_role, hook_calls) in [("poison-with-hook", 1), ("poison", 0)] {
        let job = queue.job("work", &0).attempts(5).save().await.unwrap();
        for lost_leases in 1..=3 {
            let _worker = rig(store, "poison-with-hook");
            until(async || job.record().await.unwrap().lost_leases == lost_leases).await;
        }
        assert_eq!(job.record().await.unwrap().state, State::Inactive);

        let worker = rig(store, last_role);
        let failed = when(&job, State::Failed).await;
        let error = failed.error.unwrap();
        assert!(error.contains("may kill its worker"), "{error}");
        assert_eq!((failed.attempts, failed.lost_leases), (0, 3));
        assert_eq!(worker.lines.reaches(hook_calls).await, vec![format!("hook {}: {error}", job.id()); hook_calls]);
    }
}

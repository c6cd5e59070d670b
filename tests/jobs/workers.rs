//! Handlers, attempts, and the life of a worker.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use pipeline::Error;
use pipeline::jobs::{Backoff, Job, JobError, ManualClock, Queue, State};
use pipeline::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::support::*;

on_every_store! {
    a_pipeline_handles_jobs_with_progress_logs_and_a_result,
    a_job_is_retried_with_its_backoff,
    a_backoff_saturates,
    permanent_errors_panics_and_bad_data,
    a_failing_background_sink_fails_the_attempt,
    a_ttl_limits_one_run_but_the_slot_waits_for_its_sinks,
    a_worker_holds_no_more_jobs_than_it_has_slots,
    another_process_cancels_a_running_job,
    closing_waits_to_a_deadline_and_releases_the_rest,
    a_closed_pipeline_stops_its_worker_and_costs_no_attempt,
    every_job_runs_without_any_wake_up,
}

#[derive(Serialize, Deserialize)]
struct Email {
    to: Address,
}

#[derive(Serialize, Deserialize)]
struct Address {
    domain: String,
}

async fn a_pipeline_handles_jobs_with_progress_logs_and_a_result(store: &Store) {
    #[step]
    fn send(#[input] email: &Email, job: Option<&Job>) -> usize {
        if let Some(job) = job {
            job.log(format!("job {}, attempt {}", job.id(), job.attempt()));
            job.progress(2, 3);
        }
        email.to.domain.len()
    }
    let email = || Email { to: Address { domain: "example.com".into() } };
    let (queue, closed) = (store.open().await, Log::default());
    let on_close = closed.clone();
    let builder = Pipeline::<Email>::builder("email").step(send).on_close(async move || {
        on_close.push("closed");
        Ok(())
    });
    let pipeline = builder.build().unwrap();
    pipeline.run(email()).await.unwrap();

    let job = queue.job("email", &email()).save().await.unwrap();
    let worker = queue.process("email", 3, pipeline.returning::<usize>()).await.unwrap();
    assert_eq!(job.result().await, Ok(11));
    worker.close().await.unwrap();

    let record = job.record().await.unwrap();
    assert_eq!((record.progress, record.attempts, queue.counts().await.unwrap().work_time), (100, 0, record.duration));
    assert_eq!((queue.log(1).await.unwrap(), closed.lines()), (vec!["job 1, attempt 1".into()], vec!["closed".into()]));
    assert_eq!(store.open().await.find(1).await.unwrap().result().await, Ok(11));
    assert!(matches!(job.result::<String>().await, Err(JobError::Json { .. })));
}

async fn fail_until(attempt: u32, job: Job) -> Result<(), Error> {
    if job.attempt() < attempt { Err(format!("no {}", job.attempt()).into()) } else { Ok(()) }
}

async fn a_job_is_retried_with_its_backoff(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let _worker = queue.process_fn("work", 4, fail_until).await.unwrap();
    let job = |until: u32| queue.job("work", &until).attempts(3);

    let lucky = when(&job(3).save().await.unwrap(), State::Complete).await;
    assert_eq!((lucky.attempts, lucky.error), (2, None));
    let unlucky = when(&job(4).save().await.unwrap(), State::Failed).await;
    assert_eq!((unlucky.attempts, unlucky.error.as_deref()), (3, Some("no 3")));
    assert_eq!(queue.log(2).await.unwrap(), ["error | no 1", "error | no 2", "error | no 3"]);

    for (job, last_wait) in [
        (job(3).backoff(Backoff::fixed(ms(30))), 30),
        (job(3).backoff(Backoff::fixed(None)).delay(ms(20)), 20),
        (job(3).backoff(Backoff::exponential(ms(15))), 23),
        (job(3).backoff(Backoff::exponential(ms(50)).capped(ms(40))), 40),
    ] {
        let job = job.save().await.unwrap();
        let record = loop {
            let record = job.record().await.unwrap();
            match record.state {
                State::Complete => break record,
                State::Delayed => clock.advance(ms(record.promote_at - clock.now())).await,
                _ => {
                    until(async || matches!(job.record().await.unwrap().state, State::Delayed | State::Complete)).await
                }
            }
        };
        assert_eq!(record.promote_at - record.failed_at, last_wait);
        assert_eq!(record.started_at, record.promote_at);
    }
}

async fn a_backoff_saturates(store: &Store) {
    let queue = store.open().await;
    let _worker = queue.process_fn("work", 1, fail_until).await.unwrap();
    let job =
        queue.job("work", &u32::MAX).attempts(u32::MAX).backoff(Backoff::exponential(ms(60_000))).save().await.unwrap();
    let mut last_wait = 0;
    for _ in 0..140 {
        let record = when(&job, State::Delayed).await;
        assert!(record.promote_at - record.failed_at >= last_wait);
        last_wait = record.promote_at - record.failed_at;
        queue.set_state(1, State::Inactive).await.unwrap();
    }
    assert_eq!(last_wait, 100_000 * 365 * 86_400_000);
}

async fn permanent_errors_panics_and_bad_data(store: &Store) {
    #[step]
    fn send(#[input] email: &Email) -> Result<(), Error> {
        if email.to.domain == "panic" {
            std::panic::resume_unwind(Box::new("oops"));
        }
        Err(Error::permanent("no such domain"))
    }
    let queue = store.open().await;
    let _worker =
        queue.process("work", 1, Pipeline::<Email>::builder("email").step(send).build().unwrap()).await.unwrap();
    let _closures = queue
        .process_fn("closure", 1, async |_: Email, _| -> Result<(), Error> {
            std::panic::resume_unwind(Box::new("oops"))
        })
        .await
        .unwrap();
    for (job_type, domain, attempts, error) in [
        ("work", serde_json::json!("none"), 1, "step `send` of pipeline `email` failed: no such domain"),
        ("work", "panic".into(), 3, "panicked: oops"),
        ("closure", "panic".into(), 3, "panicked: oops"),
        ("work", 7.into(), 1, "the job's data does not decode: to.domain: invalid type"),
        ("closure", 7.into(), 1, "to.domain"),
    ] {
        let job =
            queue.job(job_type, &serde_json::json!({ "to": { "domain": domain } })).attempts(3).save().await.unwrap();
        let record = when(&job, State::Failed).await;
        assert!(record.attempts == attempts && record.error.as_ref().unwrap().contains(error), "{record:?}");
    }
}

async fn a_failing_background_sink_fails_the_attempt(store: &Store) {
    #[sink(background)]
    async fn publish(job: &Job) -> Result<(), Error> {
        pause(20).await;
        fail_until(2, job.clone()).await
    }
    let queue = store.open().await;
    let worker = queue.process("work", 1, Pipeline::<u32>::builder("p").sink(publish).build().unwrap()).await.unwrap();
    queue.job("work", &0).attempts(2).save().await.unwrap().result::<()>().await.unwrap();
    assert_eq!(queue.log(1).await.unwrap(), ["error | sink `publish` failed: no 1"]);
    worker.close().await.unwrap();
}

async fn a_ttl_limits_one_run_but_the_slot_waits_for_its_sinks(store: &Store) {
    #[sink]
    async fn slow(#[state] log: &Log, #[state] gate: &Arc<Semaphore>, job: &Job) {
        job.cancelled().await;
        log.push(job.id());
        gate.acquire().await.unwrap().forget();
    }
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let (log, gate) = (Log::default(), Arc::new(Semaphore::new(0)));
    let pipeline = Pipeline::<u32>::builder("p").state(log.clone()).state(gate.clone()).sink(slow).build().unwrap();
    let jobs = queue.save_all([0, 1].map(|number| queue.job("work", &number).ttl(ms(200)))).await.unwrap();
    let _worker = queue.process("work", 1, pipeline).lease(ms(1000)).await.unwrap();
    log.reaches(1).await;
    clock.advance(ms(1500)).await;
    assert_eq!((log.lines().len(), jobs[0].record().await.unwrap().state), (1, State::Active));
    gate.add_permits(2);
    assert_eq!(when(&jobs[1], State::Failed).await.error.unwrap(), "it ran past its ttl of 200ms");

    let _closures = queue.process_fn("closure", 1, hang).await.unwrap();
    let job = queue.job("closure", &0).ttl(ms(10)).attempts(2).save().await.unwrap();
    assert_eq!(when(&job, State::Failed).await.attempts, 2);
}

async fn a_worker_holds_no_more_jobs_than_it_has_slots(store: &Store) {
    let queue = store.open().await;
    save(&queue, 40).await;
    let handler = async |_: u32, job: Job| {
        pause(job.id() % 7).await;
        Ok(job.queue().counts().await?.active)
    };
    let _worker = queue.process_fn("work", 3, handler).await.unwrap();
    drained(&queue).await;
    let seen = recount(&queue).await.into_iter().map(|job| job.result.unwrap().get().parse::<u32>().unwrap());
    assert_eq!(seen.max(), Some(3));
}

async fn another_process_cancels_a_running_job(store: &Store) {
    let (queue, log) = (store.open().await, Log::default());
    let seen = log.clone();
    let handler = move |_: u32, job: Job| {
        let seen = seen.clone();
        async move {
            job.cancelled().await;
            seen.push(job.is_cancelled());
            Ok("too late")
        }
    };
    // A lease this long would keep the test waiting, if only its renewal told the worker.
    let worker = queue.process_fn("work", 1, handler).lease(ms(3_600_000)).await.unwrap();
    let job = queue.job("work", &0).attempts(3).save().await.unwrap();
    when(&job, State::Active).await;
    let operator = store.open().await;
    operator.set_state(1, State::Inactive).await.unwrap();
    log.reaches(1).await;
    when(&job, State::Active).await;
    operator.cancel(1).await.unwrap();
    assert_eq!(log.reaches(2).await, ["true", "true"]);
    worker.close().await.unwrap();
    assert_eq!(job.result::<String>().await, Err(JobError::Failed { id: 1, error: "cancelled".into() }));
}

async fn closing_waits_to_a_deadline_and_releases_the_rest(store: &Store) {
    let clock = ManualClock::new();
    let queue = store.open_on(&clock).await;
    let jobs = save(&queue, 3).await;
    // The first job ends when the gate opens, and the others never do.
    let gate = Arc::new(Semaphore::new(0));
    let permits = gate.clone();
    let handler = move |number: u32, job: Job| {
        let permits = permits.clone();
        async move {
            if number == 0 {
                permits.acquire().await?.forget();
                Ok(())
            } else {
                hang(number, job).await
            }
        }
    };
    let worker = queue.process_fn("work", 2, handler).lease(ms(1000)).close_timeout(ms(2500)).await.unwrap();
    when(&jobs[1], State::Active).await;

    let mut closing = pin!(worker.close());
    assert!(closing.as_mut().now_or_never().is_none());
    clock.advance(ms(1500)).await;
    gate.add_permits(1);
    when(&jobs[0], State::Complete).await;
    clock.advance(ms(999)).await;
    assert_eq!(jobs[1].record().await.unwrap().state, State::Active);
    clock.advance(ms(1)).await;
    closing.await.unwrap();
    let ends =
        recount(&queue).await.into_iter().map(|job| (job.state, job.attempts, job.lost_leases, job.started_at > 0));
    assert_eq!(
        Vec::from_iter(ends),
        [(State::Complete, 0, 0, true), (State::Inactive, 0, 0, true), (State::Inactive, 0, 0, false)]
    );
}

async fn a_closed_pipeline_stops_its_worker_and_costs_no_attempt(store: &Store) {
    let queue = store.open().await;
    let (pipeline, mut events) = (Pipeline::<u32>::builder("p").build().unwrap(), queue.events().await.unwrap());
    let worker = queue.process("work", 1, pipeline.clone()).await.unwrap();
    pipeline.close().await.unwrap();
    save(&queue, 2).await;
    until(async || events.next().await.unwrap().to_string() == "error").await;
    worker.close().await.unwrap();
    assert!(recount(&queue).await.iter().all(|job| (job.state, job.attempts) == (State::Inactive, 0)));
}

async fn every_job_runs_without_any_wake_up(store: &Store) {
    let clock = ManualClock::new();
    let deaf = Queue::open(&store.address).clock(&clock).without_wake_ups().await.unwrap();
    let _worker = deaf.process_fn("work", 2, fail_until).await.unwrap();
    // The worker has found nothing, and now waits for its next poll.
    clock.caught_up().await;
    let queue = store.open_on(&clock).await;
    queue.save_all([0, 0, 0, 50].map(|delay| queue.job("work", &2).attempts(2).delay(ms(delay)))).await.unwrap();
    drop(queue);
    until(async || {
        clock.advance(ms(500)).await;
        deaf.counts().await.unwrap().unfinished() == 0
    })
    .await;
    for id in 1..=4 {
        assert_eq!(deaf.find(id).await.unwrap().result().await, Ok(()));
    }
}

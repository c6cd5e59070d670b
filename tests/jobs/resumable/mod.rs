//! Resumable runs. The tests of what a store does run on each store, and those of the run alone on SQLite.

mod build;
mod checkpoints;
mod children;
mod crashes;
mod deploys;
mod operators;
mod overlap;
mod undo;
mod waits;

use std::time::Duration;

use pipeline::jobs::{Harness, Job, Queue, Restarts, Saved, StepStatus};
use pipeline::prelude::*;
use pipeline::types::family::{Sink, Step};
use pipeline::types::shape::{Nothing, One};
use pipeline::{Component, Error};

use crate::support::{Log, Store};

const HOUR: Duration = Duration::from_secs(3600);

async fn harness() -> Harness {
    Harness::new(Restarts::Never).await.unwrap()
}

async fn harness_on(store: &Store) -> Harness {
    Harness::on(Queue::open(&store.address), Restarts::Never).await.unwrap()
}

/// Saves a job of the type `work`, and lets it go as far as it can.
async fn start(harness: &Harness, attempts: u32) -> Job {
    let job = harness.queue().job("work", &()).attempts(attempts).save().await.unwrap();
    harness.settle().await.unwrap();
    job
}

/// Returns a step that logs its id, and returns its uid.
fn logged(log: &Log, id: &'static str) -> Component<Step, One<String>, ()> {
    let log = log.clone();
    let step = step_fn(id, move |call| {
        log.push(call.id());
        Ok(call.tag().uid().to_owned())
    });
    step.saved()
}

/// Returns a sink that logs its id, and fails for its first `failures` calls.
fn failing(log: &Log, id: &'static str, failures: usize) -> Component<Sink, Nothing, ()> {
    let log = log.clone();
    sink_fn(id, move |_| {
        log.push(id);
        if count(&log, id) <= failures { Err(Error::from("it is down")) } else { Ok(()) }
    })
}

fn count(log: &Log, line: &str) -> usize {
    log.lines().iter().filter(|logged| *logged == line).count()
}

/// Returns the id and the status of each recorded call.
async fn statuses(job: &Job) -> Vec<(String, StepStatus)> {
    job.queue().steps(job.id()).await.unwrap().into_iter().map(|step| (step.id, step.status)).collect()
}

/// Returns the saved result of a step.
async fn result_of(job: &Job, id: &str) -> String {
    let steps = job.queue().steps(job.id()).await.unwrap();
    steps.into_iter().find(|step| step.id == id).and_then(|step| step.result).unwrap().to_string()
}

async fn error_of(job: &Job) -> String {
    job.record().await.unwrap().error.expect("the job has failed")
}

async fn waiting_of(job: &Job) -> String {
    job.record().await.unwrap().waiting.expect("the job waits")
}

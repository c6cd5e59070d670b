//! Tells the application's log what goes wrong with jobs: as `tracing` events, or on stderr without a subscriber.

use crate::core::{report, warn};
use crate::jobs::client::Job;
use crate::jobs::model::JobError;

/// Logs, at WARN, a failed attempt after which the job will run again.
pub(super) fn failed_attempt(job_type: &str, job: &Job, error: &str) {
    let (id, attempt) = (job.id(), job.attempt());
    warn(format_args!("job {id} of type `{job_type}` failed on attempt {attempt}, and will be retried: {error}"));
}

/// Logs, at ERROR, that a job fails for good, with the key of the sequence that it then holds.
pub(super) fn failed_job(job_type: &str, job: &Job, error: &str, held_sequence: Option<&str>) {
    let (id, attempt) = (job.id(), job.attempt());
    let holds = match held_sequence {
        Some(key) => format!(", and holds its sequence `{key}` until it is retried or removed"),
        None => String::new(),
    };
    report(format_args!("job {id} of type `{job_type}` failed for good on attempt {attempt}{holds}: {error}"));
}

/// Logs, at ERROR, that the hook for a job's final failure has failed too.
pub(super) fn failed_hook(job_type: &str, job: &Job, error: &str) {
    report(format_args!("the failure hook for job {} of type `{job_type}` failed: {error}", job.id()));
}

/// Logs, at WARN, that the store refused an attempt's outcome, since the job was not that attempt's any more.
pub(super) fn taken_away(job_type: &str, id: u64) {
    warn(format_args!(
        "job {id} of type `{job_type}` was taken from this worker, by an operator or through a lost lease, \
         so this attempt's outcome is not recorded"
    ));
}

/// Logs, at ERROR, that a job's checkpoints do not fit this worker's code.
pub(super) fn stuck(job_type: &str, job: &Job, reason: &str) {
    report(format_args!("job {} of type `{job_type}` is stuck until a worker's code fits it: {reason}", job.id()));
}

/// Logs, at WARN, that an attempt waits for the store to record an undo.
pub(super) fn unrecorded_undo(job_type: &str, job: &Job, error: &JobError) {
    warn(format_args!("job {} of type `{job_type}` cannot record an undo, and keeps trying: {error}", job.id()));
}

/// Logs, at WARN, that an attempt leaves its steps as they are, since it has lost its job.
pub(super) fn refused_undo(job_type: &str, job: &Job) {
    let id = job.id();
    warn(format_args!(
        "job {id} of type `{job_type}` was taken from this worker, and another attempt may rely on its steps, \
         so this attempt does not undo them"
    ));
}

/// Logs, at ERROR, that a step has lost its uid although it was not undone.
pub(super) fn overtaken_undo(job_type: &str, job: &Job) {
    let id = job.id();
    report(format_args!(
        "job {id} of type `{job_type}` started again during an undo that did not succeed, \
         so that step may take effect twice"
    ));
}

/// Logs, at WARN, why the process stops claiming jobs.
pub(super) fn suspect(job_type: &str, job: &Job, lost_leases: u32) {
    let id = job.id();
    warn(format_args!(
        "job {id} of type `{job_type}` has lost {lost_leases} leases and may kill its worker, so this process claims no \
         other jobs while it runs that one alone"
    ));
}

/// Logs, at WARN, what happens to a suspect that could not run alone.
pub(super) fn not_alone(job_type: &str, job: &Job, consequence: &str) {
    warn(format_args!("other jobs are still running, so job {} of type `{job_type}` {consequence}", job.id()));
}

/// Logs, at WARN, that a worker gets no jobs.
pub(super) fn standing_by(job_type: &str, workflow: &str) {
    warn(format_args!(
        "the workflow `{workflow}` reads the jobs of type `{job_type}`, so this worker takes none until that has stopped"
    ));
}

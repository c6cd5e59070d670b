//! An output that saves each segment as a job.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::location::{JobLocation, retry_through_outages};
use crate::Error;
use crate::core::random;
use crate::jobs::{JobError, NewJob, Queue};
use crate::records::Value;
use crate::stream::Segment;
use crate::stream::plugin::{About, Assignment, OutputPlugin, Start};

impl Queue {
    /// Returns a workflow's output that saves each segment as a job of this type. With checkpoints, a segment's id is
    /// its job's idempotency key, so a crash saves none twice.
    pub fn output(&self, job_type: &str) -> JobOutput {
        JobOutput::new(JobLocation::of(self, job_type))
    }
}

/// A workflow's output that saves each segment as a job, from [`Queue::output`].
pub struct JobOutput {
    location: JobLocation,
    attempts: u32,
    /// The source of the segments' ids. It is kept only if segments can come again, and so need idempotency keys.
    assignment: Option<Assignment>,
    /// The start of each key, so that a run from a new state does not take its segments for repeats. Checkpoints store
    /// it as the output's bookmark.
    state_id: String,
}

impl JobOutput {
    pub(super) fn new(location: JobLocation) -> Self {
        Self { location, attempts: 1, assignment: None, state_id: String::new() }
    }

    /// Sets how many attempts each job gets. The default is 1.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Makes the job for the segment at this index of those that are being written.
    fn job<'q>(&self, queue: &'q Queue, index: usize, segment: &impl Serialize) -> NewJob<'q> {
        let job = queue.job(&self.location.job_type, segment).attempts(self.attempts);
        let Some(assignment) = &self.assignment else { return job };
        let id = assignment.id_of(index, &serde_json::to_vec(segment).unwrap_or_default());
        job.idempotency_key(format!("{}{id}", self.state_id))
    }
}

impl<T: Segment> OutputPlugin<T> for JobOutput {
    fn about(&self) -> About {
        About { needs_initial_checkpoint: true, ..self.location.about() }
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.assignment = (assignment.is_shared || assignment.has_checkpoints()).then(|| assignment.clone());
    }

    async fn open(&mut self, start: Start) -> Result<(), Error> {
        self.state_id = match start {
            Start::Resume(Value::String(id)) => id.to_string(),
            _ if self.assignment.as_ref().is_some_and(Assignment::has_checkpoints) => format!("{:016x}/", random()),
            _ => String::new(),
        };
        self.location.queue().await?;
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let queue = &self.location.queue().await?;
        // A store that is full or away is waited for, and the next try goes on after the jobs that it has.
        let saved = AtomicUsize::new(0);
        let save_the_rest = || async {
            let rest = segments.iter().enumerate().skip(saved.load(Relaxed));
            let jobs: Vec<_> = rest.map(|(index, segment)| self.job(queue, index, segment)).collect();
            match queue.save_all(jobs).await {
                Ok(_) => Ok(()),
                Err(JobError::PartlySaved { saved: ids, cause }) => {
                    saved.fetch_add(ids.len(), Relaxed);
                    Err(*cause)
                }
                Err(error) => Err(error),
            }
        };
        Ok(retry_through_outages(save_the_rest).await?)
    }

    async fn checkpoint(&mut self) -> Result<Value, Error> {
        Ok(self.state_id.as_str().into())
    }
}

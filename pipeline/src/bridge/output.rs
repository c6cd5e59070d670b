//! An output that saves each segment as a job.

use super::Jobs;
use crate::Error;
use crate::jobs::{NewJob, Queue};
use crate::stream::Segment;
use crate::stream::plugin::{About, Assignment, OutputPlugin, Start};

impl Queue {
    /// A workflow's output that saves each segment as a job of this type. After a crash, some may be saved twice,
    /// unless the workflow is partitioned: then a segment's id is its job's idempotency key.
    pub fn output<T: Segment>(&self, job_type: &str) -> impl OutputPlugin<T> + use<T> {
        ToJobs::new(Jobs::of(self, job_type), 1)
    }
}

pub(super) struct ToJobs {
    jobs: Jobs,
    attempts: u32,
    shared_run: Option<Assignment>,
}

impl ToJobs {
    pub fn new(jobs: Jobs, attempts: u32) -> Self {
        Self { jobs, attempts, shared_run: None }
    }
}

impl<T: Segment> OutputPlugin<T> for ToJobs {
    fn about(&self) -> About {
        self.jobs.about()
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.shared_run = assignment.is_shared.then(|| assignment.clone());
    }

    async fn open(&mut self, _: Start) -> Result<(), Error> {
        Ok(self.jobs.queue().await.map(drop)?)
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let queue = self.jobs.queue().await?;
        let jobs = Vec::from_iter(segments.iter().enumerate().map(|(index, segment)| {
            let id =
                self.shared_run.as_ref().map(|run| run.id_of(index, &serde_json::to_vec(segment).unwrap_or_default()));
            id.into_iter()
                .fold(queue.job(&self.jobs.job_type, segment).attempts(self.attempts), NewJob::idempotency_key)
        }));
        Ok(queue.save_all(jobs).await.map(drop)?)
    }
}

//! Where streams and jobs meet, since neither knows the other: an output that saves each segment as a job.

use std::path::PathBuf;

use crate::Error;
use crate::jobs::{NewJob, Queue, limits};
use crate::store::Address;
use crate::stream::plugin::{About, Assignment, OutputPlugin, Start};
use crate::stream::{Registry, Segment};

impl Queue {
    /// A workflow's output that saves each segment as a job of this type. After a crash, some may be saved twice,
    /// unless the workflow is partitioned: then a segment's id is its job's idempotency key.
    pub fn output<T: Segment>(&self, job_type: &str) -> impl OutputPlugin<T> + use<T> {
        ToJobs {
            job_type: job_type.into(),
            attempts: 1,
            store: PathBuf::new(),
            queue: Some(self.clone()),
            shared_run: None,
        }
    }
}

impl Registry {
    /// Adds the output plugin `jobs`, with the keys `job-type`, `store` and `attempts`.
    pub fn with_jobs(self) -> Self {
        self.output("jobs", |settings| {
            let job_type: String = settings.required("job-type")?;
            limits::check_name("a job's type", &job_type)?;
            let attempts = settings.optional("attempts")?.map_or(1, std::num::NonZeroU32::get);
            let store: PathBuf = settings.required("store")?;
            let is_file = matches!(Address::parse(store.clone())?, Address::Sqlite(_));
            Ok(ToJobs {
                job_type,
                attempts,
                store: if is_file { settings.resolve(store) } else { store },
                queue: None,
                shared_run: None,
            })
        })
    }
}

struct ToJobs {
    job_type: String,
    attempts: u32,
    store: PathBuf,
    queue: Option<Queue>,
    shared_run: Option<Assignment>,
}

impl<T: Segment> OutputPlugin<T> for ToJobs {
    fn about(&self) -> About {
        let is_file = self.queue.is_none() && matches!(Address::parse(self.store.clone()), Ok(Address::Sqlite(_)));
        About {
            path: is_file.then(|| self.store.clone()),
            is_database: true,
            ..About::new(format!("jobs of type {}", self.job_type))
        }
    }

    fn assign(&mut self, assignment: &Assignment) {
        self.shared_run = assignment.is_shared.then(|| assignment.clone());
    }

    async fn open(&mut self, _: Start) -> Result<(), Error> {
        if self.queue.is_none() {
            self.queue = Some(Queue::open(&self.store).await?);
        }
        Ok(())
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        let queue = self.queue.as_ref().ok_or("the store is not open")?;
        let jobs = Vec::from_iter(segments.iter().enumerate().map(|(index, segment)| {
            let id =
                self.shared_run.as_ref().map(|run| run.id_of(index, &serde_json::to_vec(segment).unwrap_or_default()));
            id.into_iter().fold(queue.job(&self.job_type, segment).attempts(self.attempts), NewJob::idempotency_key)
        }));
        Ok(queue.save_all(jobs).await.map(drop)?)
    }
}

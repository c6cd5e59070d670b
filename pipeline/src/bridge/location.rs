//! Finds and opens the queue that an input or an output uses, and waits out its outages.

use std::path::PathBuf;

use futures_util::FutureExt;

use crate::Error;
use crate::jobs::{JobError, Queue, limits};
use crate::store::{Address, until_available};
use crate::stream::file::Settings;
use crate::stream::plugin::About;

/// The jobs of one type in one store.
pub(super) struct JobLocation {
    pub job_type: String,
    store: QueueSource,
}

/// A queue, or the address at which to open it when it is first needed.
enum QueueSource {
    Open(Queue),
    Address(PathBuf),
}

impl JobLocation {
    pub fn of(queue: &Queue, job_type: &str) -> Self {
        Self { job_type: job_type.into(), store: QueueSource::Open(queue.clone()) }
    }

    /// Reads and checks the keys `job-type` and `store` of a workflow file.
    pub fn from_settings(settings: &mut Settings<'_>) -> Result<Self, Error> {
        let job_type: String = settings.required("job-type")?;
        limits::check_name("a job's type", &job_type)?;
        let store: PathBuf = settings.required("store")?;
        Address::parse(store.clone())?;
        Ok(Self {
            job_type,
            store: QueueSource::Address(if Address::is_file(&store) { settings.resolve(store) } else { store }),
        })
    }

    /// Describes the jobs for the workflow's checks and messages.
    pub fn about(&self) -> About {
        let path = match &self.store {
            QueueSource::Address(path) if Address::is_file(path) => Some(path.clone()),
            _ => None,
        };
        About { path, is_database: true, ..About::new(format!("jobs of type {}", self.job_type)) }
    }

    /// Returns the queue, and opens it on the first call.
    pub async fn queue(&mut self) -> Result<Queue, JobError> {
        let queue = match &self.store {
            QueueSource::Open(queue) => return Ok(queue.clone()),
            QueueSource::Address(address) => Queue::open(address).await?,
        };
        self.store = QueueSource::Open(queue.clone());
        Ok(queue)
    }
}

/// Repeats a call until the store is available. Like a worker, it waits out an outage of any length.
pub(super) async fn retry_through_outages<T, F: Future<Output = Result<T, JobError>>>(
    call: impl Fn() -> F,
) -> Result<T, JobError> {
    let attempt = || {
        call().map(|result| match result {
            Err(JobError::Store(error)) => Err(error),
            other => Ok(other),
        })
    };
    until_available(attempt).await?
}

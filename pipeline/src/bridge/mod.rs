//! Where streams and jobs meet, since neither knows the other.

mod input;
mod output;

use std::num::NonZeroU32;
use std::path::PathBuf;

use futures_util::FutureExt;
use input::FromJobs;
pub use output::JobOutput;

use crate::Error;
use crate::jobs::{JobError, Queue, limits};
use crate::records::Value;
use crate::store::{Address, until_available};
use crate::stream::Registry;
use crate::stream::file::Settings;
use crate::stream::plugin::About;

impl Registry {
    /// Adds the input and the output `jobs`, with the keys `job-type` and `store`, and for the output `attempts`.
    pub fn with_jobs(self) -> Self {
        self.input("jobs", |settings| Ok(FromJobs::<Value>::new(Jobs::named_in(settings)?))).output(
            "jobs",
            |settings| {
                let attempts = settings.optional("attempts")?.map_or(1, NonZeroU32::get);
                Ok(JobOutput::new(Jobs::named_in(settings)?).attempts(attempts))
            },
        )
    }
}

/// The jobs of one type in one store.
struct Jobs {
    job_type: String,
    store: Store,
}

enum Store {
    Open(Queue),
    At(PathBuf),
}

impl Jobs {
    fn of(queue: &Queue, job_type: &str) -> Self {
        Self { job_type: job_type.into(), store: Store::Open(queue.clone()) }
    }

    fn named_in(settings: &mut Settings<'_>) -> Result<Self, Error> {
        let job_type: String = settings.required("job-type")?;
        limits::check_name("a job's type", &job_type)?;
        let store: PathBuf = settings.required("store")?;
        Address::parse(store.clone())?;
        Ok(Self { job_type, store: Store::At(if Address::is_file(&store) { settings.resolve(store) } else { store }) })
    }

    fn about(&self) -> About {
        let path = match &self.store {
            Store::At(path) if Address::is_file(path) => Some(path.clone()),
            _ => None,
        };
        About { path, is_database: true, ..About::new(format!("jobs of type {}", self.job_type)) }
    }

    async fn queue(&mut self) -> Result<Queue, JobError> {
        let queue = match &self.store {
            Store::Open(queue) => return Ok(queue.clone()),
            Store::At(address) => Queue::open(address).await?,
        };
        self.store = Store::Open(queue.clone());
        Ok(queue)
    }
}

/// Repeats a call until the store is available. Like a worker, it waits out an outage of any length.
async fn outlasting<T, F: Future<Output = Result<T, JobError>>>(call: impl Fn() -> F) -> Result<T, JobError> {
    let attempt = || {
        call().map(|result| match result {
            Err(JobError::Store(error)) => Err(error),
            other => Ok(other),
        })
    };
    until_available(attempt).await?
}

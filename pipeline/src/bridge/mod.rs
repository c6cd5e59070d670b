//! Where streams and jobs meet, since neither knows the other.
//!
//! [`JobInput`] reads the jobs of one type into a workflow, and completes each once the workflow has acknowledged it.
//! [`JobOutput`] saves a workflow's segments as jobs. Both find their queue through a [`JobLocation`], which is an open
//! queue or an address from a workflow file.

mod input;
mod location;
mod output;

use std::num::NonZeroU32;

use input::JobInput;
use location::JobLocation;
pub use output::JobOutput;

use crate::records::Value;
use crate::stream::Registry;

impl Registry {
    /// Lets workflow files name the input and the output `jobs`. Both take the keys `job-type` and `store`. The output
    /// also takes `attempts`, whose default is 1.
    pub fn with_jobs(self) -> Self {
        let registry = self.input("jobs", |settings| Ok(JobInput::<Value>::new(JobLocation::from_settings(settings)?)));
        registry.output("jobs", |settings| {
            let attempts = settings.optional("attempts")?.map_or(1, NonZeroU32::get);
            Ok(JobOutput::new(JobLocation::from_settings(settings)?).attempts(attempts))
        })
    }
}

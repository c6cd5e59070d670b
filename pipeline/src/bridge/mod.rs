//! Where streams and jobs meet, since neither knows the other.
//!
//! [`JobInput`] reads the jobs of one type into a workflow, and completes each once the workflow has acknowledged it.
//! [`JobOutput`] saves a workflow's segments as jobs. Both find their queue through a [`JobLocation`], which is an open
//! queue or an address from a workflow file.
//!
//! Terms:
//! - A *workflow* processes a stream of records, which are called *segments*. A *run* is one execution of a workflow,
//!   and its `Assignment` tells an input or output which workflow and partition it serves.
//! - A *checkpoint* saves a run's state, so that a later run can resume. It holds a *bookmark* for each input and
//!   output, which says where that one goes on. A *state id* is a random value that stays the same across resumed runs.
//! - A workflow *acknowledges* a batch once it will not need to read that batch again.
//! - A *lease* on a job type is a hold that ends unless it is renewed. It keeps workers and other workflows from the
//!   type's jobs. Workers instead *claim* single jobs. An *inactive* job is one that waits to be taken.
//! - A job is not saved if its type already has a job with the same *idempotency key*.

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

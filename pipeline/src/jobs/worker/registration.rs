//! Keeps a worker in the store's registry of live workers.

use std::time::Duration;

use tokio::time::Instant;

use crate::Description;
use crate::core::millis;
use crate::jobs::client::WorkerDescription;
use crate::jobs::model::{QueueClock, pipeline_graph};
use crate::jobs::store::{Change, new_token};

/// The time between two registrations.
const INTERVAL: Duration = Duration::from_secs(5);
/// How long the store lists a worker after its last registration.
const LIFETIME: Duration = Duration::from_secs(20);
/// The graph of a pipeline with more components than this is not registered, since each registration would repeat it.
const GRAPH_COMPONENTS: usize = 200;

/// Makes the writes that list one worker, and knows when the next is due.
pub(super) struct Registration {
    pub id: u64,
    description: WorkerDescription,
    clock: QueueClock,
    /// When the store last took a registration.
    written_at: Option<Instant>,
}

impl Registration {
    /// Describes a worker. `resumable` describes its handler, if that is a resumable pipeline.
    pub fn new(job_type: &str, slots: usize, resumable: Option<Description>, clock: &QueueClock) -> Self {
        let resumable = resumable.filter(|pipeline| pipeline.components.len() <= GRAPH_COMPONENTS);
        let description = WorkerDescription {
            job_type: job_type.to_owned(),
            slots,
            held_jobs: 0,
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            process_id: std::process::id(),
            started_at: clock.now_millis(),
            graph: resumable.as_ref().map(pipeline_graph),
        };
        Self { id: new_token(), description, clock: clock.clone(), written_at: None }
    }

    /// Returns whether now is the best time to register, for a caller that asks again after `next_chance`.
    pub fn is_due(&self, next_chance: Duration) -> bool {
        self.written_at.is_none_or(|written_at| self.clock.instant() + next_chance / 2 >= written_at + INTERVAL)
    }

    /// Returns the write that lists the worker as holding that many jobs.
    pub fn register(&mut self, held_jobs: usize) -> Change {
        self.description.held_jobs = held_jobs;
        let description = serde_json::to_string(&self.description).expect("a description holds only numbers and text");
        Change::RegisterWorker { worker: self.id, lifetime: millis(LIFETIME), description }
    }

    /// Notes that the store has taken a registration.
    pub fn note_written(&mut self) {
        self.written_at = Some(self.clock.instant());
    }

    /// Returns the write that takes the worker off the list.
    pub fn unregister(&self) -> Change {
        Change::UnregisterWorker { worker: self.id }
    }
}

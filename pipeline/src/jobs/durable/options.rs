//! The settings of a durable sink.

use std::time::Duration;

use crate::Backoff;
use crate::store::lease;

/// How many calls a process makes at a time, unless the options say otherwise or a batch needs more.
pub(super) const DEFAULT_CONCURRENCY: usize = 16;

/// The settings of a durable sink, for [`Durable::durable_with`](crate::jobs::Durable::durable_with).
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct DurableOptions {
    pub(super) attempts: u32,
    pub(super) backoff: Backoff,
    pub(super) concurrency: Option<usize>,
    pub(super) lease: Duration,
    pub(super) enqueue_only: bool,
}

impl DurableOptions {
    /// Returns the default settings, which each method names.
    pub fn new() -> Self {
        let backoff = Backoff::exponential(Duration::from_secs(1)).jittered().capped(Duration::from_secs(3600));
        Self { attempts: 20, backoff, concurrency: None, lease: lease::DEFAULT, enqueue_only: false }
    }

    /// Sets how many attempts a call gets, each through the sink's wrappers. The default is 20.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Sets the wait between two attempts. The default is exponential from 1 second, jittered, and capped at an hour.
    pub fn backoff(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// Sets how many calls this process makes at a time. The default is 16, or the sink's batch size if that is more.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: Some(concurrency), ..self }
    }

    /// Sets the worker's [lease](crate::jobs::StartWorker::lease). The default is 30 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// Makes this process only store the calls, and leave them to other processes. By default it also makes them.
    pub fn enqueue_only(self) -> Self {
        Self { enqueue_only: true, ..self }
    }
}

impl Default for DurableOptions {
    fn default() -> Self {
        Self::new()
    }
}

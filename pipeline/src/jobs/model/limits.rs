//! How much a queue takes and keeps.

use super::error::JobError;

/// The most bytes of a job's data as JSON, and of its result.
pub const DATA_BYTES: usize = 8 << 20;
/// The most bytes of a job's type, a schedule's name, or any key of a job.
pub const NAME_BYTES: usize = 1024;
/// A log line or an error is cut to this many bytes.
pub const LINE_BYTES: usize = 8192;
/// A job's log keeps this many of its newest lines.
pub const LOG_LINES: u64 = 1000;
/// The event log keeps at least this many of the newest events.
pub const EVENTS: u64 = 100_000;
/// An event's copy of an error is cut to this many bytes.
pub const EVENT_TEXT_BYTES: usize = 256;
/// A job fails when it has lost its lease this often, provided that it ran alone in its process the last time.
pub const LOST_LEASES: u32 = 3;
/// The most bytes of jobs' data in one request to the store, or in one reply. A larger job travels alone.
pub const TRANSFER_BYTES: usize = 4 << 20;
/// The most jobs in one listing, and in one transaction of the store.
pub const BATCH: usize = 1000;
/// The most writes of one [`Queue`](crate::jobs::Queue) that can be waiting for the store.
pub const WAITING_WRITES: usize = 100_000;
/// The most checkpoints of one resumable run. Each call of a step or a sink has one.
pub const CHECKPOINTS: usize = 1_000_000;
/// The most bytes of all checkpoints of one resumable run. One step's result may have [`DATA_BYTES`].
pub const CHECKPOINT_BYTES: usize = 256 << 20;
/// The most signals with different names or values that one job takes.
pub const SIGNALS: usize = 1000;
/// The most bytes of a signal's value as JSON.
pub const SIGNAL_BYTES: usize = 256 << 10;
/// The most child jobs that one call of a step starts.
pub const CHILDREN: usize = 10_000;
/// A store keeps the counts of the attempts in this many minutes.
pub const HISTORY_MINUTES: u64 = 24 * 60;

/// Returns the error of a job that has reached [`LOST_LEASES`].
pub(crate) fn lost_leases_error() -> String {
    format!("its lease was lost {LOST_LEASES} times or more, the last time while it ran alone; it may kill its worker")
}

/// Refuses a size that is over its limit. `what` names the thing in the error.
pub(crate) fn check_size(what: &'static str, bytes: usize, limit: usize) -> Result<(), JobError> {
    if bytes > limit { Err(JobError::TooLarge { what, bytes, limit }) } else { Ok(()) }
}

/// Refuses a name that is empty, too long, or has control characters. `what` names the thing in the error.
pub(crate) fn check_name(what: &'static str, name: &str) -> Result<(), JobError> {
    check_size(what, name.len(), NAME_BYTES)?;
    if name.is_empty() || name.contains(char::is_control) {
        return Err(JobError::Invalid(format!("{what} must be text without control characters, not {name:?}")));
    }
    Ok(())
}

/// How many jobs are held in memory at a time by code that goes through many, since each may have megabytes of data.
pub(crate) const JOBS_PER_READ: usize = 25;

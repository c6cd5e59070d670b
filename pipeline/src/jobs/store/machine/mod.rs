//! The state machine of jobs, as one pure function.
//!
//! [`apply`] takes a [`Snapshot`] of some of a store's records and a list of changes. It returns a [`Commit`] with the
//! replies and all that the store must write. If the snapshot lacks something, it returns the [`Reads`] that it needs
//! instead, and the store adds those and calls it again. Reads thus come in a few batches, however many jobs a write
//! touches.
//!
//! A `transaction` works on copies of the `records`, which it finds through the indexes in `table`. `changes` has what
//! each change does to a job, with `claim`, `sweep`, `schedules` and the changes for resumable `runs` apart. Every changed job then
//! goes through `queueing`, which keeps the counts, the sequences and the `groups` in step with it. `rate` counts
//! starts against a rate limit. A store can `read_ahead` for a busy worker's next write.
//!
//! Terms:
//! - A job is *ready* if it is inactive, and no earlier job of its sequence blocks it.
//! - The groups of a type that have ready jobs take *turns*, and the type's jobs without a group count as one group. A
//!   group that is at one of its limits is *parked*: it has no turn until a job ends or its rate allows another.
//! - A *recent claim* is recorded once in the store's [`Head`], and not yet in its jobs. A job that ends soon is then
//!   written only once.

mod changes;
mod claim;
mod commit;
mod consumers;
mod cursor;
mod groups;
mod indexes;
mod queueing;
mod rate;
mod read_ahead;
mod records;
mod runs;
mod schedules;
mod snapshot;
mod sweep;
mod table;
mod transaction;

pub(super) use self::commit::Commit;
pub(super) use self::indexes::{GroupIndex, JobIndex};
pub(super) use self::read_ahead::{Definitions, ReadAhead, repeated_claim};
pub(super) use self::records::{Group, GroupId, Head, TypeState};
#[cfg(feature = "postgres")]
pub(super) use self::snapshot::Arrival;
pub(super) use self::snapshot::{Reads, Snapshot};
pub(super) use self::table::Scan;
use self::transaction::Transaction;
use super::change::Change;

/// Encodes a record as the SQL stores keep it.
pub(super) fn pack(record: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec(record).expect("a record holds only numbers and text")
}

/// Admits the snapshot's arrivals, and then applies the changes in order. The error says what the snapshot lacks.
pub(super) fn apply<'c>(snapshot: &Snapshot, changes: &'c [Change]) -> Result<Commit<'c>, Box<Reads>> {
    // A worker's write records many outcomes before its claim. They need not be applied to see that the claim lacks
    // jobs.
    if changes.len() > 1
        && let Some(Change::Claim { job_type, limit, token, lease }) = changes.last()
    {
        let mut probe = Transaction::new(snapshot);
        if probe.request_jobs(job_type, *limit, *token, *lease).is_err() {
            return Err(Box::new(probe.take_reads()));
        }
    }

    let mut transaction = Transaction::new(snapshot);
    // A step that lacks a record stops there. The later steps still run, only to find out what else is missing.
    for arrival in &snapshot.arrivals {
        let _ = transaction.add_job(arrival);
    }
    let replies = changes.iter().filter_map(|change| transaction.apply(change).ok()).collect();
    transaction.finish(replies)
}

//! Seeded tests of the state machine, and of the stores against it.
//!
//! [`workload`] makes random changes and moves the clock. [`rules`] checks what the machine does with those against a
//! naive statement of the rules. [`comparison`] applies the same writes to SQLite and to a store on a server, and
//! expects the same of both, also for the fixed [`large_writes`]. Set `PIPELINE_MODEL_SEEDS` to run more seeds than the
//! few that each test runs by default.

#[cfg(any(feature = "postgres", feature = "redis"))]
mod comparison;
#[cfg(feature = "redis")]
mod large_writes;
mod rules;
mod workload;

use std::collections::BTreeMap;
use std::ops::Range;

use tempfile::TempDir;

use super::{IdPage, JobFilter, JobStore, SqliteStore, StatusFilter};
use crate::jobs::model::{ManualClock, QueueClock, StoredJob};
use crate::store::sqlite::{Synchronous, WriteSettings};

/// The page that has every id.
const WHOLE_LISTING: IdPage = IdPage { after: None, skip: 0, take: 10_000, newest_first: false };

type JobsById = BTreeMap<u64, StoredJob>;

fn seeds(default: u64) -> Range<u64> {
    0..std::env::var("PIPELINE_MODEL_SEEDS").map_or(default, |count| count.parse().unwrap())
}

fn new_clock() -> ManualClock {
    ManualClock::starting_at(1_800_000_000_000)
}

/// Opens an empty store that runs the machine. Its file lasts as long as the folder.
async fn open_sqlite(clock: &ManualClock) -> (SqliteStore, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let settings = WriteSettings { synchronous: Synchronous::Normal, max_bytes: None };
    let store = SqliteStore::open(folder.path().join("jobs.db"), settings, QueueClock::Manual(clock.clone()));
    (store.await.unwrap(), folder)
}

async fn read_all_jobs(store: &dyn JobStore) -> JobsById {
    let ids = store.ids(JobFilter { job_type: None, status: StatusFilter::Any }, WHOLE_LISTING).await.unwrap();
    let mut jobs = JobsById::new();
    while jobs.len() < ids.len() {
        for job in store.jobs(ids[jobs.len()..].to_vec()).await.unwrap() {
            let job = job.expect("a listed job exists");
            assert!(jobs.insert(job.id, job).is_none(), "a job is listed twice");
        }
    }
    jobs
}

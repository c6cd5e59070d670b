//! Restarts resumable runs as a crash would: the attempt loses its job, and the next one has only what the store has.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::core::lock;
use crate::jobs::model::{Counts, GroupRecord, HistoryMinute, State, StoredJob};
use crate::jobs::store::{
    Change, ChangeReply, EventPage, Guard, IdPage, JobEnding, JobFilter, JobStore, LogEntry, RequestId, StoreFuture,
    StoredLimits, StoredSchedule, StoredType, StoredWorker, Transition,
};
use crate::store::retry_until;

/// How long a write waits for a store that is unavailable. It is not resent from outside, which would count it twice.
const PATIENCE: Duration = Duration::from_secs(30);

/// When a [`Harness`](super::Harness) restarts resumable runs. A *write* saves a run's checkpoints, or ends its
/// attempt. The writes of all runs are counted together, from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restarts {
    /// No run is restarted.
    Never,
    /// Each run is restarted whenever it has recorded a step, a sink or an undo.
    AfterEveryStep,
    /// One run is restarted instead of making the write with this number.
    BeforeWrite(usize),
    /// One run is restarted just after it has made the write with this number.
    AfterWrite(usize),
}

/// Decides at which writes a run is restarted.
pub(super) struct Restarter {
    restarts: Restarts,
    state: Mutex<RestarterState>,
}

#[derive(Default)]
struct RestarterState {
    write_count: usize,
    /// The job's id and the token of each claim that has been taken away.
    restarted: HashSet<(u64, u64)>,
}

/// What is done with one change.
#[derive(Clone, Copy)]
enum Treatment {
    Apply,
    /// The job is taken from this claim, and the change is dropped.
    Drop((u64, u64)),
    /// The change is applied, and the job is then taken from this claim.
    ApplyAndRestart((u64, u64)),
}

impl Restarter {
    pub fn new(restarts: Restarts) -> Self {
        Self { restarts, state: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        lock(&self.state).restarted.len()
    }

    fn treatment_of(&self, change: &Change) -> Treatment {
        let (claim, is_step) = match change {
            Change::Checkpoint { id, token, update } => ((*id, *token), update.has_advanced),
            Change::Transition(Transition { id, guard: Guard::Token(token), update: Some(_), .. }) => {
                ((*id, *token), false)
            }
            _ => return Treatment::Apply,
        };
        let mut state = lock(&self.state);
        if state.restarted.contains(&claim) {
            return Treatment::Drop(claim);
        }
        state.write_count += 1;
        let treatment = match self.restarts {
            Restarts::AfterEveryStep if is_step => Treatment::ApplyAndRestart(claim),
            Restarts::AfterWrite(number) if number == state.write_count => Treatment::ApplyAndRestart(claim),
            Restarts::BeforeWrite(number) if number == state.write_count => Treatment::Drop(claim),
            _ => return Treatment::Apply,
        };
        state.restarted.insert(claim);
        treatment
    }
}

/// A store whose writes go past a [`Restarter`].
pub(super) struct RestartingStore {
    pub store: Arc<dyn JobStore>,
    pub restarter: Arc<Restarter>,
}

/// Implements reads by passing them on to the wrapped store.
macro_rules! pass_on {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&self, $($argument: $ty),*) -> StoreFuture<'_, $answer> {
            self.store.$name($($argument),*)
        }
    )*};
}

impl JobStore for RestartingStore {
    fn write(&self, request: RequestId, changes: Arc<[Change]>) -> StoreFuture<'_, Vec<ChangeReply>> {
        Box::pin(async move {
            let treatments: Vec<_> = changes.iter().map(|change| self.restarter.treatment_of(change)).collect();
            let release = |(id, token)| Change::Transition(Transition::new(id, Guard::Token(token), State::Inactive));
            let mut applied = Vec::new();
            for (change, treatment) in changes.iter().zip(&treatments) {
                match *treatment {
                    Treatment::Apply => applied.push(change.clone()),
                    Treatment::Drop(claim) => applied.push(release(claim)),
                    Treatment::ApplyAndRestart(claim) => applied.extend([change.clone(), release(claim)]),
                }
            }
            let applied = Arc::<[Change]>::from(applied);
            let replies = retry_until(Instant::now() + PATIENCE, || self.store.write(request, applied.clone())).await?;

            let mut replies = replies.into_iter();
            let reply_to = |(change, treatment): (&Change, Treatment)| {
                let reply = replies.nth(usize::from(matches!(treatment, Treatment::ApplyAndRestart(_))));
                match (treatment, change) {
                    (Treatment::Apply, _) => reply,
                    (_, Change::Checkpoint { .. }) => Some(ChangeReply::Stale),
                    // The worker would log that the job was taken from it.
                    _ => Some(ChangeReply::Done),
                }
            };
            Ok(changes.iter().zip(treatments).filter_map(reply_to).collect())
        })
    }

    pass_on! {
        jobs(ids: Vec<u64>) -> Vec<Option<StoredJob>>;
        endings(ids: Vec<u64>) -> Vec<JobEnding>;
        ids(filter: JobFilter, page: IdPage) -> Vec<u64>;
        log(id: u64) -> Vec<String>;
        entries(id: u64) -> Vec<(String, String)>;
        id_of_key(job_type: String, key: String) -> Option<u64>;
        limits(job_type: String) -> StoredLimits;
        workers(after: u64) -> Vec<StoredWorker>;
        counts(job_type: Option<String>) -> Counts;
        types(after: String) -> Vec<StoredType>;
        groups(job_type: String) -> Vec<GroupRecord>;
        history() -> Vec<HistoryMinute>;
        paused_types(after: String) -> Vec<String>;
        schedules(after: (u64, String)) -> Vec<StoredSchedule>;
        last_event() -> u64;
        events(after: u64) -> EventPage;
        await_events(after: u64) -> Vec<LogEntry>;
    }

    #[cfg(feature = "postgres")]
    fn enqueue_target(&self) -> Option<crate::jobs::store::EnqueueTarget> {
        self.store.enqueue_target()
    }

    fn independent_handle(&self) -> BoxFuture<'_, Arc<dyn JobStore>> {
        self.store.independent_handle()
    }
}

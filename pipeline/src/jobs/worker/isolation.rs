//! Runs a job that may kill its process apart from the process's other jobs.
//!
//! All jobs of a process lose their leases when it dies, so a lost lease does not show which job was at fault. A job
//! therefore fails for its lost leases only if the store knew it to be alone. Each running job holds a [`Turn`] of one
//! lock, which all workers of the process share: most hold it for reading, and a job that must run alone for writing.
//!
//! Jobs can run for days, or wait for each other, so every wait here has a limit. Past it the job runs beside the others,
//! and a lost lease does not fail it. The limit doubles with each lost lease, so that a job that kills its process late
//! is found too.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, watch};
use tokio::time::{sleep, timeout};

use crate::core::lock;
use crate::jobs::queue::POLL;
use crate::jobs::storage::Change;
use crate::jobs::{Job, limits};

static RUNNING: RwLock<()> = RwLock::const_new(());
/// How many jobs are waiting for [`RUNNING`].
static WAITING: Counter = Counter(AtomicUsize::new(0));
/// How many [`ClaimPause`]s there are.
static CLAIM_PAUSES: LazyLock<watch::Sender<usize>> = LazyLock::new(watch::Sender::default);
/// After the other jobs have failed to end in time, no job waits for them again before this.
static NEXT_WAIT: Mutex<Option<Instant>> = Mutex::new(None);

const FIRST_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_LIMIT: Duration = Duration::from_secs(3600);
/// A process that has waited in vain then works for so many times as long.
const WORK_PER_WAIT: u32 = 4;

/// The right to run. A job that ran alone keeps it until its outcome is recorded, as the store takes it to be alone
/// until then.
#[expect(dead_code, reason = "the guards only have to be dropped")]
pub(super) enum Turn {
    Shared(RwLockReadGuard<'static, ()>),
    Alone(RwLockWriteGuard<'static, ()>, Option<ClaimPause>),
}

/// Keeps all workers of the process from claiming jobs, which could not start and which other processes could run.
pub(super) struct ClaimPause(());

impl ClaimPause {
    fn new() -> Self {
        CLAIM_PAUSES.send_modify(|pauses| *pauses += 1);
        Self(())
    }

    /// Follows how many pauses there are.
    pub fn watch() -> watch::Receiver<usize> {
        CLAIM_PAUSES.subscribe()
    }
}

impl Drop for ClaimPause {
    fn drop(&mut self) {
        CLAIM_PAUSES.send_modify(|pauses| *pauses -= 1);
    }
}

struct Counter(AtomicUsize);

impl Counter {
    /// Counts the future for as long as it is pending.
    async fn during<T>(&self, future: impl Future<Output = T>) -> T {
        struct Counted<'a>(&'a AtomicUsize);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Relaxed);
            }
        }
        self.0.fetch_add(1, Relaxed);
        let _counted = Counted(&self.0);
        future.await
    }
}

/// Waits until no job runs alone.
pub(super) async fn shared_turn() -> Turn {
    match RUNNING.try_read() {
        Ok(guard) => Turn::Shared(guard),
        Err(_) => Turn::Shared(WAITING.during(RUNNING.read()).await),
    }
}

/// The plan to run one claimed job alone. The process claims no jobs from the moment that it is made.
pub(super) struct Isolation {
    pause: ClaimPause,
    token: u64,
    /// How long the job waits for the others to end, and how long it then keeps new ones from starting.
    limit: Duration,
}

impl Isolation {
    pub fn new(token: u64, lost_leases: u32, lease: Duration) -> Self {
        let doublings = (lost_leases + 1).saturating_sub(limits::LOST_LEASES);
        let limit = (lease * 2).min(FIRST_LIMIT).saturating_mul(2_u32.saturating_pow(doublings));
        Self { pause: ClaimPause::new(), token, limit: limit.min(LONGEST_LIMIT) }
    }

    /// Runs the job's `work`, alone if that is possible within the limit.
    pub async fn run<T>(self, job: &Job, work: impl Future<Output = T>) -> (T, Option<Turn>) {
        let Self { pause, token, limit } = self;
        let Some(exclusive) = exclusive_turn(limit).await else {
            drop(pause);
            let _turn = shared_turn().await;
            return (work.await, None);
        };
        record_isolation(job, token, true).await;

        let mut pause = Some(pause);
        let give_way = async {
            sleep(limit).await;
            pause = None;
            while WAITING.0.load(Relaxed) == 0 {
                sleep(POLL / 5).await;
            }
            record_isolation(job, token, false).await;
        };
        let mut work = pin!(work);
        tokio::select! {
            output = &mut work => (output, Some(Turn::Alone(exclusive, pause))),
            () = give_way => {
                let _turn = exclusive.downgrade();
                (work.await, None)
            }
        }
    }
}

/// Waits until no other job runs, unless that takes longer than `limit` or has done so lately.
async fn exclusive_turn(limit: Duration) -> Option<RwLockWriteGuard<'static, ()>> {
    if lock(&NEXT_WAIT).is_some_and(|next_wait| Instant::now() < next_wait) {
        return RUNNING.try_write().ok();
    }
    let turn = timeout(limit, WAITING.during(RUNNING.write())).await.ok();
    if turn.is_none() {
        *lock(&NEXT_WAIT) = Some(Instant::now() + limit * WORK_PER_WAIT);
    }
    turn
}

/// Tells the store whether the job is alone, however long the store takes. A claim that is lost changes nothing.
async fn record_isolation(job: &Job, token: u64, is_alone: bool) {
    while job.queue().write_one(Change::Isolate { id: job.id(), token, is_alone }).await.is_err() {
        sleep(POLL).await;
    }
}

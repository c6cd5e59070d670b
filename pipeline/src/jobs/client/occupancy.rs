//! Counts the jobs that are running in this process, across all of its workers and queues.
//!
//! `worker/isolation.rs` needs the counts to run a suspect alone: a job that has lost so many leases that it may be
//! what kills its process. They are kept in this layer because `Job::result` also reports here, when a handler waits
//! for another job.

use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use crate::core::lock;

/// After the process has waited in vain for its jobs to end, it works this many times as long before it waits again.
const WORK_PER_WAIT: u32 = 4;

/// The counts of this process. Tasks wait on the channel for them to change.
static OCCUPANCY: LazyLock<watch::Sender<Occupancy>> = LazyLock::new(watch::Sender::default);

tokio::task_local! {
    /// Present while a job's handler is polled. It counts the handler once as waiting, however many jobs it awaits.
    static HANDLER_WAIT: Mutex<Weak<CounterGuard>>;
}

/// The numbers of jobs and handlers in each condition. Guards add to them, and subtract when they are dropped.
#[derive(Default)]
struct Occupancy {
    running: usize,
    /// Whether a job runs alone, so that no other may start.
    is_exclusive: bool,
    /// The jobs that cannot start because another runs alone.
    blocked: usize,
    /// The handlers that are waiting for another job's result.
    awaiting_handlers: usize,
    /// The claimed jobs that should run alone.
    suspects: usize,
    /// The suspects that are keeping the workers from claiming.
    claim_pauses: usize,
    /// How many waits in a row for the running jobs to end have timed out.
    failed_waits: u32,
    /// Until this time, no suspect waits for the running jobs to end.
    next_wait_at: Option<Instant>,
}

/// Changes the occupancy. Nothing waits for a change unless there is a suspect, so ordinary jobs wake nobody.
fn update<T: Default>(change: impl FnOnce(&mut Occupancy) -> T) -> T {
    let mut output = T::default();
    OCCUPANCY.send_if_modified(|occupancy| {
        let had_suspects = occupancy.suspects > 0 || occupancy.blocked > 0;
        output = change(occupancy);
        had_suspects
    });
    output
}

/// Makes the change if the condition holds, and returns whether it did.
fn update_if(condition: impl Fn(&Occupancy) -> bool, change: impl Fn(&mut Occupancy)) -> bool {
    update(|occupancy| {
        let holds = condition(occupancy);
        if holds {
            change(occupancy);
        }
        holds
    })
}

/// Makes the change as soon as the condition holds, with no other change in between.
async fn update_when(condition: impl Fn(&Occupancy) -> bool, change: impl Fn(&mut Occupancy)) {
    loop {
        wait_until(&condition).await;
        if update_if(&condition, &change) {
            return;
        }
    }
}

async fn wait_until(condition: impl Fn(&Occupancy) -> bool) {
    let _ = OCCUPANCY.subscribe().wait_for(condition).await;
}

/// Adds one to a counter of the occupancy until it is dropped.
struct CounterGuard(fn(&mut Occupancy) -> &mut usize);

impl CounterGuard {
    fn new(counter: fn(&mut Occupancy) -> &mut usize) -> Self {
        update(|occupancy| *counter(occupancy) += 1);
        Self(counter)
    }
}

impl Drop for CounterGuard {
    fn drop(&mut self) {
        update(|occupancy| *self.0(occupancy) -= 1);
    }
}

/// Counts a claimed job that should run alone. It must outlive the [`ClaimPause`] and the [`ExclusiveGuard`] of its
/// job.
pub(crate) struct SuspectGuard {
    _guard: CounterGuard,
}

impl SuspectGuard {
    pub fn new() -> Self {
        Self { _guard: CounterGuard::new(|occupancy| &mut occupancy.suspects) }
    }
}

/// Keeps all workers of the process from claiming jobs, which could not start and which other processes could run.
pub(crate) struct ClaimPause {
    _guard: CounterGuard,
}

impl ClaimPause {
    pub fn new() -> Self {
        Self { _guard: CounterGuard::new(|occupancy| &mut occupancy.claim_pauses) }
    }
}

/// A worker's view of the [`ClaimPause`]s.
pub(crate) struct ClaimPauseWatcher(watch::Receiver<Occupancy>);

impl ClaimPauseWatcher {
    pub fn new() -> Self {
        Self(OCCUPANCY.subscribe())
    }

    pub fn is_paused(&self) -> bool {
        self.0.borrow().claim_pauses > 0
    }

    /// Waits until a pause may have ended.
    pub async fn changed(&mut self) {
        let _ = self.0.changed().await;
    }
}

/// Counts a running job.
pub(crate) struct RunningGuard {
    _guard: CounterGuard,
}

impl RunningGuard {
    /// Returns the guard for a job that has just been added to `running`.
    fn already_counted() -> Self {
        Self { _guard: CounterGuard(|occupancy| &mut occupancy.running) }
    }

    /// Waits until this job happens to be the only one.
    pub async fn until_alone(&self) -> ExclusiveGuard {
        let is_alone =
            |occupancy: &Occupancy| occupancy.running == 1 && occupancy.blocked + occupancy.claim_pauses == 0;
        update_when(is_alone, |occupancy| occupancy.is_exclusive = true).await;
        ExclusiveGuard(())
    }
}

/// Keeps other jobs from starting.
pub(crate) struct ExclusiveGuard(());

impl Drop for ExclusiveGuard {
    fn drop(&mut self) {
        update(|occupancy| occupancy.is_exclusive = false);
    }
}

/// Starts a job beside any others, once no job has to be alone.
pub(crate) async fn start() -> RunningGuard {
    let may_start = |occupancy: &Occupancy| !occupancy.is_exclusive;
    let add = |occupancy: &mut Occupancy| occupancy.running += 1;
    if !update_if(may_start, add) {
        let _blocked = CounterGuard::new(|occupancy| &mut occupancy.blocked);
        update_when(may_start, add).await;
    }
    RunningGuard::already_counted()
}

/// Starts a job once all others have ended, or only wait for a job's result, which may be this one's.
///
/// The wait ends without a start after `limit`, and at once if such a wait has timed out lately. It also ends when one
/// job waits for a result while another is still at work, since the awaited job cannot be claimed meanwhile.
pub(crate) async fn start_alone(limit: Duration) -> Option<(RunningGuard, ExclusiveGuard)> {
    let limit = if until_next_wait().is_zero() { limit } else { Duration::ZERO };
    let starting = update_when(
        |occupancy| {
            occupancy.running <= occupancy.awaiting_handlers && occupancy.blocked == 0 && !occupancy.is_exclusive
        },
        |occupancy| {
            occupancy.running += 1;
            occupancy.is_exclusive = true;
            occupancy.failed_waits = 0;
        },
    );
    // This holds when some, but not all, of the running jobs wait for a result.
    let blocks_an_awaited_job = |occupancy: &Occupancy| (1..occupancy.running).contains(&occupancy.awaiting_handlers);
    tokio::select! {
        biased;
        () = starting => Some((RunningGuard::already_counted(), ExclusiveGuard(()))),
        waited = timeout(limit, wait_until(blocks_an_awaited_job)) => {
            if waited.is_err() && !limit.is_zero() {
                update(|occupancy| {
                    occupancy.failed_waits += 1;
                    occupancy.next_wait_at = Some(Instant::now() + limit * WORK_PER_WAIT);
                });
            }
            None
        }
    }
}

/// Returns how many calls of [`start_alone`] in a row have timed out.
pub(crate) fn failed_waits() -> u32 {
    OCCUPANCY.borrow().failed_waits
}

/// Returns how long it is until [`start_alone`] waits for the running jobs again.
pub(crate) fn until_next_wait() -> Duration {
    OCCUPANCY.borrow().next_wait_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
}

/// Waits until a job that runs alone is in the way of another.
pub(crate) async fn until_a_job_wants_to_start() {
    wait_until(|occupancy| occupancy.blocked + occupancy.claim_pauses > 0).await;
}

/// Waits until any handler waits for a job's result.
pub(crate) async fn until_a_handler_awaits_a_job() {
    wait_until(|occupancy| occupancy.awaiting_handlers > 0).await;
}

/// Marks the future as a job's handler, for [`awaiting_a_job`].
pub(crate) fn as_handler<F: Future>(handler: F) -> impl Future<Output = F::Output> {
    HANDLER_WAIT.scope(Mutex::default(), handler)
}

/// Returns a guard to hold while waiting for a job's result. It does nothing outside a handler.
pub(crate) fn awaiting_a_job() -> impl Send {
    let share = |handler_wait: &Mutex<Weak<CounterGuard>>| {
        let mut handler_wait = lock(handler_wait);
        let guard = handler_wait
            .upgrade()
            .unwrap_or_else(|| Arc::new(CounterGuard::new(|occupancy| &mut occupancy.awaiting_handlers)));
        *handler_wait = Arc::downgrade(&guard);
        guard
    };
    HANDLER_WAIT.try_with(share).ok()
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_suspect_waits_for_the_running_jobs_and_then_keeps_others_out() {
        let ordinary = start().await;
        let _suspect = SuspectGuard::new();
        let mut starting_alone = pin!(start_alone(Duration::from_secs(3600)));
        assert!(starting_alone.as_mut().now_or_never().is_none());
        drop(ordinary);
        let (_running, exclusive) = starting_alone.await.expect("no other job is running");

        let mut starting_next = pin!(start());
        assert!(starting_next.as_mut().now_or_never().is_none());
        assert_eq!(OCCUPANCY.borrow().blocked, 1);
        drop(exclusive);
        let _next = starting_next.await;
        assert_eq!(OCCUPANCY.borrow().running, 2);
    }
}

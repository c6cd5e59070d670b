//! Which jobs are running in this process, across all of its workers and queues. [`super::isolation`] needs that to run
//! one job alone.

use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use crate::core::lock;

/// After the process has waited in vain for its jobs to end, it works this many times as long before it waits again.
const WORK_PER_WAIT: u32 = 4;

static OCCUPANCY: LazyLock<watch::Sender<Occupancy>> = LazyLock::new(watch::Sender::default);

tokio::task_local! {
    /// Present while a job's handler is polled. It counts the handler once as a dependent, however many jobs it awaits.
    static DEPENDENCE: Mutex<Weak<Counted>>;
}

#[derive(Default)]
struct Occupancy {
    running: usize,
    /// Whether a job runs alone, so that no other may start.
    is_exclusive: bool,
    /// The jobs that cannot start because of that.
    blocked: usize,
    /// The handlers that are waiting for another job's result.
    dependents: usize,
    suspects: usize,
    claim_pauses: usize,
    /// How many waits in a row for the running jobs to end have timed out.
    failed_waits: u32,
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

/// Makes the change as soon as the condition holds, with no other change in between.
async fn update_when(condition: impl Fn(&Occupancy) -> bool, change: impl Fn(&mut Occupancy)) {
    loop {
        until(&condition).await;
        if update(|occupancy| condition(occupancy).then(|| change(occupancy))).is_some() {
            return;
        }
    }
}

async fn until(condition: impl Fn(&Occupancy) -> bool) {
    let _ = OCCUPANCY.subscribe().wait_for(condition).await;
}

/// Adds one to a counter of the occupancy until it is dropped.
struct Counted(fn(&mut Occupancy) -> &mut usize);

impl Counted {
    fn new(counter: fn(&mut Occupancy) -> &mut usize) -> Self {
        update(|occupancy| *counter(occupancy) += 1);
        Self(counter)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        update(|occupancy| *self.0(occupancy) -= 1);
    }
}

/// A claimed job that should run alone. It must outlive the [`ClaimPause`] and the [`Exclusive`] of its job.
pub(super) struct Suspect {
    _counted: Counted,
}

impl Suspect {
    pub fn new() -> Self {
        Self { _counted: Counted::new(|occupancy| &mut occupancy.suspects) }
    }
}

/// Keeps all workers of the process from claiming jobs, which could not start and which other processes could run.
pub(super) struct ClaimPause {
    _counted: Counted,
}

impl ClaimPause {
    pub fn new() -> Self {
        Self { _counted: Counted::new(|occupancy| &mut occupancy.claim_pauses) }
    }
}

/// A worker's view of the [`ClaimPause`]s.
pub(super) struct ClaimPauses(watch::Receiver<Occupancy>);

impl ClaimPauses {
    pub fn new() -> Self {
        Self(OCCUPANCY.subscribe())
    }

    pub fn are_in_force(&self) -> bool {
        self.0.borrow().claim_pauses > 0
    }

    /// Ends when a pause may have ended.
    pub async fn changed(&mut self) {
        let _ = self.0.changed().await;
    }
}

/// A running job.
pub(super) struct Running {
    _counted: Counted,
}

impl Running {
    /// The guard for a job that has just been added to `running`.
    fn counted() -> Self {
        Self { _counted: Counted(|occupancy| &mut occupancy.running) }
    }

    /// Waits until this job happens to be the only one.
    pub async fn until_alone(&self) -> Exclusive {
        let is_alone =
            |occupancy: &Occupancy| occupancy.running == 1 && occupancy.blocked + occupancy.claim_pauses == 0;
        update_when(is_alone, |occupancy| occupancy.is_exclusive = true).await;
        Exclusive(())
    }
}

/// Keeps other jobs from starting.
pub(super) struct Exclusive(());

impl Drop for Exclusive {
    fn drop(&mut self) {
        update(|occupancy| occupancy.is_exclusive = false);
    }
}

/// Starts a job beside any others, once no job has to be alone.
pub(super) async fn start() -> Running {
    let may_start = |occupancy: &Occupancy| !occupancy.is_exclusive;
    let add = |occupancy: &mut Occupancy| occupancy.running += 1;
    if update(|occupancy| may_start(occupancy).then(|| add(occupancy))).is_none() {
        let _blocked = Counted::new(|occupancy| &mut occupancy.blocked);
        update_when(may_start, add).await;
    }
    Running::counted()
}

/// Starts a job once all others have ended, or only wait for a job's result, which may be this one's.
///
/// It gives up after `limit`, and at once if such a wait has timed out lately. It also gives up when one job waits for a
/// result while another is still at work, since the awaited job cannot be claimed meanwhile.
pub(super) async fn start_alone(limit: Duration) -> Option<(Running, Exclusive)> {
    let limit = if until_next_wait().is_zero() { limit } else { Duration::ZERO };
    let starting = update_when(
        |occupancy| occupancy.running <= occupancy.dependents && occupancy.blocked == 0 && !occupancy.is_exclusive,
        |occupancy| {
            occupancy.running += 1;
            occupancy.is_exclusive = true;
            occupancy.failed_waits = 0;
        },
    );
    let is_in_the_way = |occupancy: &Occupancy| (1..occupancy.running).contains(&occupancy.dependents);
    tokio::select! {
        biased;
        () = starting => Some((Running::counted(), Exclusive(()))),
        waited = timeout(limit, until(is_in_the_way)) => {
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

pub(super) fn failed_waits() -> u32 {
    OCCUPANCY.borrow().failed_waits
}

/// How long it is until [`start_alone`] waits for the running jobs again.
pub(super) fn until_next_wait() -> Duration {
    OCCUPANCY.borrow().next_wait_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))
}

pub(super) async fn until_a_job_wants_to_start() {
    until(|occupancy| occupancy.blocked + occupancy.claim_pauses > 0).await;
}

pub(super) async fn until_a_handler_awaits_a_job() {
    until(|occupancy| occupancy.dependents > 0).await;
}

/// Marks the future as a job's handler, for [`awaiting_a_job`].
pub(super) fn as_handler<F: Future>(handler: F) -> impl Future<Output = F::Output> {
    DEPENDENCE.scope(Mutex::default(), handler)
}

/// Returns a guard to hold while waiting for a job's result. It does nothing outside a handler.
pub(in crate::jobs) fn awaiting_a_job() -> impl Send {
    let share = |dependence: &Mutex<Weak<Counted>>| {
        let mut dependence = lock(dependence);
        let counted =
            dependence.upgrade().unwrap_or_else(|| Arc::new(Counted::new(|occupancy| &mut occupancy.dependents)));
        *dependence = Arc::downgrade(&counted);
        counted
    };
    DEPENDENCE.try_with(share).ok()
}

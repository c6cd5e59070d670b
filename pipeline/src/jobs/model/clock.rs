//! The time by which a queue, its store and its workers run: the system's, or a [`ManualClock`] that a test moves.
//!
//! Each background loop (a queue's maintenance, a worker, a lease renewer) sleeps on a [`LoopTimer`]. A manual clock
//! knows all of its timers. Each move wakes them, and the clock can tell when all of them have gone back to sleep.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::core::millis;

/// A clock that stands still until a test moves it. Clones share one time.
///
/// Give it to [`OpenQueue::clock`](crate::jobs::OpenQueue::clock) for every queue that opens the test's store. Delays,
/// backoffs, leases, pruning, schedules, a worker's polls and its close timeout then follow this clock, on every
/// store. Three things stay in real time: a job's ttl, the waits for a store that is unavailable, and the limits on
/// how long a job that has lost several leases holds up the other jobs of its process.
///
/// ```
/// use std::time::Duration;
///
/// use pipeline::jobs::{ManualClock, Queue, State};
///
/// # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("jobs.db");
/// let clock = ManualClock::new();
/// let queue = Queue::open(path).clock(&clock).await?;
/// let reminder = queue.job("remind", "ada").delay(Duration::from_secs(10)).save().await?;
///
/// clock.advance(Duration::from_secs(9)).await;
/// assert_eq!(reminder.record().await?.state, State::Delayed);
/// clock.advance(Duration::from_secs(1)).await;
/// assert_eq!(reminder.record().await?.state, State::Inactive);
/// # Ok::<(), pipeline::Error>(()) })?;
/// # Ok::<(), pipeline::Error>(())
/// ```
#[derive(Clone)]
pub struct ManualClock {
    /// The time at which the clock started, in milliseconds since the epoch.
    start_millis: u64,
    /// The instant that stands for that time.
    start: Instant,
    state: watch::Sender<ManualClockState>,
}

/// The part of a [`ManualClock`] that changes.
struct ManualClockState {
    now: Instant,
    /// The latest sleep of each [`LoopTimer`] by its id, or `None` if the timer has not slept yet.
    timers: HashMap<u64, Option<TimerSleep>>,
    last_timer_id: u64,
}

/// What a loop tells its manual clock when it goes to sleep.
struct TimerSleep {
    /// The loop has done all that was due by this time. It is `None` once the loop has woken for another pass.
    done_until: Option<Instant>,
    /// The latest time at which the loop has to run again.
    deadline: Instant,
}

impl ManualClock {
    /// Returns a clock that starts at the system's present time.
    pub fn new() -> Self {
        Self::starting_at(system_millis())
    }

    /// Returns a clock that starts at this time, in milliseconds since the epoch.
    pub fn starting_at(time: u64) -> Self {
        let start = Instant::now();
        let state = ManualClockState { now: start, timers: HashMap::new(), last_timer_id: 0 };
        Self { start_millis: time, start, state: watch::Sender::new(state) }
    }

    /// Returns the clock's time, in milliseconds since the epoch.
    pub fn now(&self) -> u64 {
        self.start_millis + millis(self.instant() - self.start)
    }

    /// Lets this much time pass, as it would while the program runs.
    ///
    /// The clock moves in steps of at most half a second, and waits to be [caught up with](Self::caught_up) after each.
    /// So a schedule fires at each of its times, a live worker keeps its leases, and a dead worker loses them. Each
    /// step costs a few requests to the store; to skip hours or days, use [`jump`](Self::jump).
    pub async fn advance(&self, duration: Duration) {
        let target = self.instant() + whole_millis(duration);
        self.caught_up().await;
        while self.instant() < target {
            self.state.send_modify(|state| {
                let deadlines = state.timers.values().flatten().map(|sleep| sleep.deadline);
                let next_step = deadlines.min().unwrap_or(target).min(target);
                state.now = state.now.max(next_step);
            });
            self.caught_up().await;
        }
    }

    /// Moves the clock forward in one step, and returns at once.
    ///
    /// To the store, a jump of more than 750 ms is an outage. The times that a schedule has missed fire as one, and no
    /// lease ends until its worker has had a grace period to renew it. That period is the lease's length, but at least
    /// 1 and at most 10 seconds.
    pub fn jump(&self, duration: Duration) {
        self.state.send_modify(|state| state.now += whole_millis(duration));
    }

    /// Waits until every queue and worker on this clock has acted on its present time: due jobs have been promoted or
    /// pruned, due schedules have fired, and leases have been renewed or ended.
    ///
    /// This method does not wait for jobs to run, as [`Job::result`](crate::jobs::Job::result) does. A worker that has
    /// something to write holds this call up for as long as its store is unavailable.
    pub async fn caught_up(&self) {
        self.wait_until(|state| {
            state.timers.values().all(|sleep| sleep.as_ref().is_some_and(|sleep| sleep.done_until == Some(state.now)))
        })
        .await;
    }

    fn instant(&self) -> Instant {
        self.state.borrow().now
    }

    async fn wait_until(&self, condition: impl Fn(&ManualClockState) -> bool) {
        // The wait cannot fail, because `self` holds a sender.
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualClock").field("now", &self.now()).finish()
    }
}

/// The clock that a queue was opened with.
#[derive(Debug, Clone)]
pub(crate) enum QueueClock {
    /// The system's clock. A store on a server uses the server's instead, so that all machines agree.
    System,
    Manual(ManualClock),
}

impl QueueClock {
    /// Returns the time in milliseconds since the epoch.
    pub fn now_millis(&self) -> u64 {
        match self {
            Self::System => system_millis(),
            Self::Manual(clock) => clock.now(),
        }
    }

    /// Returns the monotonic time, for deadlines. Only this clock and its timers can wait for such a deadline.
    pub fn instant(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            Self::Manual(clock) => clock.instant(),
        }
    }

    /// Waits until the clock has reached `deadline`.
    pub async fn sleep_until(&self, deadline: Instant) {
        match self {
            Self::System => sleep_until(deadline).await,
            Self::Manual(clock) => clock.wait_until(|state| state.now >= deadline).await,
        }
    }

    /// Returns a timer for a background loop. Make it before the loop is spawned, so that a manual clock waits for the
    /// loop's first pass.
    pub fn timer(&self) -> LoopTimer {
        let mut id = 0;
        if let Self::Manual(clock) = self {
            clock.state.send_modify(|state| {
                state.last_timer_id += 1;
                id = state.last_timer_id;
                state.timers.insert(id, None);
            });
        }
        LoopTimer { clock: self.clone(), id, woke_at: self.instant() }
    }
}

/// The timer on which a background loop sleeps between two passes.
pub(crate) struct LoopTimer {
    clock: QueueClock,
    /// The timer's key in a manual clock.
    id: u64,
    /// A manual clock's time when the last sleep ended. The pass that followed has dealt with that time.
    woke_at: Instant,
}

impl LoopTimer {
    /// Like [`Self::sleep_until`], with a deadline that is `duration` from now.
    pub async fn sleep(&mut self, duration: Duration) {
        self.sleep_until(self.clock.instant() + duration).await;
    }

    /// Sleeps until `deadline`. A manual clock ends the sleep at each of its moves, so the loop must tolerate an early
    /// pass. The sleep may be cancelled.
    pub async fn sleep_until(&mut self, deadline: Instant) {
        let QueueClock::Manual(clock) = &self.clock else { return sleep_until(deadline).await };
        if deadline > clock.instant() {
            let done_until = self.woke_at;
            clock.state.send_modify(|state| {
                state.timers.insert(self.id, Some(TimerSleep { done_until: Some(done_until), deadline }));
            });
            let _asleep = SleepGuard { clock, timer: self.id };
            clock.wait_until(|state| state.now > done_until).await;
        }
        self.woke_at = clock.instant();
    }
}

impl Drop for LoopTimer {
    fn drop(&mut self) {
        if let QueueClock::Manual(clock) = &self.clock {
            clock.state.send_modify(|state| {
                state.timers.remove(&self.id);
            });
        }
    }
}

/// Tells a manual clock when a sleep ends or is cancelled, so that the clock waits for the pass that follows.
struct SleepGuard<'a> {
    clock: &'a ManualClock,
    timer: u64,
}

impl Drop for SleepGuard<'_> {
    fn drop(&mut self) {
        self.clock.state.send_modify(|state| {
            if let Some(Some(sleep)) = state.timers.get_mut(&self.timer) {
                sleep.done_until = None;
            }
        });
    }
}

fn system_millis() -> u64 {
    Timestamp::now().as_millisecond().unsigned_abs()
}

/// Rounds a duration up to the stores' unit, and caps it so that it can be added to an instant.
fn whole_millis(duration: Duration) -> Duration {
    Duration::from_millis(millis(duration))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use futures_util::FutureExt;

    use super::*;
    use crate::core::lock;

    /// Starts a loop that asks to run every 400 ms, and returns the times of its passes.
    fn start_loop(clock: &ManualClock) -> Arc<Mutex<Vec<u64>>> {
        let passes = Arc::new(Mutex::new(Vec::new()));
        let mut timer = QueueClock::Manual(clock.clone()).timer();
        let (clock, recorded) = (clock.clone(), passes.clone());
        tokio::spawn(async move {
            loop {
                lock(&recorded).push(clock.now());
                timer.sleep(Duration::from_millis(400)).await;
            }
        });
        passes
    }

    #[tokio::test]
    async fn advancing_stops_at_each_deadline_and_at_the_end() {
        let clock = ManualClock::starting_at(1000);
        let passes = start_loop(&clock);
        clock.advance(Duration::from_secs(1)).await;
        assert_eq!(*lock(&passes), [1000, 1400, 1800, 2000]);
    }

    #[tokio::test]
    async fn a_jump_skips_the_deadlines_in_between() {
        let clock = ManualClock::starting_at(0);
        let passes = start_loop(&clock);
        clock.caught_up().await;
        clock.jump(Duration::from_secs(60));
        clock.caught_up().await;
        assert_eq!(*lock(&passes), [0, 60_000]);
    }

    #[tokio::test]
    async fn a_loop_whose_sleep_was_cancelled_has_not_caught_up() {
        let clock = ManualClock::starting_at(0);
        let mut timer = QueueClock::Manual(clock.clone()).timer();
        assert!(timer.sleep(Duration::from_secs(1)).now_or_never().is_none());
        assert!(clock.caught_up().now_or_never().is_none());
    }

    #[tokio::test]
    async fn a_dropped_timer_holds_nothing_up() {
        let clock = ManualClock::starting_at(0);
        drop(QueueClock::Manual(clock.clone()).timer());
        clock.advance(Duration::from_secs(86_400)).await;
        assert_eq!(clock.now(), 86_400_000);
    }
}

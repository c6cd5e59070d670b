//! Polls the futures of a run, on one thread while that keeps up, and otherwise on several.
//!
//! A run starts as one tokio task, and the scheduler times each of its futures. Once they fill a core, [`balance`] gives
//! the run threads of its own, until it calms down. Each thread then takes one batch from an input through all tasks,
//! while the other threads do the same with the next batches. A task works on one batch at a time and in order, so no
//! result depends on the threads.
//!
//! The edges say on which thread a woken future should go on, and the [`RunQueues`] keep it for that thread.

mod balance;
mod queue;

use std::future::poll_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::coop;

use self::balance::choose_threads;
use self::queue::{FutureWaker, RunQueues};
use crate::core::lock;
use crate::records::available_cores;
use crate::stream::operators::affinity::{RUNTIME, ThreadNumber, as_thread};

/// After this long, other tokio tasks get the thread.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// How often the futures' work is compared.
const BALANCE_INTERVAL: Duration = Duration::from_millis(10);

/// Returns how many threads a workflow uses unless the user says otherwise.
pub fn default_threads() -> usize {
    Handle::current().metrics().num_workers().min(available_cores())
}

/// Polls the futures until this future is dropped, on at most `threads` threads at a time.
pub async fn run_futures(futures: Vec<BoxFuture<'static, ()>>, threads: usize) {
    let scheduler = DropFutures(Arc::new(Scheduler::new(futures, threads)));
    poll_fn(|context| scheduler.0.poll_on_runtime(context)).await
}

/// The futures of one run, and their queues.
struct Scheduler {
    futures: Vec<ScheduledFuture>,
    queues: Arc<RunQueues>,
    /// The most threads of its own that the run may use.
    most_threads: usize,
    runtime: Handle,
    started: Instant,
    /// The time after `started` at which the number of threads is next chosen, in nanoseconds.
    next_balance: AtomicU64,
    balancing: Mutex<Balancing>,
}

/// One future, with the time that it has taken since the number of threads was last chosen.
struct ScheduledFuture {
    /// The future is `None` once it has finished, or the run has ended.
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    state: Arc<FutureWaker>,
    waker: Waker,
    busy_nanos: AtomicU64,
}

/// What only the thread that chooses the number of threads uses.
struct Balancing {
    measured_since: Instant,
    threads_active: usize,
    threads_started: usize,
}

/// Drops the futures and ends the threads when the run ends, so that no future is polled afterwards.
struct DropFutures(Arc<Scheduler>);

impl Drop for DropFutures {
    fn drop(&mut self) {
        self.0.queues.close();
        for scheduled in &self.0.futures {
            lock(&scheduled.future).take();
        }
    }
}

impl Scheduler {
    fn new(futures: Vec<BoxFuture<'static, ()>>, threads: usize) -> Self {
        let most_threads = if threads > 1 { threads.min(futures.len()) } else { 0 };
        let queues = Arc::new(RunQueues::new(most_threads));
        let schedule = |(index, future)| {
            let state = Arc::new(FutureWaker::new(index, queues.clone()));
            let waker = Waker::from(state.clone());
            waker.wake_by_ref();
            ScheduledFuture { future: Mutex::new(Some(future)), state, waker, busy_nanos: AtomicU64::new(0) }
        };
        let started = Instant::now();
        Self {
            futures: futures.into_iter().enumerate().map(schedule).collect(),
            queues,
            most_threads,
            runtime: Handle::current(),
            started,
            next_balance: AtomicU64::new(if most_threads > 0 { BALANCE_INTERVAL.as_nanos() as u64 } else { u64::MAX }),
            balancing: Mutex::new(Balancing { measured_since: started, threads_active: 0, threads_started: 0 }),
        }
    }

    /// Polls woken futures for one time slice. A future that is woken meanwhile does not wake the tokio task, which the
    /// runtime might then move to another thread with cold caches.
    fn poll_on_runtime(self: &Arc<Self>, context: &Context<'_>) -> Poll<()> {
        let began = Instant::now();
        let mut now = began;
        while now - began < TIME_SLICE
            && coop::has_budget_remaining()
            && let Some(index) = self.queues.pop(RUNTIME)
        {
            now = as_thread(RUNTIME, || self.poll(index, now));
        }
        self.queues.wake_for_work(RUNTIME, context.waker());
        Poll::Pending
    }

    /// Polls woken futures on one of the run's own threads, until the run ends.
    fn run_thread(self: &Arc<Self>, thread: ThreadNumber) {
        let _runtime = self.runtime.enter();
        while let Some(index) = self.queues.wait(thread) {
            as_thread(thread, || self.poll(index, Instant::now()));
        }
    }

    /// Polls one future, given the present time, and returns the time afterwards.
    fn poll(self: &Arc<Self>, index: usize, start: Instant) -> Instant {
        let scheduled = &self.futures[index];
        let mut future = lock(&scheduled.future);
        scheduled.state.note_polled();
        let mut context = Context::from_waker(&scheduled.waker);
        if future.as_mut().is_some_and(|future| future.as_mut().poll(&mut context).is_ready()) {
            *future = None;
        }
        drop(future);
        let now = Instant::now();
        scheduled.busy_nanos.fetch_add((now - start).as_nanos() as u64, Relaxed);
        if (now - self.started).as_nanos() as u64 >= self.next_balance.load(Relaxed) {
            self.balance(now);
        }
        now
    }

    /// Chooses the number of threads that suits the futures' recent work, and starts those that are missing.
    #[cold]
    fn balance(self: &Arc<Self>, now: Instant) {
        let Ok(mut balancing) = self.balancing.try_lock() else { return };
        let elapsed = now.saturating_duration_since(balancing.measured_since);
        if elapsed < BALANCE_INTERVAL {
            return;
        }
        balancing.measured_since = now;
        self.next_balance.store((now - self.started + BALANCE_INTERVAL).as_nanos() as u64, Relaxed);

        let load = |future: &ScheduledFuture| future.busy_nanos.swap(0, Relaxed) as f64 / elapsed.as_nanos() as f64;
        let loads: Vec<_> = self.futures.iter().map(load).collect();
        let wanted = choose_threads(&loads, balancing.threads_active, self.most_threads);
        while balancing.threads_started < wanted {
            let (scheduler, thread) = (self.clone(), balancing.threads_started + 1);
            let builder = thread::Builder::new().name(format!("workflow-{thread}"));
            // Without another thread, the run goes on where it is.
            if builder.spawn(move || scheduler.run_thread(thread)).is_err() {
                return;
            }
            balancing.threads_started = thread;
        }
        if balancing.threads_active != wanted {
            balancing.threads_active = wanted;
            self.queues.set_own_threads(wanted);
        }
    }
}

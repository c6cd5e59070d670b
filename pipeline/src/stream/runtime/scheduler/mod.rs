//! Polls the futures of a run, on one thread while that keeps up, and otherwise on several.
//!
//! Handing a batch to another core costs more than light work does, so a run starts as one tokio task. The scheduler
//! times each future. Once they fill a core, the [`balance`] module divides them into *stages* of neighbours with about
//! equal work, and each stage gets a thread of its own. When the run calms down, its futures return to the tokio task.
//! The order of segments is kept by the edges between tasks, so no result depends on where a future runs.
//!
//! Each stage has a [`RunQueue`] of the futures that have been woken. Stage 0 is the tokio task.

mod balance;
mod queue;

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::coop;

use self::balance::{Measured, choose_stages};
use self::queue::{FutureWaker, RunQueue};
use crate::core::lock;
use crate::records::available_cores;

/// After this long, other tokio tasks get the thread.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// How often the futures' work is compared.
const BALANCE_INTERVAL: Duration = Duration::from_millis(10);

/// What it costs each side to hand a segment that owns memory to another core. Its memory is scattered, so the processor
/// cannot fetch it ahead of time. This was measured with JSON records of four fields.
const HANDOVER_TIME: Duration = Duration::from_nanos(200);

/// A future of a run, with what the scheduler has to know of it.
pub struct StagedFuture {
    pub future: BoxFuture<'static, ()>,
    /// Counts the segments that the future gets and that own memory. It is `None` if the future has to stay in the stage
    /// of the one before it.
    pub costly_segments: Option<Arc<AtomicU64>>,
}

/// Returns how many threads a workflow uses unless the user says otherwise.
pub fn default_threads() -> usize {
    Handle::current().metrics().num_workers().min(available_cores())
}

/// Polls the futures until this future is dropped, on at most `threads` threads at a time. A future should come
/// soon after those from which it gets segments.
pub async fn run_futures(futures: Vec<StagedFuture>, threads: usize) {
    let scheduler = DropFutures(Arc::new(Scheduler::new(futures, threads)));
    poll_fn(|context| scheduler.0.poll_on_runtime(context)).await
}

/// The futures of one run, and the queues of their stages.
struct Scheduler {
    futures: Vec<ScheduledFuture>,
    queues: Arc<[RunQueue]>,
    runtime: Handle,
    started: Instant,
    /// The time after `started` at which the stages are next chosen, in nanoseconds.
    next_balance: AtomicU64,
    balancing: Mutex<Balancing>,
    is_stopped: AtomicBool,
}

/// One future, with the time that it has taken since the stages were last chosen.
struct ScheduledFuture {
    /// The future is `None` once it has finished, or the run has ended.
    future: Mutex<Option<BoxFuture<'static, ()>>>,
    state: Arc<FutureWaker>,
    waker: Waker,
    busy_nanos: AtomicU64,
    costly_segments: Option<Arc<AtomicU64>>,
}

/// What only the thread that chooses the stages uses.
struct Balancing {
    measured_since: Instant,
    /// How many stages have a thread.
    threads_started: usize,
}

/// Drops the futures and ends the threads when the run ends, so that no future is polled afterwards.
struct DropFutures(Arc<Scheduler>);

impl Drop for DropFutures {
    fn drop(&mut self) {
        self.0.is_stopped.store(true, Relaxed);
        for scheduled in &self.0.futures {
            lock(&scheduled.future).take();
        }
        for queue in &self.0.queues[1..] {
            queue.close();
        }
    }
}

impl Scheduler {
    fn new(futures: Vec<StagedFuture>, threads: usize) -> Self {
        let own_threads = if threads > 1 { threads.min(futures.len()) } else { 0 };
        let queues: Arc<[RunQueue]> = (0..=own_threads).map(|_| RunQueue::default()).collect();
        let schedule = |(index, StagedFuture { future, costly_segments })| {
            let state = Arc::new(FutureWaker::new(index, queues.clone()));
            let waker = Waker::from(state.clone());
            waker.wake_by_ref();
            ScheduledFuture {
                future: Mutex::new(Some(future)),
                state,
                waker,
                busy_nanos: AtomicU64::new(0),
                costly_segments,
            }
        };
        let started = Instant::now();
        Self {
            futures: futures.into_iter().enumerate().map(schedule).collect(),
            queues,
            runtime: Handle::current(),
            started,
            next_balance: AtomicU64::new(if own_threads > 0 { BALANCE_INTERVAL.as_nanos() as u64 } else { u64::MAX }),
            balancing: Mutex::new(Balancing { measured_since: started, threads_started: 0 }),
            is_stopped: AtomicBool::new(false),
        }
    }

    /// Polls the woken futures of stage 0 for one time slice. A future that is woken meanwhile does not wake the tokio
    /// task, which the runtime might then move to another thread with cold caches.
    fn poll_on_runtime(self: &Arc<Self>, context: &Context<'_>) -> Poll<()> {
        let queue = &self.queues[0];
        queue.forget_waker();
        let began = Instant::now();
        let mut now = began;
        while now - began < TIME_SLICE
            && coop::has_budget_remaining()
            && let Some(index) = queue.pop()
        {
            now = self.poll(index, now);
        }
        queue.wake_when_filled(context.waker());
        Poll::Pending
    }

    /// Polls the woken futures of a stage that has its own thread, until the run ends.
    fn run_thread(self: &Arc<Self>, stage: usize) {
        let _runtime = self.runtime.enter();
        let queue = &self.queues[stage];
        while queue.wait() {
            let mut now = Instant::now();
            while !self.is_stopped.load(Relaxed)
                && let Some(index) = queue.pop()
            {
                now = self.poll(index, now);
            }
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

    /// Moves the futures to the stages that suit their recent work, and starts the threads that those need.
    #[cold]
    fn balance(self: &Arc<Self>, now: Instant) {
        let Ok(mut balancing) = self.balancing.try_lock() else { return };
        let elapsed = now.saturating_duration_since(balancing.measured_since);
        if elapsed < BALANCE_INTERVAL {
            return;
        }
        balancing.measured_since = now;
        self.next_balance.store((now - self.started + BALANCE_INTERVAL).as_nanos() as u64, Relaxed);

        let measure = |future: &ScheduledFuture| {
            let handovers = future.costly_segments.as_ref().map(|count| count.swap(0, Relaxed) as f64);
            Measured {
                stage: future.state.stage(),
                load: future.busy_nanos.swap(0, Relaxed) as f64 / elapsed.as_nanos() as f64,
                cut_load: handovers.map_or(f64::INFINITY, |count| count * HANDOVER_TIME.div_duration_f64(elapsed)),
            }
        };
        let measured: Vec<_> = self.futures.iter().map(measure).collect();
        let Some(stages) = choose_stages(&measured, self.queues.len() - 1) else { return };
        while stages.iter().any(|&stage| stage > balancing.threads_started) {
            let (scheduler, stage) = (self.clone(), balancing.threads_started + 1);
            let builder = thread::Builder::new().name(format!("workflow-{stage}"));
            // Without another thread, the run goes on where it is.
            if builder.spawn(move || scheduler.run_thread(stage)).is_err() {
                return;
            }
            balancing.threads_started = stage;
        }
        for (future, stage) in self.futures.iter().zip(stages) {
            future.state.move_to(stage);
        }
    }
}

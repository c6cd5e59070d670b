//! The queues of a run's woken futures, and the waker that puts a future on one.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::core::lock;
use crate::stream::operators::affinity::{RUNTIME, ThreadNumber, wished_thread};

/// A thread looks for more work for this long before it sleeps. A batch takes less time than waking a thread does, so
/// threads that slept between batches would take turns instead of overlapping.
const SPIN_TIME: Duration = Duration::from_micros(300);

/// The indexes of the futures that have to be polled.
pub struct RunQueues {
    state: Mutex<QueueState>,
    /// Counts the changes of `state`. A waiting thread reads this without the lock.
    changes: AtomicU64,
}

struct QueueState {
    /// The futures that any active thread can take, once it has none of its own.
    shared: VecDeque<usize>,
    threads: Vec<ThreadState>,
    /// How many of the run's own threads are active. With none, the runtime's task is.
    own_threads: usize,
    is_closed: bool,
}

#[derive(Default)]
struct ThreadState {
    /// The futures whose next batch is in this thread's cache.
    woken: VecDeque<usize>,
    /// Wakes the thread. It is `None` while the thread is awake.
    sleeper: Option<Waker>,
}

impl QueueState {
    fn is_active(&self, thread: ThreadNumber) -> bool {
        if self.own_threads == 0 { thread == RUNTIME } else { (1..=self.own_threads).contains(&thread) }
    }

    fn has_work_for(&self, thread: ThreadNumber) -> bool {
        !self.threads[thread].woken.is_empty() || self.is_active(thread) && !self.shared.is_empty()
    }
}

impl RunQueues {
    /// Makes the queues for the runtime's task and for so many threads of the run's own.
    pub fn new(threads: usize) -> Self {
        let threads = (0..=threads).map(|_| ThreadState::default()).collect();
        let state = QueueState { shared: VecDeque::new(), threads, own_threads: 0, is_closed: false };
        Self { state: Mutex::new(state), changes: AtomicU64::new(0) }
    }

    /// Queues a future for one thread if that is active, and otherwise for any.
    fn push(&self, future: usize, thread: Option<ThreadNumber>) {
        let mut state = lock(&self.state);
        let sleeper = if let Some(thread) = thread.filter(|&thread| state.is_active(thread)) {
            state.threads[thread].woken.push_back(future);
            state.threads[thread].sleeper.take()
        } else {
            state.shared.push_back(future);
            let active = state.own_threads.min(1)..=state.own_threads;
            state.threads[active].iter_mut().find_map(|thread| thread.sleeper.take())
        };
        self.changes.fetch_add(1, Relaxed);
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }

    /// Changes the state, and wakes all threads.
    fn announce(&self, change: impl FnOnce(&mut QueueState)) {
        let mut state = lock(&self.state);
        change(&mut state);
        self.changes.fetch_add(1, Relaxed);
        let sleepers: Vec<_> = state.threads.iter_mut().filter_map(|thread| thread.sleeper.take()).collect();
        drop(state);
        sleepers.into_iter().for_each(Waker::wake);
    }

    pub fn set_own_threads(&self, count: usize) {
        self.announce(|state| state.own_threads = count);
    }

    /// Makes [`Self::wait`] return `None`.
    pub fn close(&self) {
        self.announce(|state| state.is_closed = true);
    }

    /// Takes the next future for a thread, which is awake.
    pub fn pop(&self, thread: ThreadNumber) -> Option<usize> {
        let mut state = lock(&self.state);
        state.threads[thread].sleeper = None;
        let own = state.threads[thread].woken.pop_front();
        own.or_else(|| if state.is_active(thread) { state.shared.pop_front() } else { None })
    }

    /// Wakes the waker once there is a future for the thread or the queues are closed, which may be at once.
    pub fn wake_for_work(&self, thread: ThreadNumber, waker: &Waker) {
        let mut state = lock(&self.state);
        if state.has_work_for(thread) || state.is_closed {
            drop(state);
            waker.wake_by_ref();
        } else {
            state.threads[thread].sleeper = Some(waker.clone());
        }
    }

    /// Blocks the thread until it has a future. Returns `None` once the queues are closed.
    pub fn wait(&self, thread: ThreadNumber) -> Option<usize> {
        let mut idle_since = None;
        loop {
            let changes = self.changes.load(Relaxed);
            if lock(&self.state).is_closed {
                return None;
            }
            if let Some(future) = self.pop(thread) {
                return Some(future);
            }
            let idle_since = *idle_since.get_or_insert_with(Instant::now);
            while self.changes.load(Relaxed) == changes && idle_since.elapsed() < SPIN_TIME {
                // This leaves the core to any other thread that has work, such as one that reads a file.
                thread::yield_now();
            }
            if idle_since.elapsed() >= SPIN_TIME {
                self.wake_for_work(thread, &Arc::new(ThreadWaker(thread::current())).into());
                thread::park();
            }
        }
    }
}

/// Unparks a thread.
struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Queues one future, unless it is queued already.
pub struct FutureWaker {
    index: usize,
    is_queued: AtomicBool,
    queues: Arc<RunQueues>,
}

impl FutureWaker {
    pub fn new(index: usize, queues: Arc<RunQueues>) -> Self {
        Self { index, is_queued: AtomicBool::new(false), queues }
    }

    /// Notes that the future is about to be polled, so that a wake-up from now on queues it again.
    pub fn note_polled(&self) {
        self.is_queued.swap(false, SeqCst);
    }
}

impl Wake for FutureWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_queued.swap(true, SeqCst) {
            self.queues.push(self.index, wished_thread());
        }
    }
}

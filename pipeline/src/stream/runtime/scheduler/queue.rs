//! The queue of a stage's woken futures, and the waker that puts a future on it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::core::lock;

/// A thread looks for more work for this long before it sleeps. A batch takes less time than waking a thread does, so
/// stages that slept between batches would take turns instead of overlapping.
const SPIN_TIME: Duration = Duration::from_micros(200);

/// The indexes of the futures that one stage has to poll.
#[derive(Default)]
// Each queue has cache lines of its own, since its thread reads it in a loop.
#[repr(align(128))]
pub struct RunQueue {
    state: Mutex<QueueState>,
    /// Whether `state` has a future or is closed. A waiting thread reads this without the lock.
    needs_attention: AtomicBool,
}

#[derive(Default)]
struct QueueState {
    woken: VecDeque<usize>,
    /// The future that the stage took last.
    current: Option<usize>,
    /// Wakes the stage. It is `None` while the stage is awake.
    sleeper: Option<Waker>,
    is_closed: bool,
}

impl QueueState {
    /// Queues a future. One that comes later in the workflow than the current one goes first, so that a batch passes
    /// through all tasks while it is in the processor's cache. Such a chain only leads forward, so it starves no future.
    fn add(&mut self, index: usize) {
        if self.current.is_some_and(|current| current < index) {
            self.woken.push_front(index);
        } else {
            self.woken.push_back(index);
        }
    }
}

impl RunQueue {
    /// Changes the state, and wakes the stage if it sleeps.
    fn notify(&self, change: impl FnOnce(&mut QueueState)) {
        let mut state = lock(&self.state);
        change(&mut state);
        self.needs_attention.store(true, Relaxed);
        let sleeper = state.sleeper.take();
        drop(state);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
    }

    /// Makes [`Self::wait`] return false.
    pub fn close(&self) {
        self.notify(|state| state.is_closed = true);
    }

    pub fn pop(&self) -> Option<usize> {
        let mut state = lock(&self.state);
        state.current = state.woken.pop_front();
        self.needs_attention.store(!state.woken.is_empty() || state.is_closed, Relaxed);
        state.current
    }

    /// Notes that the stage is awake.
    pub fn forget_waker(&self) {
        lock(&self.state).sleeper = None;
    }

    /// Wakes the waker once the queue has a future or is closed, which may be at once.
    pub fn wake_when_filled(&self, waker: &Waker) {
        let mut state = lock(&self.state);
        if state.woken.is_empty() && !state.is_closed {
            state.sleeper = Some(waker.clone());
        } else {
            drop(state);
            waker.wake_by_ref();
        }
    }

    /// Blocks the thread until the queue may have a future. Returns false once the queue is closed.
    pub fn wait(&self) -> bool {
        let began = Instant::now();
        while !self.needs_attention.load(Relaxed) {
            if began.elapsed() > SPIN_TIME {
                self.wake_when_filled(&Arc::new(ThreadWaker(thread::current())).into());
                thread::park();
                break;
            }
            // This leaves the core to any other thread that has work, such as one that parses a file.
            thread::yield_now();
        }
        !lock(&self.state).is_closed
    }
}

/// Unparks a thread.
struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Puts one future on the queue of its present stage.
pub struct FutureWaker {
    index: usize,
    stage: AtomicUsize,
    is_queued: AtomicBool,
    queues: Arc<[RunQueue]>,
}

impl FutureWaker {
    pub fn new(index: usize, queues: Arc<[RunQueue]>) -> Self {
        Self { index, stage: AtomicUsize::new(0), is_queued: AtomicBool::new(false), queues }
    }

    pub fn stage(&self) -> usize {
        self.stage.load(Relaxed)
    }

    /// Sends the future's later wake-ups to another stage. If it is queued now, its old stage still polls it once.
    pub fn move_to(&self, stage: usize) {
        self.stage.store(stage, Relaxed);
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
            self.queues[self.stage()].notify(|state| state.add(self.index));
        }
    }
}

//! Lets an edge tell the run's scheduler on which thread a future should go on.
//!
//! A batch is scattered over the cache of the core that made it, and fetching it from there costs another core about as
//! much as parsing it did. So the tasks follow each batch to its thread, while the sender goes on with the next batch on
//! any thread that is free. Plain data moves cheaply, so a task that keeps state over such data has a [`HomeThread`]
//! instead. A waker takes no arguments, so the preferred thread is left in a thread-local while the waker is called.

use std::cell::Cell;
use std::future::poll_fn;
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

/// The number of one of the threads that poll a run's futures. The run's own threads are numbered from 1.
pub type ThreadNumber = usize;

/// The number of the tokio task that polls the futures while the run has no threads of its own.
pub const RUNTIME: ThreadNumber = 0;

/// The thread on which a task stays, if that is one of the run's own.
#[derive(Default)]
pub struct HomeThread(AtomicUsize);

impl HomeThread {
    pub fn get(&self) -> Option<ThreadNumber> {
        Some(self.0.load(Relaxed)).filter(|&thread| thread != RUNTIME)
    }

    /// Chooses the calling thread.
    pub fn settle(&self) {
        let thread = current_thread().unwrap_or(RUNTIME);
        // Without a store, the senders keep the value in their caches.
        if self.0.load(Relaxed) != thread {
            self.0.store(thread, Relaxed);
        }
    }
}

thread_local! {
    static CURRENT: Cell<Option<ThreadNumber>> = const { Cell::new(None) };
    static WISHED: Cell<Option<ThreadNumber>> = const { Cell::new(None) };
}

/// Returns this thread's number, while it polls a run's future.
pub fn current_thread() -> Option<ThreadNumber> {
    CURRENT.get()
}

/// Calls `poll` as the thread with this number.
pub fn as_thread<R>(thread: ThreadNumber, poll: impl FnOnce() -> R) -> R {
    let outer = CURRENT.replace(Some(thread));
    let result = poll();
    CURRENT.set(outer);
    result
}

/// Returns the thread on which the future that is being woken should be polled, or `None` if any will do.
pub fn wished_thread() -> Option<ThreadNumber> {
    WISHED.get()
}

/// Calls `wake`, and asks that the future which it wakes is polled next on this thread.
pub fn waking_on<R>(thread: Option<ThreadNumber>, wake: impl FnOnce() -> R) -> R {
    WISHED.set(thread);
    let result = wake();
    WISHED.set(None);
    result
}

/// Yields once, and then continues on the given thread, or on any if none is given. Unlike `tokio::task::yield_now`,
/// this wakes the future at once.
pub async fn continue_on(thread: Option<ThreadNumber>) {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        waking_on(thread, || context.waker().wake_by_ref());
        Poll::Pending
    })
    .await
}

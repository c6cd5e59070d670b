//! Bounds the memory that large bodies take while they wait for their clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use crate::admin::limits::{BUFFERED_BYTES, CLIENT_TIMEOUT, CONTENDED_TIMEOUT, SMALL_BODY_BYTES};

/// The bytes that bodies may take together. A small body needs none of them, so it never waits.
pub(in crate::admin) struct MemoryBudget {
    bytes: Arc<Semaphore>,
    waiters: AtomicUsize,
}

/// A part of a [`MemoryBudget`], which returns to the budget when it is dropped.
#[derive(Default)]
pub(in crate::admin) struct Reservation {
    _permit: Option<OwnedSemaphorePermit>,
}

impl Default for MemoryBudget {
    fn default() -> Self {
        Self { bytes: Arc::new(Semaphore::new(BUFFERED_BYTES)), waiters: AtomicUsize::new(0) }
    }
}

impl MemoryBudget {
    /// Reserves room for a body of that size, or returns `None` if that would mean waiting.
    fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        if bytes <= SMALL_BODY_BYTES {
            return Some(Reservation::default());
        }
        let permit = self.bytes.clone().try_acquire_many_owned(permits(bytes)).ok()?;
        Some(Reservation { _permit: Some(permit) })
    }

    /// Waits until the budget has room for a body of that size.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        if let Some(reservation) = self.try_reserve(bytes) {
            return reservation;
        }
        let _waiter = WaiterGuard::new(&self.waiters);
        Reservation { _permit: self.bytes.clone().acquire_many_owned(permits(bytes)).await.ok() }
    }

    /// Reserves room for a value whose size was unknown until it was made.
    ///
    /// To keep the value while waiting would take the very memory that the budget bounds. So if there is no room, the
    /// value is dropped, and `recreate` makes it again once there is.
    pub async fn admit<T, F: Future<Output = T>>(
        &self,
        mut value: T,
        size_of: impl Fn(&T) -> usize,
        recreate: impl Fn() -> F,
    ) -> (T, Reservation) {
        loop {
            let bytes = size_of(&value);
            if let Some(reservation) = self.try_reserve(bytes) {
                return (value, reservation);
            }
            drop(value);
            // The value may have grown a little by the time it is made again.
            let bytes = bytes + SMALL_BODY_BYTES;
            let reservation = self.reserve(bytes).await;
            value = recreate().await;
            if size_of(&value) <= bytes {
                return (value, reservation);
            }
        }
    }

    /// Ends when a client that makes no progress has had enough time, which is sooner while others wait for room.
    pub async fn stall_timeout(&self) {
        let start = Instant::now();
        loop {
            sleep(CONTENDED_TIMEOUT).await;
            if self.waiters.load(Ordering::Relaxed) > 0 || start.elapsed() >= CLIENT_TIMEOUT {
                return;
            }
        }
    }
}

/// Returns the semaphore's permits for a body, one for each byte. A body larger than the whole budget takes all of it.
fn permits(bytes: usize) -> u32 {
    bytes.min(BUFFERED_BYTES) as u32
}

/// Counts a task as waiting until the task gets its room or is cancelled.
struct WaiterGuard<'a>(&'a AtomicUsize);

impl<'a> WaiterGuard<'a> {
    fn new(waiters: &'a AtomicUsize) -> Self {
        waiters.fetch_add(1, Ordering::Relaxed);
        Self(waiters)
    }
}

impl Drop for WaiterGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

//! The clock of a query that runs live.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::records::Time;

/// A clock that starts at the system's time and then runs steadily, so that it never goes back or jumps.
#[derive(Clone, Copy)]
pub struct WallClock {
    start_time: Time,
    start_instant: Instant,
}

impl WallClock {
    pub fn start() -> Self {
        Self { start_time: Time::now(), start_instant: Instant::now() }
    }

    pub fn now(&self) -> Time {
        Time::from_millis(self.start_time.millis() + self.start_instant.elapsed().as_millis() as i64)
    }

    /// Returns the instant at which the clock shows this time, or one a day ahead if that comes first.
    pub fn instant(&self, time: Time) -> Instant {
        self.start_instant + (time.min(self.now() + Duration::from_secs(86_400)) - self.start_time)
    }

    /// Awaits the future, but returns `None` if the clock reaches `due` first.
    pub(super) async fn until<T>(&self, due: Option<Time>, future: impl Future<Output = T>) -> Option<T> {
        match due {
            Some(due) => timeout_at(self.instant(due), future).await.ok(),
            None => Some(future.await),
        }
    }
}

//! What the leases of jobs, of job types and of partitions have in common.
//!
//! Each lease runs by the store's clock, and comes with a random token without which nothing is written. Its holder
//! implements [`Renewable`], and a [`LeaseRenewer`] calls that in time.

use std::thread;
use std::time::Duration;

use tokio::sync::mpsc;

use crate::core::report;

/// The length of a lease unless the user sets another.
pub(crate) const DEFAULT: Duration = Duration::from_secs(30);
/// The shortest lease that a user may set.
pub(crate) const SHORTEST: Duration = Duration::from_millis(100);

/// A renewal that failed is tried again after at most this long, so that a short outage does not cost the lease.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Whether the store answered a renewal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Renewal {
    Answered,
    Failed,
}

/// One or more leases that have to be renewed regularly.
pub(crate) trait Renewable: Sized + Send + 'static {
    /// Returns the time between two renewals.
    fn interval(&self) -> Duration;

    /// Waits between two renewals. A holder with a clock of its own may end the wait early.
    async fn sleep(&mut self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }

    /// Renews the leases, and tells their holder about any that are lost.
    async fn renew(&mut self) -> Renewal;

    /// Runs after the last renewal.
    async fn finish(self) {}
}

/// Renews leases from a thread of its own, which the user's code cannot hold up. Dropping it ends the renewals.
pub(crate) struct LeaseRenewer {
    requests: mpsc::Sender<()>,
}

impl LeaseRenewer {
    /// Starts the thread, with a small runtime of its own.
    pub fn start(leases: impl Renewable) -> Self {
        let (requests, requested) = mpsc::channel(1);
        thread::spawn(move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(renew_until_dropped(leases, requested)),
            Err(error) => report(format_args!("leases cannot be renewed: {error}")),
        });
        Self { requests }
    }

    /// Asks for a renewal now, to find out at once whether a lease has been lost.
    pub fn renew_now(&self) {
        // If the channel is full, a renewal has been asked for already.
        let _ = self.requests.try_send(());
    }
}

/// Renews at each interval and on each request, until the [`LeaseRenewer`] is dropped.
async fn renew_until_dropped(mut leases: impl Renewable, mut requested: mpsc::Receiver<()>) {
    let mut wait = leases.interval();
    loop {
        tokio::select! {
            _ = requested.recv() => {}
            () = leases.sleep(wait) => {}
        }
        // The holder may have gone just as the sleep ended, and its leases must not be renewed once more.
        if requested.is_closed() {
            break;
        }
        wait = match leases.renew().await {
            Renewal::Answered => leases.interval(),
            Renewal::Failed => leases.interval().min(RETRY_INTERVAL),
        };
    }
    leases.finish().await;
}

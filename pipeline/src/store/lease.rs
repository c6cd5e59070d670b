//! What the leases of jobs and of partitions have in common. Each runs by the store's clock, and comes with a random
//! token without which nothing is written.

use std::thread;
use std::time::Duration;

use crate::core::report;

pub(crate) const DEFAULT: Duration = Duration::from_secs(30);
pub(crate) const SHORTEST: Duration = Duration::from_millis(100);

/// Renews leases from a thread of its own, through nothing that the user's code could hold up.
pub(crate) fn renew_apart(renewing: impl Future<Output = ()> + Send + 'static) {
    thread::spawn(move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(renewing),
        Err(error) => report(format_args!("leases cannot be renewed: {error}")),
    });
}

//! Renews a worker's leases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::mpsc;

use crate::core::lock;
use crate::jobs::storage::{Change, Lease, Reply, Request, Store};
use crate::jobs::{Job, limits};
use crate::store::lease;

/// The jobs that a worker holds, by id and token.
pub(super) type Held = Mutex<HashMap<(u64, u64), Job>>;

/// Its thread ends when it is dropped.
pub(super) struct Keeper {
    pub held: Arc<Held>,
    nudges: mpsc::Sender<()>,
}

impl Keeper {
    pub fn start(store: Arc<dyn Store>, lease: Lease) -> Self {
        let (held, (nudges, nudged)) = (Arc::default(), mpsc::channel(1));
        lease::renew_apart(keep(store, Arc::downgrade(&held), lease, nudged));
        Self { held, nudges }
    }

    /// Has it look at once whether any job was taken away.
    pub fn nudge(&self) {
        let _ = self.nudges.try_send(());
    }
}

async fn keep(store: Arc<dyn Store>, held: Weak<Held>, lease: Lease, mut nudged: mpsc::Receiver<()>) {
    let mut request = Request::first();
    let mut wait = lease.renewal_interval();
    while tokio::time::timeout(wait, nudged.recv()).await != Ok(None)
        && let Some(held) = held.upgrade()
    {
        wait = lease.renewal_interval();
        let claims = Vec::from_iter(lock(&held).keys().copied());
        for claims in claims.chunks(limits::BATCH) {
            request = request.next();
            let renew = Change::Renew { claims: claims.to_vec(), lease };
            match store.write(request, Arc::new([renew])).await.as_deref() {
                Ok([Reply::Renewed { lost }]) => {
                    let held = lock(&held);
                    lost.iter().filter_map(|&index| held.get(&claims[index])).for_each(Job::cancel_attempt);
                }
                // The queue's upkeep reports the outage.
                _ => wait = wait.min(Duration::from_millis(100)),
            }
        }
    }
}

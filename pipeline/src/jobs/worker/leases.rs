//! The leases of the jobs that a worker is running.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use super::registration::Registration;
use crate::core::lock;
use crate::jobs::client::Job;
use crate::jobs::model::{LoopTimer, limits};
use crate::jobs::store::{Change, ChangeReply, JobStore, LeaseTerms, RequestId};
use crate::store::StoreError;
use crate::store::lease::{Renewable, Renewal};

/// How long a worker that has stopped tries to leave the registry. If it cannot, its registration runs out by itself.
pub(super) const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(1);

/// The jobs that a worker holds, by id and token.
pub(super) type HeldJobs = Mutex<HashMap<(u64, u64), Job>>;

/// Renews the leases of a worker's jobs, and cancels the attempts whose leases are lost. It also keeps the worker
/// registered, since its thread goes on while handlers block.
pub(super) struct JobLeases {
    store: Arc<dyn JobStore>,
    held: Arc<HeldJobs>,
    lease: LeaseTerms,
    request: RequestId,
    timer: LoopTimer,
    registration: Registration,
    /// Is dropped once the worker has left the registry.
    _finished: oneshot::Sender<()>,
}

impl JobLeases {
    pub fn new(
        store: Arc<dyn JobStore>,
        held: Arc<HeldJobs>,
        lease: LeaseTerms,
        timer: LoopTimer,
        registration: Registration,
        finished: oneshot::Sender<()>,
    ) -> Self {
        Self { store, held, lease, request: RequestId::first(), timer, registration, _finished: finished }
    }

    async fn write(&mut self, change: Change) -> Result<Vec<ChangeReply>, StoreError> {
        self.request = self.request.next();
        self.store.write(self.request, Arc::new([change])).await
    }
}

impl Renewable for JobLeases {
    fn interval(&self) -> Duration {
        self.lease.renewal_interval()
    }

    async fn sleep(&mut self, duration: Duration) {
        self.timer.sleep(duration).await;
    }

    async fn renew(&mut self) -> Renewal {
        let mut renewal = Renewal::Answered;
        let claims: Vec<_> = lock(&self.held).keys().copied().collect();
        for claims in claims.chunks(limits::BATCH) {
            match self.write(Change::Renew { claims: claims.to_vec(), lease: self.lease }).await.as_deref() {
                Ok([ChangeReply::Renewed { lost }]) => {
                    let held = lock(&self.held);
                    for job in lost.iter().filter_map(|&index| held.get(&claims[index])) {
                        job.cancel_attempt();
                    }
                }
                // The queue's maintenance task reports the outage.
                _ => renewal = Renewal::Failed,
            }
        }
        // The registration is a write of its own, so that its failure cannot cost a lease.
        if renewal == Renewal::Answered && self.registration.is_due(self.interval()) {
            let register = self.registration.register(claims.len());
            if self.write(register).await.is_ok() {
                self.registration.note_written();
            }
        }
        renewal
    }

    async fn finish(mut self) {
        let unregister = self.registration.unregister();
        let _ = timeout(UNREGISTER_TIMEOUT, self.write(unregister)).await;
    }
}

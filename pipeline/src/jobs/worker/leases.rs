//! The leases of the jobs that a worker is running.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::core::lock;
use crate::jobs::client::Job;
use crate::jobs::model::{LoopTimer, limits};
use crate::jobs::store::{Change, ChangeReply, JobStore, LeaseTerms, RequestId};
use crate::store::lease::{Renewable, Renewal};

/// The jobs that a worker holds, by id and token.
pub(super) type HeldJobs = Mutex<HashMap<(u64, u64), Job>>;

/// Renews the leases of a worker's jobs, and cancels the attempts whose leases are lost.
pub(super) struct JobLeases {
    store: Arc<dyn JobStore>,
    held: Arc<HeldJobs>,
    lease: LeaseTerms,
    request: RequestId,
    timer: LoopTimer,
}

impl JobLeases {
    pub fn new(store: Arc<dyn JobStore>, held: Arc<HeldJobs>, lease: LeaseTerms, timer: LoopTimer) -> Self {
        Self { store, held, lease, request: RequestId::first(), timer }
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
            self.request = self.request.next();
            let renew = Change::Renew { claims: claims.to_vec(), lease: self.lease };
            match self.store.write(self.request, Arc::new([renew])).await.as_deref() {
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
        renewal
    }
}

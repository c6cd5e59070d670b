//! What a workflow needs in order to read a job type: a lease on the type, and word of new jobs.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::{sleep, timeout};

use super::hints::{Hint, POLL_INTERVAL, wait_for_hint};
use super::queue::Queue;
use crate::jobs::model::{JobError, LoopTimer};
use crate::jobs::store::{
    Change, ChangeReply, JobStore, LeaseTerms, ReaderRequest, RequestId, StoredEvent, StoredEventKind, TypeHolder,
    new_token,
};
use crate::store::lease::{LeaseRenewer, Renewable, Renewal};

/// The length of a reader's lease. It is short, since a run that was killed and has no state holds its successor up for
/// this long.
const LEASE_LENGTH: Duration = Duration::from_secs(3);

/// A workflow's hold on a job type. No other workflow reads the type and no worker claims it, until this is dropped.
pub(crate) struct ReaderLease {
    queue: Queue,
    renewal: ReaderRequest,
    _renewer: LeaseRenewer,
}

impl ReaderLease {
    /// Takes the type for a run of `workflow`. A run that resumes passes the [`state_id`](Self::state_id) that it
    /// saved, and replaces its earlier run at once.
    ///
    /// Any other holder may have died, so this waits for the holder's lease to end. It fails with [`JobError::Taken`]
    /// as soon as the holder shows that it is alive.
    pub async fn acquire(
        queue: &Queue,
        job_type: &str,
        workflow: &str,
        state_id: Option<u64>,
    ) -> Result<Self, JobError> {
        let start = ReaderRequest {
            job_type: job_type.to_owned(),
            workflow: workflow.to_owned(),
            token: new_token(),
            state_id: state_id.unwrap_or_else(new_token),
            is_starting: true,
            lease: LeaseTerms::new(LEASE_LENGTH),
        };
        let mut first_renewal_seen = None;
        while let ChangeReply::Held(holder) = queue.write_one(Change::AcquireReader(start.clone())).await? {
            // A holder that has renewed its lease since the first refusal is alive.
            if *first_renewal_seen.get_or_insert(holder.renewed_at) != holder.renewed_at {
                return Err(taken_error(job_type, holder));
            }
            sleep(POLL_INTERVAL / 5).await;
        }

        let renewal = ReaderRequest { is_starting: false, ..start };
        let store = queue.0.store.independent_handle().await;
        let timer = queue.clock().timer();
        let renewer =
            LeaseRenewer::start(ReaderRenewal { store, reader: renewal.clone(), request: RequestId::first(), timer });
        Ok(Self { queue: queue.clone(), renewal, _renewer: renewer })
    }

    /// Returns the number that the run saves with its state, in order to be recognized when it resumes.
    pub fn state_id(&self) -> u64 {
        self.renewal.state_id
    }

    /// Checks that the type is still this run's, and so that jobs read before now went to nobody else.
    pub async fn confirm(&self) -> Result<(), JobError> {
        match self.queue.write_one(Change::AcquireReader(self.renewal.clone())).await? {
            ChangeReply::Held(holder) => Err(taken_error(&self.renewal.job_type, holder)),
            _ => Ok(()),
        }
    }

    /// Gives the type up, and waits briefly for the store to know.
    pub async fn release(self) {
        let released = self.send_release();
        drop(self);
        let _ = timeout(LEASE_LENGTH, released).await;
    }

    /// Queues the write that gives the type up. It is written even if the future is dropped.
    fn send_release(&self) -> impl Future<Output = Result<ChangeReply, JobError>> + use<> {
        self.queue.write_one(Change::ReleaseType { job_type: self.renewal.job_type.clone(), token: self.renewal.token })
    }
}

impl Drop for ReaderLease {
    fn drop(&mut self) {
        drop(self.send_release());
    }
}

fn taken_error(job_type: &str, holder: TypeHolder) -> JobError {
    JobError::Taken { job_type: job_type.to_owned(), workflow: holder.workflow }
}

/// Renews a reader's lease. The run finds out through [`ReaderLease::confirm`] if it has lost the lease.
struct ReaderRenewal {
    store: Arc<dyn JobStore>,
    reader: ReaderRequest,
    request: RequestId,
    timer: LoopTimer,
}

impl Renewable for ReaderRenewal {
    fn interval(&self) -> Duration {
        self.reader.lease.renewal_interval()
    }

    async fn sleep(&mut self, duration: Duration) {
        self.timer.sleep(duration).await;
    }

    async fn renew(&mut self) -> Renewal {
        self.request = self.request.next();
        match self.store.write(self.request, Arc::new([Change::AcquireReader(self.reader.clone())])).await {
            Ok(_) => Renewal::Answered,
            Err(_) => Renewal::Failed,
        }
    }
}

/// Wakes a reader when there may be new jobs for it.
pub(crate) struct Arrivals(broadcast::Receiver<Hint>);

impl Arrivals {
    pub fn new(queue: &Queue) -> Self {
        Self(queue.hints())
    }

    /// Waits until there may be new jobs of that type.
    pub async fn wait(&mut self, job_type: &str) {
        let is_arrival = |event: &StoredEvent| event.kind == StoredEventKind::Ready && event.job_type == job_type;
        wait_for_hint(&mut self.0, sleep(POLL_INTERVAL), is_arrival).await;
    }
}

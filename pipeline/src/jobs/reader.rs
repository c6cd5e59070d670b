//! A workflow's lease on the job type that it reads.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::queue::POLL;
use super::storage::{Change, Holder, Lease, Read, Reply, Request, Store, new_token};
use super::{JobError, Queue};
use crate::store::lease::{LeaseRenewer, Renewable, Renewal};

/// The lease is short, since a run that was killed and has no state holds its successor up for this long.
const LENGTH: Duration = Duration::from_secs(3);

/// While it is held, no other workflow reads the type and no worker claims it. Dropping it gives the type up.
pub(crate) struct ReaderLease {
    queue: Queue,
    renewal: Read,
    _renewer: LeaseRenewer,
}

impl ReaderLease {
    /// Takes the type for a run of `workflow`. A run that resumes passes the [`state_id`](Self::state_id) that it saved,
    /// and replaces its earlier run at once.
    ///
    /// Any other holder may have died, so this waits for the holder's lease to end. It fails with [`JobError::Taken`] as
    /// soon as the holder shows that it is alive.
    pub async fn acquire(
        queue: &Queue,
        job_type: &str,
        workflow: &str,
        state_id: Option<u64>,
    ) -> Result<Self, JobError> {
        let start = Read {
            job_type: job_type.to_owned(),
            workflow: workflow.to_owned(),
            token: new_token(),
            state_id: state_id.unwrap_or_else(new_token),
            is_starting: true,
            lease: Lease::new(LENGTH),
        };
        let mut first_seen = None;
        while let Reply::Held(holder) = queue.write_one(Change::Read(start.clone())).await? {
            if *first_seen.get_or_insert(holder.renewed_at) != holder.renewed_at {
                return Err(taken(job_type, holder));
            }
            sleep(POLL / 5).await;
        }

        let renewal = Read { is_starting: false, ..start };
        let store = queue.0.store.sibling().await;
        let renewer = LeaseRenewer::start(ReaderRenewal { store, read: renewal.clone(), request: Request::first() });
        Ok(Self { queue: queue.clone(), renewal, _renewer: renewer })
    }

    /// What the run saves with its state, to be recognized when it resumes.
    pub fn state_id(&self) -> u64 {
        self.renewal.state_id
    }

    /// Checks that the type is still this run's, and so that jobs read before now went to nobody else.
    pub async fn confirm(&self) -> Result<(), JobError> {
        match self.queue.write_one(Change::Read(self.renewal.clone())).await? {
            Reply::Held(holder) => Err(taken(&self.renewal.job_type, holder)),
            _ => Ok(()),
        }
    }

    /// Gives the type up, and waits briefly for the store to know.
    pub async fn release(self) {
        let leaving = self.leave();
        drop(self);
        let _ = timeout(LENGTH, leaving).await;
    }

    fn leave(&self) -> impl Future<Output = Result<Reply, JobError>> + use<> {
        self.queue.write_one(Change::Leave { job_type: self.renewal.job_type.clone(), token: self.renewal.token })
    }
}

impl Drop for ReaderLease {
    fn drop(&mut self) {
        drop(self.leave());
    }
}

fn taken(job_type: &str, holder: Holder) -> JobError {
    JobError::Taken { job_type: job_type.to_owned(), workflow: holder.workflow }
}

/// Renews a reader's lease. The run finds out through [`ReaderLease::confirm`] if it has lost the lease.
struct ReaderRenewal {
    store: Arc<dyn Store>,
    read: Read,
    request: Request,
}

impl Renewable for ReaderRenewal {
    fn interval(&self) -> Duration {
        self.read.lease.renewal_interval()
    }

    async fn renew(&mut self) -> Renewal {
        self.request = self.request.next();
        match self.store.write(self.request, Arc::new([Change::Read(self.read.clone())])).await {
            Ok(_) => Renewal::Answered,
            Err(_) => Renewal::Failed,
        }
    }
}

//! Gets and keeps a member's lease, and tells the member what each renewal has found.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::membership::{Admission, ClusterView, Membership};
use crate::store::StoreError;
use crate::store::lease::{LeaseRenewer, Renewable, Renewal};
use crate::stream::observe::Monitor;

/// What the renewals have found.
#[derive(Clone, Default)]
pub(super) struct LeaseStatus {
    /// The latest view. It is `None` while Redis does not answer, or the process is no member.
    pub view: Option<ClusterView>,
    /// How often Redis has ended the lease.
    pub expirations: u64,
    /// Whether Redis has not answered for a whole lease. Only Redis knows whether the lease has ended.
    pub is_in_doubt: bool,
    /// Whether the process may not join again, because the members now run a workflow of another shape.
    pub is_refused: bool,
}

/// A process's lease on its membership of a workflow.
pub(super) struct MemberLease {
    pub membership: Membership,
    /// The description of the workflow that all members must share.
    pub shape: String,
    pub monitor: Monitor,
}

impl MemberLease {
    /// Joins for the first time, through a connection of the caller's runtime. Returns `None` if the members run a workflow
    /// of another shape. A Redis that cannot be reached at the first try is an error, since its address may be wrong.
    pub async fn join(&self, caller_connection: &Membership) -> Result<Option<ClusterView>, StoreError> {
        // A short wait is normal, so the user is warned only after five intervals between renewals.
        let warn_at = Instant::now() + 5 * caller_connection.interval();
        let mut has_warned = false;
        let mut is_down = false;
        let mut admission = match caller_connection.join(&self.shape).await {
            Err(error @ StoreError::Full { .. }) => {
                self.note_outage(&mut is_down, Some(&error));
                Admission::Waiting
            }
            answer => answer?,
        };
        loop {
            match admission {
                Admission::Joined(view) => return Ok(Some(view)),
                Admission::Refused => return Ok(None),
                Admission::Waiting => sleep(caller_connection.interval()).await,
            }
            if !is_down && !has_warned && Instant::now() >= warn_at {
                has_warned = true;
                self.monitor
                    .warn("this process waits until the earlier processes renew their leases, or those end".into());
            }
            let answer = caller_connection.join(&self.shape).await;
            self.note_outage(&mut is_down, answer.as_ref().err());
            admission = match answer {
                Err(error) if error.is_transient() => Admission::Waiting,
                answer => answer?,
            };
        }
    }

    /// Starts to renew the lease, which Redis has granted with the view `first`. Dropping the renewer makes the process
    /// leave, after which the receiver is closed.
    pub fn start_renewing(self, first: ClusterView) -> (LeaseRenewer, watch::Receiver<LeaseStatus>) {
        let (sender, receiver) = watch::channel(LeaseStatus { view: Some(first), ..LeaseStatus::default() });
        let renewal =
            MemberRenewal { lease: self, sender, is_member: true, is_down: false, answered_at: Instant::now() };
        (LeaseRenewer::start(renewal), receiver)
    }

    /// Renews the lease, or joins again if it has ended. Returns the view, if the process is a member afterwards.
    async fn renew_or_join(
        &self,
        status: &mut LeaseStatus,
        is_member: &mut bool,
    ) -> Result<Option<ClusterView>, StoreError> {
        if *is_member {
            if let Some(view) = self.membership.renew(&self.monitor.lags()).await? {
                return Ok(Some(view));
            }
            *is_member = false;
            status.expirations += 1;
        }
        match self.membership.join(&self.shape).await? {
            Admission::Joined(view) => {
                *is_member = true;
                return Ok(Some(view));
            }
            Admission::Waiting => {}
            Admission::Refused => status.is_refused = true,
        }
        Ok(None)
    }

    /// Logs the start and the end of an outage.
    fn note_outage(&self, is_down: &mut bool, error: Option<&StoreError>) {
        match error {
            Some(error) if !*is_down => self.monitor.alert(format!("{error}; it is tried again")),
            None if *is_down => {
                self.monitor.alert(format!("the store {} answers again", self.membership.client.link.name()))
            }
            _ => {}
        }
        *is_down = error.is_some();
    }
}

/// Renews a member's lease, and publishes what each renewal has found.
struct MemberRenewal {
    lease: MemberLease,
    sender: watch::Sender<LeaseStatus>,
    is_member: bool,
    /// Whether the last request failed.
    is_down: bool,
    answered_at: Instant,
}

impl Renewable for MemberRenewal {
    fn interval(&self) -> Duration {
        self.lease.membership.interval()
    }

    async fn renew(&mut self) -> Renewal {
        let mut status = self.sender.borrow().clone();
        let result = self.lease.renew_or_join(&mut status, &mut self.is_member).await;
        self.lease.note_outage(&mut self.is_down, result.as_ref().err());
        if let Some(refusal) = self.lease.membership.client.take_out_of_memory_error()
            && !self.is_down
        {
            self.lease.monitor.alert(format!("{refusal}; checkpoints wait until it has room"));
        }
        let renewal = match result {
            Ok(view) => {
                self.answered_at = Instant::now();
                status.view = view;
                Renewal::Answered
            }
            Err(_) => {
                status.view = None;
                Renewal::Failed
            }
        };
        status.is_in_doubt = self.answered_at.elapsed() > self.lease.membership.lease;
        self.sender.send_replace(status);
        renewal
    }

    /// Leaves the workflow from the renewing thread, so that no renewal can come afterwards.
    async fn finish(self) {
        // If this fails, the other members wait for the lease to end.
        let _ = self.lease.membership.leave().await;
    }
}

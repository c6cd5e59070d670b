//! Gets and keeps a member's lease, and tells the member what each renewal has found.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::membership::{Admission, Membership, View};
use crate::store::StoreError;
use crate::store::lease::{LeaseRenewer, Renewable, Renewal};
use crate::stream::observe::Monitor;

/// What the renewals have found.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    /// `None` while Redis does not answer, or the process is no member.
    pub view: Option<View>,
    /// How often Redis has ended the lease.
    pub lapses: u64,
    /// Whether Redis has not answered for a whole lease. Only Redis knows whether the lease has ended.
    pub is_in_doubt: bool,
    pub is_refused: bool,
}

/// A process's lease on its membership of a workflow.
pub(crate) struct MemberLease {
    pub roster: Membership,
    pub shape: String,
    pub monitor: Monitor,
}

impl MemberLease {
    /// Joins for the first time, through a connection of the caller's runtime. Returns `None` if the members run a workflow
    /// of another shape. A Redis that cannot be reached at the first try is an error, since its address may be wrong.
    pub async fn join(&self, roster: &Membership) -> Result<Option<View>, StoreError> {
        let (mut warn_at, mut is_down) = (Some(Instant::now() + 5 * roster.interval()), false);
        let mut admission = match roster.join(&self.shape).await {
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
                Admission::Waiting => sleep(roster.interval()).await,
            }
            if !is_down && warn_at.take_if(|at| *at <= Instant::now()).is_some() {
                self.monitor.warn("it waits until the earlier processes renew their leases, or those end".into());
            }
            let answer = roster.join(&self.shape).await;
            self.note_outage(&mut is_down, answer.as_ref().err());
            admission = match answer {
                Err(error) if error.may_pass() => Admission::Waiting,
                answer => answer?,
            };
        }
    }

    /// Starts to renew the lease, which Redis has granted with the view `first`. Dropping the renewer makes the process
    /// leave, after which the receiver is closed.
    pub fn start_renewing(self, first: View) -> (LeaseRenewer, watch::Receiver<Standing>) {
        let (sender, receiver) = watch::channel(Standing { view: Some(first), ..Standing::default() });
        let renewal =
            MemberRenewal { lease: self, sender, is_member: true, is_down: false, answered_at: Instant::now() };
        (LeaseRenewer::start(renewal), receiver)
    }

    async fn renew_or_join(&self, standing: &mut Standing, is_member: &mut bool) -> Result<Option<View>, StoreError> {
        if *is_member {
            if let Some(view) = self.roster.renew(&self.monitor.lags()).await? {
                return Ok(Some(view));
            }
            *is_member = false;
            standing.lapses += 1;
        }
        match self.roster.join(&self.shape).await? {
            Admission::Joined(view) => {
                *is_member = true;
                return Ok(Some(view));
            }
            Admission::Waiting => {}
            Admission::Refused => standing.is_refused = true,
        }
        Ok(None)
    }

    /// Logs the start and the end of an outage.
    fn note_outage(&self, is_down: &mut bool, error: Option<&StoreError>) {
        match error {
            Some(error) if !*is_down => self.monitor.alert(format!("{error}; it is tried again")),
            None if *is_down => self.monitor.alert(format!("the store {} answers again", self.roster.link.name())),
            _ => {}
        }
        *is_down = error.is_some();
    }
}

/// Renews a member's lease, and publishes what each renewal has found.
struct MemberRenewal {
    lease: MemberLease,
    sender: watch::Sender<Standing>,
    is_member: bool,
    is_down: bool,
    answered_at: Instant,
}

impl Renewable for MemberRenewal {
    fn interval(&self) -> Duration {
        self.lease.roster.interval()
    }

    async fn renew(&mut self) -> Renewal {
        let mut standing = self.sender.borrow().clone();
        let result = self.lease.renew_or_join(&mut standing, &mut self.is_member).await;
        self.lease.note_outage(&mut self.is_down, result.as_ref().err());
        if let Some(refusal) = self.lease.roster.take_refusal()
            && !self.is_down
        {
            self.lease.monitor.alert(format!("{refusal}; checkpoints wait until it has room"));
        }
        let renewal = match result {
            Ok(view) => {
                self.answered_at = Instant::now();
                standing.view = view;
                Renewal::Answered
            }
            Err(_) => {
                standing.view = None;
                Renewal::Failed
            }
        };
        standing.is_in_doubt = self.answered_at.elapsed() > self.lease.roster.lease;
        self.sender.send_replace(standing);
        renewal
    }

    /// Leaves the workflow from the renewing thread, so that no renewal can come afterwards.
    async fn finish(self) {
        // If this fails, the other members wait for the lease to end.
        let _ = self.lease.roster.leave().await;
    }
}

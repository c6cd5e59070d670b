//! Gets and keeps a member's lease, and tells the member what each renewal has found.

use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};

use super::roster::{Admission, Roster, View};
use crate::store::StoreError;
use crate::stream::Monitor;

/// What the renewals have found.
#[derive(Clone, Default)]
pub(super) struct Standing {
    /// `None` while Redis does not answer, or the process is no member.
    pub view: Option<View>,
    /// How often Redis has ended the lease.
    pub lapses: u64,
    /// Whether Redis has not answered for a whole lease. Only Redis knows whether the lease has ended.
    pub is_in_doubt: bool,
    pub is_refused: bool,
}

pub(super) struct LeaseRenewer {
    pub roster: Roster,
    pub shape: String,
    pub monitor: Monitor,
}

impl LeaseRenewer {
    /// Joins for the first time, through a connection of the caller's runtime. Returns `None` if the members run a workflow
    /// of another shape. A Redis that cannot be reached at the first try is an error, since its address may be wrong.
    pub async fn join(&self, roster: &Roster) -> Result<Option<View>, StoreError> {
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

    /// Renews the lease until `leaving` ends. It then leaves too, so that no renewal can come after that.
    pub async fn run(self, told: watch::Sender<Standing>, mut leaving: oneshot::Receiver<()>) {
        let mut standing = told.borrow().clone();
        let (mut is_member, mut is_down, mut answered_at) = (true, false, Instant::now());
        while timeout(self.roster.interval(), &mut leaving).await.is_err() {
            let result = self.renew_or_join(&mut standing, &mut is_member).await;
            self.note_outage(&mut is_down, result.as_ref().err());
            if let Some(refusal) = self.roster.take_refusal().filter(|_| !is_down) {
                self.monitor.alert(format!("{refusal}; checkpoints wait until it has room"));
            }
            if result.is_ok() {
                answered_at = Instant::now();
            }
            standing.view = result.ok().flatten();
            standing.is_in_doubt = answered_at.elapsed() > self.roster.lease;
            told.send_replace(standing.clone());
        }
        // If this fails, the others wait for the lease.
        drop(self.roster.leave().await);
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

//! One process's requests about a workflow's members and partitions. `membership.lua` carries them out.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use redis::{Script, ScriptInvocation};

use super::redis_state::{StateClient, state_script};
use crate::core::{millis, random};
use crate::store::StoreError;

/// How often a member looks for partitions that are free, however long its lease is.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| state_script(include_str!("membership.lua")));

/// Sends one process's requests to join and leave a workflow, and to take and give up partitions.
pub(super) struct Membership {
    pub client: StateClient,
    /// How long the process stays a member after each renewal.
    pub lease: Duration,
}

/// The workflow's members and partitions, as one renewal found them.
#[derive(Clone, Default)]
pub(super) struct ClusterView {
    /// How many members have vanished with partitions.
    pub lost_members: u64,
    /// The id of the state, which is the name of the first member that it ever had.
    pub state_id: String,
    pub members: Vec<String>,
    /// The owner of each partition that has one.
    pub owners: BTreeMap<u32, String>,
    /// The last lag that was published for each partition, as a number or an empty string.
    pub lags: BTreeMap<u32, String>,
}

/// The fields of a [`ClusterView`], in the order in which the script returns them.
type ClusterViewReply = (u64, String, Vec<String>, BTreeMap<u32, String>, BTreeMap<u32, String>);

impl From<ClusterViewReply> for ClusterView {
    fn from((lost_members, state_id, members, owners, lags): ClusterViewReply) -> Self {
        Self { lost_members, state_id, members, owners, lags }
    }
}

/// The answer to a process that asks to join.
pub(super) enum Admission {
    Joined(ClusterView),
    /// No member has renewed its lease since a gap, so it is not known yet whether any lives.
    Waiting,
    /// The members run a workflow of another shape.
    Refused,
}

impl Membership {
    /// Returns a copy with a connection of its own, which no large checkpoint holds up.
    pub async fn with_own_connection(&self) -> Self {
        Self { client: self.client.with_own_connection().await, lease: self.lease }
    }

    /// Returns the pause between two renewals.
    pub fn interval(&self) -> Duration {
        POLL_INTERVAL.min(self.lease / 3)
    }

    /// Starts a request. A command that concerns no partition passes 0, which only selects a key that it does not use.
    fn request(&self, command: &str, partition: u32) -> ScriptInvocation<'static> {
        self.client.request(&SCRIPT, command, partition)
    }

    /// Starts a request for a lease. It tells Redis that a pause of over one and a half intervals between such requests
    /// is a gap.
    fn lease_request(&self, command: &str) -> ScriptInvocation<'static> {
        let mut request = self.request(command, 0);
        request.arg(millis(self.lease)).arg(millis(self.interval() * 3 / 2));
        request
    }

    /// Asks to join the members, all of which must run a workflow of this shape.
    pub async fn join(&self, shape: &str) -> Result<Admission, StoreError> {
        let (answer, view): (String, Option<ClusterViewReply>) =
            self.client.link.invoke(self.lease_request("join").arg(shape)).await?;
        Ok(match view {
            Some(view) => Admission::Joined(view.into()),
            None if answer == "waiting" => Admission::Waiting,
            None => Admission::Refused,
        })
    }

    /// Renews the lease and publishes the partitions' lags. Returns `None` if the lease has ended.
    pub async fn renew(&self, lags: &[(u32, Option<u64>)]) -> Result<Option<ClusterView>, StoreError> {
        let mut request = self.lease_request("renew");
        for (partition, lag) in lags {
            request.arg(partition).arg(lag.map_or(String::new(), |lag| lag.to_string()));
        }
        let view: Option<ClusterViewReply> = self.client.link.invoke(&request).await?;
        Ok(view.map(ClusterView::from))
    }

    /// Ends the lease, which frees all of this member's partitions.
    pub async fn leave(&self) -> Result<(), StoreError> {
        self.client.link.invoke(&self.request("leave", 0)).await
    }

    /// Gives up a partition.
    pub async fn release(&self, partition: u32) -> Result<(), StoreError> {
        self.client.link.invoke(self.request("release", partition).arg(partition)).await.map_err(full_as_unavailable)
    }

    /// Takes a partition, and returns the fencing token for its checkpoints. Returns `None` if another member has it.
    pub async fn claim(&self, partition: u32) -> Result<Option<u64>, StoreError> {
        let token = random();
        let answer = self.client.link.invoke(self.request("claim", partition).arg(partition).arg(token)).await;
        let is_claimed: bool = answer.map_err(full_as_unavailable)?;
        Ok(is_claimed.then_some(token))
    }
}

/// Treats a full server as one that is down. A server that refuses to change a partition's owner refuses renewals too.
fn full_as_unavailable(error: StoreError) -> StoreError {
    match error {
        StoreError::Full { store, reason } => StoreError::Unavailable { store, reason },
        other => other,
    }
}

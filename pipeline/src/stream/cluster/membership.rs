//! One process's requests about a workflow's members and partitions. `membership.lua` has the layout.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use redis::{FromRedisValue, Script, ScriptInvocation};

use super::claim::Claim;
use super::partition_set::process_name;
use crate::core::{lock, millis, random};
use crate::store::redis::{Address, Link};
use crate::store::{StoreError, retry_while};
use crate::stream::connectors::{APPEND, OVERHEAD_BYTES};

const VERSION: u32 = 2;
/// How often a member looks for partitions that are free, however long its lease is.
const POLL: Duration = Duration::from_millis(200);

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    let constants = format!("local VERSION, OVERHEAD = '{VERSION}', {OVERHEAD_BYTES}\n");
    Script::new(&[&constants, APPEND, include_str!("membership.lua")].concat())
});

#[derive(Clone)]
pub(crate) struct Membership {
    pub member: String,
    pub lease: Duration,
    pub link: Arc<Link>,
    prefix: String,
    /// The last refusal by a full server that the renewer has not logged yet.
    refusal: Arc<Mutex<Option<StoreError>>>,
}

/// The workflow's members and partitions, as one renewal found them.
#[derive(Clone, Default)]
pub(crate) struct View {
    /// How many members have vanished with partitions.
    pub lost: u64,
    /// The first member that the state ever had, by which it is known.
    pub founder: String,
    pub members: Vec<String>,
    pub owners: BTreeMap<u32, String>,
    pub lags: BTreeMap<u32, String>,
}

type ViewReply = (u64, String, Vec<String>, BTreeMap<u32, String>, BTreeMap<u32, String>);

impl From<ViewReply> for View {
    fn from((lost, founder, members, owners, lags): ViewReply) -> Self {
        Self { lost, founder, members, owners, lags }
    }
}

/// The answer to a process that asks to join.
pub(crate) enum Admission {
    Joined(View),
    /// No member has renewed its lease since a gap, so it is not known yet whether any lives.
    Waiting,
    /// The members run a workflow of another shape.
    Refused,
}

impl Membership {
    pub fn new(address: Address, workflow: &str, lease: Duration) -> Self {
        let link = Link::new(address);
        let member = format!("{}/{:08x}", process_name(), random() as u32);
        let prefix = link.key(&format!("streams:{workflow}:"));
        Self { member, lease, prefix, link: link.into(), refusal: Arc::default() }
    }

    /// Returns a copy with a connection of its own, which no large checkpoint holds up.
    pub async fn sibling(&self) -> Self {
        Self { link: self.link.sibling().await.into(), ..self.clone() }
    }

    /// The pause between two renewals.
    pub fn interval(&self) -> Duration {
        POLL.min(self.lease / 3)
    }

    pub fn invocation(&self, act: &str, partition: u32) -> ScriptInvocation<'static> {
        let shared =
            ["meta", "members", "owners", "tokens", "commits", "lags"].map(|name| format!("{}{name}", self.prefix));
        let mut invocation = SCRIPT.key(&shared[..]);
        invocation.key(format!("{}state:{partition}", self.prefix)).arg(act).arg(&self.member);
        invocation
    }

    /// Sends a request until the server is available and has room for it.
    pub async fn insist<T: FromRedisValue>(&self, request: &ScriptInvocation<'_>) -> Result<T, StoreError> {
        let is_retried = |error: &StoreError| {
            if let StoreError::Full { .. } = error {
                *lock(&self.refusal) = Some(error.clone());
            }
            error.may_pass()
        };
        retry_while(|| self.link.invoke(request), is_retried).await
    }

    /// Returns the error with which a full server has refused a request since the last call.
    pub fn take_refusal(&self) -> Option<StoreError> {
        lock(&self.refusal).take()
    }

    /// Starts a request for a lease. It tells Redis the longest pause between two such requests that is no gap.
    fn lease_request(&self, act: &str) -> ScriptInvocation<'static> {
        let mut request = self.invocation(act, 0);
        request.arg(millis(self.lease)).arg(millis(self.interval() * 3 / 2));
        request
    }

    pub async fn join(&self, shape: &str) -> Result<Admission, StoreError> {
        let (answer, view): (String, Option<ViewReply>) =
            self.link.invoke(self.lease_request("join").arg(shape)).await?;
        Ok(match view {
            Some(view) => Admission::Joined(view.into()),
            None if answer == "waiting" => Admission::Waiting,
            None => Admission::Refused,
        })
    }

    /// Renews the lease and publishes the partitions' lags. Returns `None` if the lease has ended.
    pub async fn renew(&self, lags: &[(u32, Option<u64>)]) -> Result<Option<View>, StoreError> {
        let mut request = self.lease_request("renew");
        for (partition, lag) in lags {
            request.arg(partition).arg(lag.map_or(String::new(), |lag| lag.to_string()));
        }
        let view: Option<ViewReply> = self.link.invoke(&request).await?;
        Ok(view.map(View::from))
    }

    pub async fn leave(&self) -> Result<(), StoreError> {
        self.link.invoke(&self.invocation("leave", 0)).await
    }

    pub async fn release(&self, partition: u32) -> Result<(), StoreError> {
        self.link.invoke(self.invocation("release", partition).arg(partition)).await.map_err(full_as_unavailable)
    }

    /// Takes a partition. Returns `None` if another member has it.
    pub async fn claim(&self, partition: u32) -> Result<Option<Claim>, StoreError> {
        let (token, scope) = (random(), self.link.scope(&self.prefix).await?);
        let answer = self.link.invoke(self.invocation("claim", partition).arg(partition).arg(token)).await;
        let is_claimed: bool = answer.map_err(full_as_unavailable)?;
        Ok(is_claimed.then(|| Claim::new(self.clone(), partition, token, scope)))
    }
}

/// A server that refuses to change a partition's owner refuses renewals too, so for a member it is like one that is down.
fn full_as_unavailable(error: StoreError) -> StoreError {
    match error {
        StoreError::Full { store, reason } => StoreError::Unavailable { store, reason },
        other => other,
    }
}

//! One process's dealings with the shared state. `roster.lua` has the layout.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use redis::{Script, ScriptInvocation, cmd};

use super::{APPEND, until_available};
use crate::core::random;
use crate::core::time::millis;
use crate::store::redis::{Address, Link};
use crate::store::{Scope, StoreError};
use crate::stream::fleet::process_name;
use crate::stream::state::Parcel;
use crate::stream::state::{Part, Restored, Store};

const VERSION: u32 = 1;

static SCRIPT: LazyLock<Script> =
    LazyLock::new(|| Script::new(&format!("local VERSION = '{VERSION}'\n{APPEND}{}", include_str!("roster.lua"))));

#[derive(Clone)]
pub(super) struct Roster {
    pub member: String,
    prefix: String,
    link: Arc<Link>,
}

/// The workflow's members and partitions, as one renewal found them.
#[derive(Clone, Default)]
pub(super) struct View {
    /// Whether this member was none: it has just started, or its lease had ended.
    pub is_new: bool,
    pub lost: u64,
    /// The first member that the state ever had, by which it is known.
    pub founder: String,
    pub members: Vec<String>,
    pub owners: BTreeMap<u32, String>,
    pub lags: BTreeMap<u32, String>,
}

impl Roster {
    pub fn new(address: Address, workflow: &str) -> Self {
        let link = Link::new(address);
        let member = format!("{}/{:08x}", process_name(), random() as u32);
        Self { member, prefix: link.key(&format!("streams:{workflow}:")), link: link.into() }
    }

    /// With a connection of its own, which no large checkpoint holds up.
    pub async fn sibling(&self) -> Self {
        Self { link: self.link.sibling().await.into(), ..self.clone() }
    }

    fn state_key(&self, partition: u32) -> String {
        format!("{}state:{partition}", self.prefix)
    }

    fn invocation(&self, act: &str, partition: u32) -> ScriptInvocation<'static> {
        let shared =
            ["meta", "members", "owners", "tokens", "commits", "lags"].map(|name| format!("{}{name}", self.prefix));
        let mut invocation = SCRIPT.key(&shared[..]);
        invocation.key(self.state_key(partition)).arg(act).arg(&self.member);
        invocation
    }

    /// `None` if the other members have another shape.
    pub async fn beat(
        &self,
        lease: Duration,
        shape: &str,
        lags: &[(u32, Option<u64>)],
    ) -> Result<Option<View>, StoreError> {
        let mut beat = self.invocation("beat", 0);
        beat.arg(millis(lease)).arg(shape);
        for (partition, lag) in lags {
            beat.arg(partition).arg(lag.map_or(String::new(), |lag| lag.to_string()));
        }
        let reply: Option<(_, _, _, _, _, _)> = self.link.invoke(&beat).await?;
        Ok(reply.map(|(is_new, lost, founder, members, owners, lags)| View {
            is_new,
            lost,
            founder,
            members,
            owners,
            lags,
        }))
    }

    pub async fn leave(&self) -> Result<(), StoreError> {
        self.link.invoke(&self.invocation("leave", 0)).await
    }

    pub async fn release(&self, partition: u32) -> Result<(), StoreError> {
        self.link.invoke(self.invocation("release", partition).arg(partition)).await
    }

    /// `None` if another member has it.
    pub async fn claim(&self, partition: u32) -> Result<Option<Claim>, StoreError> {
        let (token, scope) = (random(), self.link.scope(&self.prefix).await?);
        let is_claimed: bool = self.link.invoke(self.invocation("claim", partition).arg(partition).arg(token)).await?;
        Ok(is_claimed.then(|| Claim { roster: self.clone(), partition, token, commits: 0, scope }))
    }
}

/// The right to commit to one partition.
pub(super) struct Claim {
    roster: Roster,
    partition: u32,
    token: u64,
    commits: u64,
    scope: Scope,
}

impl Claim {
    /// A part at a time, so that a large state neither blocks the server nor times out. If another member commits
    /// meanwhile this claim has ended, and so what it read is never built on.
    pub async fn restore(&self) -> Result<Restored, StoreError> {
        let (link, key) = (&self.roster.link, self.roster.state_key(self.partition));
        let (mut fields, mut cursor) = (HashMap::<String, Vec<u8>>::new(), 0_u64);
        loop {
            let scan = cmd("HSCAN").arg(&key).arg(cursor).arg("COUNT").arg(50).take();
            let found: Vec<(String, Vec<u8>)>;
            (cursor, found) = until_available(|| link.query(&scan)).await?;
            fields.extend(found);
            if cursor == 0 {
                break;
            }
        }
        let blocks = fields.into_iter().filter_map(|(field, block)| {
            let (number, part) = field.split_once(':')?;
            Some(((number.parse::<u64>().ok()?, part.to_owned()), block))
        });
        let mut restored = Restored::default();
        BTreeMap::from_iter(blocks).into_iter().for_each(|((_, part), block)| restored.add(part, block));
        Ok(restored)
    }
}

impl Store for Claim {
    fn scope(&self) -> Option<Scope> {
        Some(self.scope.clone())
    }

    fn commit(&mut self, parts: Vec<Part>, parcels: Vec<Parcel>) -> BoxFuture<'_, Result<bool, StoreError>> {
        self.commits += 1;
        let mut commit = self.roster.invocation("commit", self.partition);
        commit.arg(self.partition).arg(self.token).arg(self.commits);
        for parcel in &parcels {
            commit.key(&parcel.key).arg(super::output::packed(parcel, 0..parcel.records.len()));
        }
        for Part { name, is_whole, blocks } in parts {
            commit.arg(name).arg(is_whole).arg(blocks.len());
            blocks.iter().for_each(|block| _ = commit.arg(&block[..]));
        }
        Box::pin(async move { until_available(|| self.roster.link.invoke(&commit)).await })
    }
}

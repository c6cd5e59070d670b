//! The records that the state machine keeps beside jobs. Stores keep each as a MessagePack array, so new fields go
//! last.

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::rate::RateWindow;
use crate::jobs::model::{GroupRecord, HistoryMinute, JobStatus, Priority, State, SubstateCounts};
use crate::jobs::store::consumer::{Consumer, WORKERS_TOKEN};
use crate::jobs::store::lease::{GapDetector, LeaseTerms};
use crate::jobs::store::query::{JobFilter, StatusFilter, StoredType};
use crate::jobs::store::type_limits::StoredLimits;

/// The one record of a store, which every write reads.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Head {
    /// The number of the newest event.
    pub last_event: u64,
    /// The number of jobs of all types in each state, in the order of [`State::ALL`].
    pub counts: [u64; 5],
    /// The milliseconds that all completed jobs took.
    pub work_time: u64,
    pub(super) gaps: GapDetector,
    /// The last number that was given out as a turn, or as a position in a sequence.
    pub(super) last_number: u64,
    /// No job or group is due before this time. A scan that starts here passes no index entry of an earlier sweep.
    pub(super) due_floor: u64,
    pub(super) recent_claims: Vec<RecentClaim>,
    /// The latest minute in which an attempt has ended. Earlier minutes have records of their own.
    pub latest_minute: HistoryMinute,
}

/// A claim whose jobs are active, although their own records still say that they are inactive.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RecentClaim {
    pub job_type: String,
    pub token: u64,
    pub started_at: u64,
    pub due_at: u64,
    pub grace: u64,
    pub ids: Vec<u64>,
}

impl RecentClaim {
    pub fn new(job_type: &str, token: u64, lease: LeaseTerms, now: u64) -> Self {
        let LeaseTerms { length, grace } = lease;
        Self { job_type: job_type.to_owned(), token, started_at: now, due_at: now + length, grace, ids: Vec::new() }
    }

    /// Makes an inactive job active under this claim.
    pub fn start(&self, job: &mut JobStatus) {
        job.state = State::Active;
        job.progress = 0;
        job.token = self.token;
        job.due_at = self.due_at;
        job.started_at = self.started_at;
        job.updated_at = self.started_at;
        job.details.grace = self.grace;
        if let Some(run) = &mut job.details.run {
            run.arrivals = 0;
        }
    }
}

impl Head {
    /// Returns the head of a store that has been written without one.
    #[cfg(feature = "jobs")]
    pub fn starting_from(last_event: u64, counts: [u64; 5], work_time: u64) -> Self {
        Self { last_event, counts, work_time, ..Self::default() }
    }

    /// Turns a job's stored status into its true one, which differs if the job is in a recent claim.
    pub fn correct(&self, id: u64, job: &mut JobStatus) {
        if job.state == State::Inactive
            && let Some(claim) = self.recent_claims.iter().find(|claim| claim.ids.binary_search(&id).is_ok())
        {
            claim.start(job);
        }
    }

    /// Returns the jobs whose stored status gets a listing wrong. A listing of active jobs must add them, and one of
    /// inactive jobs must leave them out.
    pub fn misfiled_ids(&self, filter: &JobFilter) -> Vec<u64> {
        if !matches!(filter.status, StatusFilter::InState(State::Active | State::Inactive)) {
            return Vec::new();
        }
        let is_listed = |claim: &&RecentClaim| filter.job_type.as_ref().is_none_or(|name| *name == claim.job_type);
        self.recent_claims.iter().filter(is_listed).flat_map(|claim| &claim.ids).copied().collect()
    }
}

/// All that a store knows of one type. A type that is not stored has the default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TypeState {
    /// The number of jobs in each state, in the order of [`State::ALL`].
    pub counts: [u64; 5],
    pub is_paused: bool,
    pub limits: StoredLimits,
    pub(super) consumer: Option<Consumer>,
    /// The starts that count against the type's rate limit.
    pub(super) starts: RateWindow,
    /// For each priority, where the ready jobs without a group are, by id.
    pub(super) ready: [Cursor; 5],
    /// For each priority, where the groups are, by turn.
    pub(super) turns: [Cursor; 5],
    /// The turn of the jobs without a group. They go before each group with a higher turn.
    pub(super) ungrouped_turn: u64,
    /// Whether a group has ever been parked for its concurrency. Until then, a job that ends need not read its group.
    pub(super) parks_groups: bool,
    pub substates: SubstateCounts,
}

impl TypeState {
    /// Returns what a listing of types says about the type with this state.
    pub fn into_listed(self, name: String) -> StoredType {
        let reader = self.consumer.filter(|consumer| consumer.token != WORKERS_TOKEN);
        let reader = reader.map(|reader| (reader.workflow, reader.until));
        StoredType { name, counts: self.counts, substates: self.substates, reader }
    }

    /// Returns whether the type needs no record.
    pub(super) fn is_unused(&self) -> bool {
        self.counts == [0; 5] && !self.is_paused && self.limits == StoredLimits::default() && self.consumer.is_none()
    }
}

/// Names a group.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GroupId {
    pub job_type: String,
    pub key: String,
}

/// A group that has ready jobs, or starts that still count against its rate limit.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Group {
    /// The priority of the group's first ready job, and an id that is no higher than that job's.
    pub next: Option<(Priority, u64)>,
    /// The number of the group's ready jobs at each priority, by which `next` is known without a read.
    pub(super) ready: [u64; 5],
    /// The group's place in line, or 0 if it is parked or has no ready job.
    pub turn: u64,
    /// When a sweep gives the group a turn again or, if it has no ready job, forgets it. It is 0 for never.
    pub due_at: u64,
    pub(super) starts: RateWindow,
}

impl Group {
    /// Returns what a listing of groups says about this group, unless the group has no ready job.
    pub fn into_listed(self, key: String) -> Option<GroupRecord> {
        self.next.map(|_| GroupRecord { key, waiting: self.ready.iter().sum(), is_limited: self.turn == 0 })
    }
}

/// Returns a priority's index in [`Priority::ALL`].
pub(super) fn index_of(priority: Priority) -> usize {
    Priority::ALL.partition_point(|&other| other < priority)
}

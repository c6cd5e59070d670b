//! The indexes through which the state machine finds jobs and groups. Each SQL store must be able to scan them.

use super::records::{Group, GroupId};
use super::table::Record;
use crate::jobs::model::{JobStatus, Priority, State};

/// The rank that an active job has among the jobs of its group, where a ready one has its priority.
const ACTIVE_RANK: i64 = 100;

/// An ordered set of jobs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum JobIndex {
    /// The ready jobs of one type and priority that have no group. Their rank is 0.
    Ready(String, Priority),
    /// The ready jobs of a group, by [`JobStatus::rank_in_group`].
    Group(GroupId),
    /// The active jobs of a group. They have the rank of [`JobIndex::FIRST_ACTIVE`], so a store can keep them in the
    /// same index as the ready ones.
    ActiveInGroup(GroupId),
    /// The jobs that are in the sequence with that type and key, by position.
    Sequence(String, String),
    /// The job that a newer one with that type and debounce key replaces. Its rank is 0.
    Debounced(String, String),
    /// The jobs that have a `due_at`, by that time.
    Due,
}

/// An ordered set of groups.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum GroupIndex {
    /// The groups of one type that have a turn, and whose first ready job has that priority, by turn.
    Turns(String, Priority),
    /// All groups of a type. Their rank is 0.
    All(String),
    /// The groups that have a `due_at`, by that time.
    Due,
}

impl JobIndex {
    /// The entry at which the active jobs of a group start.
    pub const FIRST_ACTIVE: (i64, u64) = (ACTIVE_RANK, 0);
}

impl JobStatus {
    /// Returns whether a claim can take the job, as far as its own state goes.
    pub(in crate::jobs::store) fn is_ready(&self) -> bool {
        self.state == State::Inactive && !self.is_blocked()
    }

    /// Returns whether the job is in a [`JobIndex::Ready`].
    pub(in crate::jobs::store) fn is_ready_without_group(&self) -> bool {
        self.is_ready() && self.details.group.is_none()
    }

    /// Returns the job's rank among the ready and the active jobs of its group. The ready ones come first, by priority.
    pub(in crate::jobs::store) fn rank_in_group(&self) -> Option<i64> {
        self.details.group.as_ref()?;
        if self.state == State::Active { Some(ACTIVE_RANK) } else { self.is_ready().then_some(self.priority as i64) }
    }

    /// Returns the job's rank in its [`JobIndex::Sequence`].
    pub(in crate::jobs::store) fn rank_in_sequence(&self) -> Option<i64> {
        self.details.sequence.as_ref().map(|member| member.position as i64).filter(|&position| position > 0)
    }

    pub(super) fn group_id(&self) -> Option<GroupId> {
        Some(GroupId { key: self.details.group.clone()?, job_type: self.job_type.clone() })
    }
}

impl Record for JobStatus {
    type Id = u64;
    type Index = JobIndex;

    fn visit_indexes(&self, _: &u64, mut visit: impl FnMut(JobIndex)) {
        visit(JobIndex::Due);
        if self.is_ready_without_group() {
            visit(JobIndex::Ready(self.job_type.clone(), self.priority));
        }
        if let Some(group) = self.group_id() {
            visit(if self.state == State::Active { JobIndex::ActiveInGroup(group) } else { JobIndex::Group(group) });
        }
        if let Some(member) = &self.details.sequence {
            visit(JobIndex::Sequence(self.job_type.clone(), member.key.clone()));
        }
        if let Some(key) = &self.details.debounce_key {
            visit(JobIndex::Debounced(self.job_type.clone(), key.clone()));
        }
    }

    fn rank_in(&self, index: &JobIndex) -> Option<i64> {
        match index {
            JobIndex::Ready(_, priority) => (self.is_ready_without_group() && self.priority == *priority).then_some(0),
            JobIndex::Group(_) => self.rank_in_group().filter(|&rank| rank != ACTIVE_RANK),
            JobIndex::ActiveInGroup(_) => self.rank_in_group().filter(|&rank| rank == ACTIVE_RANK),
            JobIndex::Sequence(..) => self.rank_in_sequence(),
            JobIndex::Debounced(..) => self.details.debounce_key.as_ref().map(|_| 0),
            JobIndex::Due => (self.due_at > 0).then_some(self.due_at as i64),
        }
    }
}

impl Group {
    /// Returns the priority at which the group has its turn, if it has one.
    pub(in crate::jobs::store) fn turn_priority(&self) -> Option<Priority> {
        self.next.filter(|_| self.turn > 0).map(|(priority, _)| priority)
    }
}

impl Record for Group {
    type Id = GroupId;
    type Index = GroupIndex;

    fn visit_indexes(&self, id: &GroupId, mut visit: impl FnMut(GroupIndex)) {
        visit(GroupIndex::Due);
        match self.turn_priority() {
            Some(priority) => visit(GroupIndex::Turns(id.job_type.clone(), priority)),
            // Only a parked group is of interest in this index, so a new group with a turn is not added to it.
            None => visit(GroupIndex::All(id.job_type.clone())),
        }
    }

    fn rank_in(&self, index: &GroupIndex) -> Option<i64> {
        match index {
            GroupIndex::Turns(_, priority) => (self.turn_priority() == Some(*priority)).then_some(self.turn as i64),
            GroupIndex::All(_) => Some(0),
            GroupIndex::Due => (self.due_at > 0).then_some(self.due_at as i64),
        }
    }
}

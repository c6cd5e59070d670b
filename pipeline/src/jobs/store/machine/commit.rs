//! What the state machine has decided: the replies, and all that the store must write.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use super::records::{Group, GroupId, Head, TypeState};
use crate::jobs::model::{HistoryMinute, JobStatus};
use crate::jobs::store::change::JobInsert;
use crate::jobs::store::event::StoredEvent;
use crate::jobs::store::query::StoredSchedule;
use crate::jobs::store::reply::{ChangeReply, ClaimedJob};

/// The result of one write. It borrows large texts from the changes. In each map, `None` deletes a record.
#[derive(Default)]
pub(crate) struct Commit<'c> {
    /// A reply for each change. The store must fill in the definitions of claimed jobs, except for new ones.
    pub replies: Vec<ChangeReply>,
    /// The new head, or `None` if there is nothing at all to write.
    pub head: Option<Head>,
    /// The jobs to delete with all that belongs to them. This comes first, since a new job may reuse a key.
    pub removed_jobs: Vec<u64>,
    /// The statuses of new jobs, by rising id.
    pub new_jobs: Vec<(u64, JobStatus)>,
    /// The statuses of jobs that have changed, by rising id.
    pub changed_jobs: Vec<(u64, JobStatus)>,
    /// The jobs whose definitions and idempotency keys are to be stored. An arrival has those already.
    pub definitions: BTreeMap<u64, &'c JobInsert>,
    /// The definitions that replace those of jobs, which may be new. These are written after `definitions`.
    pub edited_definitions: BTreeMap<u64, &'c str>,
    pub outcomes: BTreeMap<u64, Option<JobOutcome<'c>>>,
    /// The lines to add to logs, each with its job's id and its number. A line pushes out the one that is
    /// [`LOG_LINES`](crate::jobs::limits::LOG_LINES) before it.
    pub log_lines: Vec<(u64, u64, Cow<'c, str>)>,
    /// The values of entries, by their job's id and their name.
    pub entries: BTreeMap<(u64, Cow<'c, str>), Cow<'c, str>>,
    pub types: Vec<(String, Option<TypeState>)>,
    pub groups: Vec<(GroupId, Option<Group>)>,
    pub schedules: HashMap<&'c str, Option<StoredSchedule>>,
    /// Each worker's description, and until when it is listed.
    pub workers: HashMap<u64, Option<(&'c str, u64)>>,
    /// The minute that the head has held until this write, and that now needs a record of its own.
    pub ended_minute: Option<HistoryMinute>,
    /// The events, the last of which has the number `head.last_event`.
    pub events: Vec<StoredEvent>,
}

/// How a job, or its last attempt, has ended.
pub(crate) enum JobOutcome<'c> {
    Result(&'c str),
    Error(Cow<'c, str>),
}

impl JobOutcome<'_> {
    /// Returns the result and the error, of which there is one.
    pub fn columns(&self) -> (Option<&str>, Option<&str>) {
        match self {
            Self::Result(result) => (Some(result), None),
            Self::Error(error) => (None, Some(error)),
        }
    }
}

impl Commit<'_> {
    /// Returns the definition that this write gives a job, if it gives one.
    pub(super) fn definition_of(&self, id: u64) -> Option<&str> {
        let edited = self.edited_definitions.get(&id).copied();
        edited.or_else(|| Some(&self.definitions.get(&id)?.definition))
    }

    /// Returns the claimed jobs whose definitions the store has to read.
    pub fn claimed_jobs_without_definitions(&mut self) -> impl Iterator<Item = &mut ClaimedJob> {
        self.replies.iter_mut().flat_map(ChangeReply::claimed_jobs).filter(|job| job.definition.is_empty())
    }

    /// Returns whether any record but the head is to be written.
    pub(super) fn has_records(&self) -> bool {
        let jobs = self.removed_jobs.len() + self.new_jobs.len() + self.changed_jobs.len() + self.entries.len();
        jobs + self.types.len() + self.groups.len() + self.schedules.len() + self.workers.len() + self.events.len() > 0
    }
}

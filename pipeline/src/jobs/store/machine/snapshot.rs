//! What a store has read for the state machine, and what the machine asks it to read.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::commit::Commit;
use super::records::{Group, GroupId, Head, TypeState};
use super::table::{Loaded, Scan};
use crate::jobs::model::{JobStatus, Priority, QueueingKeys};
use crate::jobs::store::change::{Change, Transition};
use crate::jobs::store::query::StoredSchedule;

/// Some of a store's records, as they stand at the time `now`. Each field answers the field of [`Reads`] with its name.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub now: u64,
    pub head: Head,
    /// The jobs to admit before any change is applied, in order.
    pub arrivals: Vec<Arrival>,
    pub(super) jobs: Loaded<JobStatus>,
    pub(super) groups: Loaded<Group>,
    pub types: HashMap<String, TypeState>,
    pub keys: HashMap<(String, String), Option<u64>>,
    pub schedules: HashMap<String, Option<StoredSchedule>>,
    /// The earliest next time of any schedule, once it has been read.
    pub next_schedule: Option<Option<u64>>,
    /// Ids for new jobs, in rising order.
    pub new_ids: Vec<u64>,
}

/// A job that has an id and a stored definition, and no status yet.
pub(crate) struct Arrival {
    pub id: u64,
    pub job_type: String,
    pub priority: Priority,
    pub saved_at: u64,
    pub delay: u64,
    pub keys: QueueingKeys,
    /// The length of the job's definition.
    pub bytes: usize,
}

/// What a store must add to a snapshot.
#[derive(Default)]
pub(crate) struct Reads {
    pub jobs: BTreeSet<u64>,
    pub job_scans: Vec<Scan<JobStatus>>,
    pub groups: BTreeSet<GroupId>,
    pub group_scans: Vec<Scan<Group>>,
    pub types: BTreeSet<String>,
    /// Idempotency keys, each with its type.
    pub keys: BTreeSet<(String, String)>,
    pub schedules: BTreeSet<String>,
    pub next_schedule: bool,
    /// How many more ids are needed for new jobs.
    pub new_ids: usize,
}

impl Snapshot {
    pub fn new(now: u64, head: Head) -> Self {
        Self { now, head, ..Self::default() }
    }

    /// Adds a job as it is stored, or notes that there is no such job.
    pub fn add_job(&mut self, id: u64, mut job: Option<JobStatus>) {
        if let Some(job) = &mut job {
            self.head.correct(id, job);
        }
        self.jobs.add_read(id, job);
    }

    /// Adds the jobs that a scan has found, as they are stored.
    pub fn add_job_page(&mut self, scan: Scan<JobStatus>, found: Vec<(u64, JobStatus)>) {
        self.jobs.add_page(scan, &found);
        for (id, job) in found {
            self.add_job(id, Some(job));
        }
    }

    /// Leaves out of the reads the jobs and the types that the snapshot has.
    pub fn remove_known(&self, reads: &mut Reads) {
        reads.jobs.retain(|id| !self.jobs.records.contains_key(id));
        reads.types.retain(|name| !self.types.contains_key(name));
    }

    /// Adds a group, or notes that there is no such group.
    pub fn add_group(&mut self, id: GroupId, group: Option<Group>) {
        self.groups.add_read(id, group);
    }

    /// Adds the groups that a scan has found.
    pub fn add_group_page(&mut self, scan: Scan<Group>, found: Vec<(GroupId, Group)>) {
        self.groups.add_page(scan, &found);
        for (id, group) in found {
            self.add_group(id, Some(group));
        }
    }

    /// Returns what is known once a commit is stored: what it writes, and the jobs of recent claims. Further reads can
    /// be added to that while the commit is still on its way.
    pub fn after(&self, commit: &Commit<'_>, head: &Head) -> Self {
        let mut next = Self::new(self.now, head.clone());
        for claim in &head.recent_claims {
            next.types.extend(self.types.get(&claim.job_type).map(|state| (claim.job_type.clone(), state.clone())));
            for id in &claim.ids {
                if let Some(job) = self.jobs.records.get(id) {
                    next.add_job(*id, job.clone());
                }
            }
        }
        for (id, job) in commit.new_jobs.iter().chain(&commit.changed_jobs) {
            next.jobs.add_written(*id, Some(job.clone()));
        }
        for &id in &commit.removed_jobs {
            next.jobs.add_written(id, None);
        }
        for (id, group) in &commit.groups {
            next.groups.add_written(id.clone(), group.clone());
        }
        for (name, state) in &commit.types {
            next.types.insert(name.clone(), state.clone().unwrap_or_default());
        }
        next
    }

    /// Brings a snapshot that has only active jobs and types up to date with a commit. `read` is the snapshot that the
    /// commit was made from, unless that is this one.
    #[cfg(feature = "postgres")]
    pub fn keep_active_jobs(&mut self, read: Option<&Self>, commit: &Commit<'_>, head: &Head) {
        self.head = head.clone();
        let loaded = read.iter().flat_map(|read| &read.jobs.records).filter_map(|(id, job)| Some((id, job.as_ref()?)));
        let written = commit.new_jobs.iter().chain(&commit.changed_jobs).map(|(id, job)| (id, job));
        for (&id, job) in loaded.chain(written) {
            let mut job = job.clone();
            head.correct(id, &mut job);
            match job.state {
                crate::jobs::model::State::Active => self.jobs.records.insert(id, Some(job)),
                _ => self.jobs.records.remove(&id),
            };
        }
        for id in &commit.removed_jobs {
            self.jobs.records.remove(id);
        }
        self.types.extend(read.iter().flat_map(|read| read.types.clone()));
        for (name, state) in &commit.types {
            self.types.insert(name.clone(), state.clone().unwrap_or_default());
        }
    }
}

impl Reads {
    /// Returns the reads of the jobs and types that the changes name, which a store can make before it has the head.
    pub fn named_by(changes: &[Change]) -> Self {
        let mut reads = Self::default();
        for change in changes {
            match change {
                Change::Transition(Transition { id, .. })
                | Change::Progress { id, .. }
                | Change::Log { id, .. }
                | Change::SetEntry { id, .. }
                | Change::Checkpoint { id, .. }
                | Change::Signal { id, .. }
                | Change::Remove { id, .. } => reads.jobs.extend([id]),
                Change::Renew { claims, .. } => reads.jobs.extend(claims.iter().map(|(id, _)| id)),
                Change::Claim { job_type, .. } => reads.types.extend([job_type.clone()]),
                _ => {}
            }
        }
        reads
    }

    pub(super) fn is_empty(&self) -> bool {
        let Self { jobs, job_scans, groups, group_scans, types, keys, schedules, next_schedule, new_ids } = self;
        let records = jobs.len() + groups.len() + types.len() + keys.len() + schedules.len();
        records + job_scans.len() + group_scans.len() + new_ids == 0 && !next_schedule
    }
}

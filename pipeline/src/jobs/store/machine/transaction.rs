//! The state of one call of the state machine: working copies of records, and the writes and reads so far.

use std::mem;

use foldhash::{HashMap, HashSet};

use super::commit::Commit;
use super::records::{Group, Head, RecentClaim, TypeState};
use super::snapshot::{Reads, Snapshot};
use super::table::{Missing, Table};
use crate::jobs::model::{HistoryMinute, JobStatus, State, limits};
use crate::jobs::store::budget::ByteBudget;
use crate::jobs::store::event::{StoredEvent, StoredEventKind};
use crate::jobs::store::reply::ChangeReply;

/// The most jobs in recent claims, all of which each write reads and writes with the head.
const RECENT_JOBS: usize = limits::BATCH;

/// The result of a step that stops when the snapshot lacks something.
pub(super) type Step<T = ()> = Result<T, Missing>;

/// One write in progress. The other files of the machine add its methods.
pub(super) struct Transaction<'s, 'c> {
    pub snapshot: &'s Snapshot,
    pub now: u64,
    pub head: Head,
    pub jobs: Table<'s, JobStatus>,
    pub groups: Table<'s, Group>,
    /// A copy of each type that has been used.
    types: HashMap<String, TypeState>,
    pub commit: Commit<'c>,
    pub reads: Reads,
    /// The hints that are among the events already, each with its type.
    hints: Vec<(StoredEventKind, String)>,
    /// The claims of this write that may become recent claims.
    pub claims: Vec<RecentClaim>,
    /// Bounds the definitions that all claims of the write return.
    pub claimed_bytes: ByteBudget,
    /// The jobs that this write has added.
    pub new_ids: HashSet<u64>,
    /// How many of the snapshot's ids for new jobs have been taken.
    pub taken_ids: usize,
    /// The ids of the new jobs that have idempotency keys, by type and key.
    pub new_keys: HashMap<(&'c str, &'c str), u64>,
    /// The earliest time at which anything is due, if a sweep has found that out.
    pub earliest_due: Option<u64>,
}

impl<'s, 'c> Transaction<'s, 'c> {
    pub fn new(snapshot: &'s Snapshot) -> Self {
        Self {
            snapshot,
            now: snapshot.now,
            head: snapshot.head.clone(),
            jobs: Table::new(&snapshot.jobs),
            groups: Table::new(&snapshot.groups),
            types: HashMap::default(),
            commit: Commit::default(),
            reads: Reads::default(),
            hints: Vec::new(),
            claims: Vec::new(),
            claimed_bytes: ByteBudget::default(),
            new_ids: HashSet::default(),
            taken_ids: 0,
            new_keys: HashMap::default(),
            earliest_due: None,
        }
    }

    /// Returns the working copy of a type.
    pub fn job_type(&mut self, name: &str) -> Step<&mut TypeState> {
        if !self.types.contains_key(name) {
            let Some(stored) = self.snapshot.types.get(name) else {
                self.reads.types.insert(name.to_owned());
                return Err(Missing);
            };
            self.types.insert(name.to_owned(), stored.clone());
        }
        self.types.get_mut(name).ok_or(Missing)
    }

    /// Returns a copy of a job, once its type is loaded too.
    pub fn job(&mut self, id: u64) -> Step<Option<JobStatus>> {
        let Some(job) = self.jobs.get(&id)?.cloned() else { return Ok(None) };
        self.job_type(&job.job_type)?;
        Ok(Some(job))
    }

    /// Returns a number that is higher than every turn and position so far.
    pub fn next_number(&mut self) -> u64 {
        self.head.last_number += 1;
        self.head.last_number
    }

    /// Keeps the floor of due times below a time at which something has become due.
    pub fn note_due(&mut self, due_at: u64) {
        if due_at > 0 {
            self.head.due_floor = self.head.due_floor.min(due_at);
            self.earliest_due = self.earliest_due.map(|earliest| earliest.min(due_at));
        }
    }

    /// Logs an event, and counts it in the history if it ends an attempt.
    pub fn emit(&mut self, kind: StoredEventKind, id: u64, job_type: &str, detail: &str) {
        match kind {
            StoredEventKind::Complete => self.present_minute().complete += 1,
            StoredEventKind::Failed | StoredEventKind::FailedAttempt => self.present_minute().failed += 1,
            _ => {}
        }
        self.commit.events.push(StoredEvent { kind, id, job_type: job_type.to_owned(), detail: detail.to_owned() });
    }

    /// Returns the counts of the present minute, and moves an earlier minute out of the head.
    fn present_minute(&mut self) -> &mut HistoryMinute {
        let present = HistoryMinute::containing(self.now);
        if self.head.latest_minute.start != present.start {
            self.commit.ended_minute = Some(mem::replace(&mut self.head.latest_minute, present));
        }
        &mut self.head.latest_minute
    }

    /// Adds a hint, once for each type.
    pub fn hint(&mut self, kind: StoredEventKind, job_type: &str) {
        if !self.hints.iter().any(|(hinted, hinted_type)| *hinted == kind && hinted_type == job_type) {
            self.hints.push((kind, job_type.to_owned()));
            self.emit(kind, 0, job_type, "");
        }
    }

    /// Takes back this write's hint that a type has ready jobs, which would only make workers claim in vain.
    pub fn withdraw_ready_hint(&mut self, job_type: &str) {
        let is_ready_hint = |kind, hinted_type: &str| kind == StoredEventKind::Ready && hinted_type == job_type;
        if let Some(at) = self.hints.iter().position(|(kind, hinted_type)| is_ready_hint(*kind, hinted_type)) {
            self.hints.remove(at);
            self.commit.events.retain(|event| !is_ready_hint(event.kind, &event.job_type));
        }
    }

    /// Returns all that has been found missing.
    pub fn take_reads(&mut self) -> Reads {
        Reads {
            jobs: mem::take(&mut self.jobs.missing_records),
            job_scans: mem::take(&mut self.jobs.missing_scans).into_values().collect(),
            groups: mem::take(&mut self.groups.missing_records),
            group_scans: mem::take(&mut self.groups.missing_scans).into_values().collect(),
            ..mem::take(&mut self.reads)
        }
    }

    /// Returns what is to be written, or what has to be read first.
    pub fn finish(mut self, replies: Vec<ChangeReply>) -> Result<Commit<'c>, Box<Reads>> {
        let reads = self.take_reads();
        if !reads.is_empty() {
            return Err(Box::new(reads));
        }
        self.update_recent_claims();

        let Self { snapshot, mut head, mut commit, .. } = self;
        commit.replies = replies;
        for (id, job) in self.jobs.changed {
            match job {
                None => commit.removed_jobs.push(id),
                Some(job) if self.new_ids.contains(&id) => commit.new_jobs.push((id, job)),
                Some(job) => commit.changed_jobs.push((id, job)),
            }
        }
        commit.new_jobs.sort_unstable_by_key(|(id, _)| *id);
        commit.changed_jobs.sort_unstable_by_key(|(id, _)| *id);
        commit.groups.extend(self.groups.changed);
        for (name, state) in self.types {
            let stored = &snapshot.types[&name];
            for ((total, now), before) in head.counts.iter_mut().zip(state.counts).zip(stored.counts) {
                *total = (*total + now).saturating_sub(before);
            }
            if state != *stored && !(state.is_unused() && stored.is_unused()) {
                commit.types.push((name, (!state.is_unused()).then_some(state)));
            }
        }
        head.last_event += commit.events.len() as u64;
        if commit.has_records() || head != snapshot.head {
            // Raising the floor is not worth a write of its own.
            head.due_floor = self.earliest_due.unwrap_or(head.due_floor);
            commit.head = Some(head);
        }
        Ok(commit)
    }

    /// Takes the jobs that will be written out of the recent claims. Then it adds this write's claims, with the jobs to
    /// which nothing else has happened, so that those need not be written.
    fn update_recent_claims(&mut self) {
        let (recent, changed) = (&mut self.head.recent_claims, &mut self.jobs.changed);
        for claim in recent.iter_mut() {
            claim.ids.retain(|id| !changed.contains_key(id));
        }
        for mut claim in mem::take(&mut self.claims) {
            if recent.iter().map(|claim| claim.ids.len()).sum::<usize>() + claim.ids.len() > RECENT_JOBS {
                continue;
            }
            for id in mem::take(&mut claim.ids) {
                let Some(Some(stored)) = self.snapshot.jobs.records.get(&id) else { continue };
                let mut started = stored.clone();
                claim.start(&mut started);
                if stored.state == State::Inactive && changed.get(&id) == Some(&Some(started)) {
                    changed.remove(&id);
                    claim.ids.push(id);
                }
            }
            claim.ids.sort_unstable();
            recent.push(claim);
        }
        recent.retain(|claim| !claim.ids.is_empty());
    }

    /// Has the jobs of some recent claims written, so that the indexes of active and of due jobs have them.
    pub fn write_recent_claims(&mut self, is_chosen: impl Fn(&RecentClaim) -> bool) -> Step {
        let mut result = Ok(());
        for claim in self.snapshot.head.recent_claims.iter().filter(|claim| is_chosen(claim)) {
            self.note_due(claim.due_at);
            for id in &claim.ids {
                match self.jobs.get(id).map(|job| job.cloned()) {
                    Ok(job) => self.jobs.set(*id, job),
                    Err(missing) => result = Err(missing),
                }
            }
        }
        result
    }
}

//! Checks the machine, on SQLite, against the rules of order, fairness and limits in their most naive form.

use std::collections::{HashMap, HashSet};

use super::workload::{TYPES, Workload};
use super::{JobsById, WHOLE_LISTING, new_clock, open_sqlite, read_all_jobs, seeds};
use crate::jobs::model::{JobStatus, Priority, State, Substate};
use crate::jobs::store::{Change, ChangeReply, JobFilter, JobStore, RequestId, StatusFilter, StoredLimits, StoredRate};

const BATCHES_PER_SEED: usize = 120;
/// A start may count against a rate for this many milliseconds more than the period, since the window has slices.
const RATE_SLACK: u64 = 200;

/// A type with one of its groups. The jobs without a group count as one.
type GroupName = (String, Option<String>);

#[tokio::test]
async fn the_machine_keeps_order_fairness_and_limits() {
    let mut claimed_jobs = 0;
    for seed in seeds(4) {
        let clock = new_clock();
        let (store, _folder) = open_sqlite(&clock).await;
        let (mut workload, mut checker) = (Workload::new(seed), Checker::default());
        for step in 0..BATCHES_PER_SEED {
            workload.move_clock(&clock);
            checker.now = clock.now();
            for change in workload.batch(&checker.jobs, &[], &[]) {
                checker.context = format!("seed {seed}, batch {step}: {change:?}");
                // A parked group gets its turn back only through these two.
                if let Change::Claim { job_type, .. } = &change {
                    checker.apply(&store, Change::Sweep { limit: 1000 }).await;
                    checker
                        .apply(&store, Change::WakeGroups { job_type: job_type.clone(), after: String::new() })
                        .await;
                }
                checker.apply(&store, change).await;
            }
            if workload.chance(10) {
                checker.check_counts_and_listings(&store).await;
            }
        }
        claimed_jobs += checker.starts.len();
    }
    assert!(claimed_jobs > 100, "{claimed_jobs}");
}

/// The start of a job.
struct Start {
    group: GroupName,
    at: u64,
    /// Whether the type still has the limits under which the job started.
    has_same_limits: bool,
}

/// Follows a store from change to change, and keeps its own account of what the rules depend on.
#[derive(Default)]
struct Checker {
    now: u64,
    jobs: JobsById,
    /// The ids in each sequence, by its type and key.
    sequences: HashMap<(String, String), Vec<u64>>,
    limits: HashMap<String, StoredLimits>,
    paused: HashSet<String>,
    starts: Vec<Start>,
    /// For each group, the groups that have been served while it waited with a job that was as urgent.
    overtakers: HashMap<GroupName, HashSet<GroupName>>,
    /// What a failed assertion says about the change.
    context: String,
}

fn group_of(job: &JobStatus) -> GroupName {
    (job.job_type.clone(), job.details.group.clone())
}

fn sequence_of(job: &JobStatus) -> Option<(String, String)> {
    Some((job.job_type.clone(), job.details.sequence.as_ref()?.key.clone()))
}

/// Returns whether the job has a sequence, and has not finished its part in it.
fn is_in_sequence(job: &JobStatus) -> bool {
    job.details.sequence.as_ref().is_some_and(|member| match job.state {
        State::Complete => false,
        State::Failed => !job.details.is_cancelled && !member.continues_after_failure,
        _ => true,
    })
}

impl Checker {
    async fn apply(&mut self, store: &dyn JobStore, change: Change) {
        let reply = store.write(RequestId::first(), [change.clone()].into()).await.expect(&self.context).remove(0);
        match (change, reply) {
            (Change::Claim { job_type, limit, .. }, ChangeReply::Claimed { jobs, may_have_more, .. }) => {
                assert!(jobs.len() <= limit, "{}", self.context);
                for job in &jobs {
                    self.check_start(&job_type, job.id);
                }
                let is_full = jobs.len() == limit || jobs.last().is_some_and(|job| job.must_run_alone());
                let eligible = self.eligible_jobs(&job_type);
                if (!may_have_more || !is_full) && self.type_surely_has_room(&job_type) {
                    assert_eq!(eligible, HashMap::new(), "jobs were left behind: {}", self.context);
                }
                self.overtakers.retain(|group, _| group.0 != job_type || eligible.contains_key(group));
            }
            (Change::SetLimits { job_type, limits }, _) => {
                for start in self.starts.iter_mut().filter(|start| start.group.0 == job_type) {
                    start.has_same_limits = false;
                }
                self.limits.insert(job_type, limits);
            }
            (Change::Pause { job_type, paused: true }, _) => drop(self.paused.insert(job_type)),
            (Change::Pause { job_type, paused: false }, _) => drop(self.paused.remove(&job_type)),
            _ => {}
        }

        let old_first_jobs = self.first_ready_jobs();
        self.jobs = read_all_jobs(store).await;
        self.check_sequences();
        // A group whose first job changes may go to the end of the line.
        let first_jobs = self.first_ready_jobs();
        self.overtakers.retain(|group, _| first_jobs.get(group) == old_first_jobs.get(group));
    }

    /// Brings the sequences up to date, and checks that all but the first job of each are blocked and not active.
    fn check_sequences(&mut self) {
        for ids in self.sequences.values_mut() {
            ids.retain(|id| self.jobs.get(id).is_some_and(|job| is_in_sequence(&job.status)));
        }
        for job in self.jobs.values().filter(|job| is_in_sequence(&job.status)) {
            let ids = self.sequences.entry(sequence_of(&job.status).unwrap()).or_default();
            if !ids.contains(&job.id) {
                ids.push(job.id);
            }
            let is_first = ids[0] == job.id;
            assert_eq!(job.status.is_blocked(), !is_first, "job {}, {}", job.id, self.context);
            assert!(is_first || job.status.state != State::Active, "job {}, {}", job.id, self.context);
        }
    }

    /// Checks that the job was the right one to start next, and makes it active.
    fn check_start(&mut self, job_type: &str, id: u64) {
        let context = format!("job {id}, {}", self.context);
        let (group, priority) = (group_of(&self.jobs[&id].status), self.jobs[&id].status.priority);
        assert!(group.0 == job_type && !self.paused.contains(job_type), "{context}");
        assert_eq!(self.first_ready_jobs().get(&group), Some(&(priority, id)), "{context}");

        let mut eligible = self.eligible_jobs(job_type);
        assert!(eligible.values().all(|&(other, _)| priority <= other), "{eligible:?} is more urgent: {context}");
        eligible.retain(|other, &mut (other_priority, _)| *other != group && other_priority == priority);
        self.overtakers.retain(|other, _| other.0 != job_type || eligible.contains_key(other));
        for other in eligible.into_keys() {
            let is_first_time = self.overtakers.entry(other.clone()).or_default().insert(group.clone());
            assert!(is_first_time, "{other:?} was passed over twice: {context}");
        }

        let limits = self.limits_of(job_type);
        let in_type = |other: &GroupName| other.0 == job_type;
        assert!(self.has_room(in_type, limits.concurrency, limits.rate, false), "{context}");
        if group.1.is_some() {
            let in_group = |other: &GroupName| *other == group;
            assert!(self.has_room(in_group, limits.group_concurrency, limits.group_rate, false), "{context}");
        }
        self.jobs.get_mut(&id).unwrap().status.state = State::Active;
        self.starts.push(Start { group, at: self.now, has_same_limits: true });
    }

    fn limits_of(&self, job_type: &str) -> StoredLimits {
        self.limits.get(job_type).copied().unwrap_or_default()
    }

    /// Returns the priority and the id of each group's first ready job.
    fn first_ready_jobs(&self) -> HashMap<GroupName, (Priority, u64)> {
        let mut first_jobs = HashMap::new();
        for job in self.jobs.values().filter(|job| job.status.state == State::Inactive) {
            if sequence_of(&job.status).is_none_or(|sequence| self.sequences[&sequence][0] == job.id) {
                let place = (job.status.priority, job.id);
                let first = first_jobs.entry(group_of(&job.status)).or_insert(place);
                *first = place.min(*first);
            }
        }
        first_jobs
    }

    /// Like [`Self::first_ready_jobs`], for the groups of one type that are surely below their limits.
    fn eligible_jobs(&self, job_type: &str) -> HashMap<GroupName, (Priority, u64)> {
        let StoredLimits { group_concurrency, group_rate, .. } = self.limits_of(job_type);
        let mut first_jobs = self.first_ready_jobs();
        first_jobs.retain(|group, _| {
            let has_room = || self.has_room(|other| other == group, group_concurrency, group_rate, true);
            group.0 == job_type && (group.1.is_none() || has_room())
        });
        first_jobs
    }

    fn type_surely_has_room(&self, job_type: &str) -> bool {
        let StoredLimits { concurrency, rate, .. } = self.limits_of(job_type);
        !self.paused.contains(job_type) && self.has_room(|group| group.0 == job_type, concurrency, rate, true)
    }

    /// Returns whether these limits let one more job start in the chosen groups. `is_cautious` also counts the starts
    /// that a store may count, and need not.
    fn has_room(
        &self,
        is_chosen: impl Fn(&GroupName) -> bool,
        concurrency: Option<u32>,
        rate: Option<StoredRate>,
        is_cautious: bool,
    ) -> bool {
        let active_jobs = self.jobs.values().filter(|job| job.status.state == State::Active);
        let active = active_jobs.filter(|job| is_chosen(&group_of(&job.status))).count();
        let is_below_rate = |StoredRate { count, period }| {
            let counts = |start: &&Start| match is_cautious {
                true => self.now - start.at < period + RATE_SLACK,
                false => self.now - start.at < period && start.has_same_limits,
            };
            self.starts.iter().filter(counts).filter(|start| is_chosen(&start.group)).count() < count as usize
        };
        concurrency.is_none_or(|limit| active < limit as usize) && rate.is_none_or(is_below_rate)
    }

    async fn check_counts_and_listings(&self, store: &dyn JobStore) {
        let types: HashMap<_, _> =
            store.types(String::new()).await.unwrap().into_iter().map(|stored| (stored.name.clone(), stored)).collect();
        for job_type in TYPES {
            let jobs = || self.jobs.values().filter(|job| job.status.job_type == job_type);
            let list = |status| store.ids(JobFilter { job_type: Some(job_type.into()), status }, WHOLE_LISTING);
            for state in State::ALL {
                let ids: Vec<_> = jobs().filter(|job| job.status.state == state).map(|job| job.id).collect();
                let count = types.get(job_type).map_or(0, |stored| stored.counts[state as usize]);
                assert_eq!(count, ids.len() as u64, "{state}, {}", self.context);
                assert_eq!(list(StatusFilter::InState(state)).await.unwrap(), ids, "{state}, {}", self.context);
            }
            let failed_ids = jobs().filter(|job| job.status.state == State::Failed).map(|job| job.id);
            let holders: Vec<_> =
                failed_ids.filter(|id| self.sequences.values().any(|ids| ids.first() == Some(id))).collect();
            let holding = StatusFilter::InSubstates(vec![Substate::HoldsSequence]);
            assert_eq!(list(holding).await.unwrap(), holders, "{}", self.context);
            for substate in Substate::ALL {
                let ids: Vec<_> =
                    jobs().filter(|job| job.status.substate() == Some(substate)).map(|job| job.id).collect();
                let count = types.get(job_type).map_or(0, |stored| stored.substates[substate as usize]);
                assert_eq!(count, ids.len() as u64, "{substate}, {}", self.context);
                let listed = list(StatusFilter::InSubstates(vec![substate])).await.unwrap();
                assert_eq!(listed, ids, "{substate}, {}", self.context);
            }
            let mut ready_by_group = HashMap::new();
            for job in jobs().filter(|job| job.status.is_ready()) {
                if let Some(key) = &job.status.details.group {
                    *ready_by_group.entry(key.clone()).or_insert(0) += 1;
                }
            }
            let groups = store.groups(job_type.into()).await.unwrap();
            let listed: HashMap<_, _> = groups.into_iter().map(|group| (group.key, group.waiting)).collect();
            assert_eq!(listed, ready_by_group, "{}", self.context);
        }
    }
}

//! Chooses the jobs of a claim: by priority, then from the groups in turn, then by id, within the type's limits.

use foldhash::HashMap;

use super::indexes::{GroupIndex, JobIndex};
use super::records::{GroupId, RecentClaim, index_of};
use super::transaction::{Step, Transaction};
use crate::jobs::model::{Priority, State, limits};
use crate::jobs::store::event::StoredEventKind;
use crate::jobs::store::lease::LeaseTerms;
use crate::jobs::store::reply::{ChangeReply, ClaimedJob, RunFlags};
use crate::jobs::store::type_limits::StoredLimits;

/// A claim ends once it has parked this many groups.
const MAX_PARKED: usize = limits::BATCH;

/// Whose turn it is.
enum Turn {
    /// This job is next, and it has no group.
    Ungrouped(u64),
    Group(GroupId),
}

/// A claim in progress.
struct Claiming<'a> {
    job_type: &'a str,
    limits: StoredLimits,
    /// The most jobs that the type's limits allow.
    allowed: usize,
    /// The most jobs that the claim and the type's limits allow.
    room: usize,
    record: RecentClaim,
    jobs: Vec<ClaimedJob>,
    parked: usize,
    /// The number of active jobs in each group that has had a turn, if groups have a limit on that.
    active_by_group: HashMap<GroupId, u32>,
}

impl Transaction<'_, '_> {
    /// Starts a claim, with the room that the type's limits leave it.
    fn begin_claim<'a>(
        &mut self,
        job_type: &'a str,
        limit: usize,
        token: u64,
        lease: LeaseTerms,
    ) -> Step<Claiming<'a>> {
        let now = self.now;
        let state = self.job_type(job_type)?;
        let limits = state.limits;
        let mut allowed = if state.is_paused { 0 } else { usize::MAX };
        if let Some(concurrency) = limits.concurrency {
            allowed = allowed.min(u64::from(concurrency).saturating_sub(state.counts[State::Active as usize]) as usize);
        }
        if let Some(rate) = limits.rate {
            allowed = allowed.min(state.starts.room(rate, now) as usize);
        }
        Ok(Claiming {
            job_type,
            limits,
            allowed,
            room: limit.min(allowed),
            record: RecentClaim::new(job_type, token, lease, now),
            jobs: Vec::new(),
            parked: 0,
            active_by_group: HashMap::default(),
        })
    }

    /// Only looks at the records that a claim would start with.
    pub fn request_jobs(&mut self, job_type: &str, limit: usize, token: u64, lease: LeaseTerms) -> Step {
        let claim = self.begin_claim(job_type, limit, token, lease)?;
        if claim.room > 0 { self.request_lines(&claim) } else { Ok(()) }
    }

    /// Makes up to `limit` ready jobs active under `token`, unless the type is paused or has a reader.
    pub fn claim(&mut self, job_type: &str, limit: usize, token: u64, lease: LeaseTerms) -> Step<ChangeReply> {
        if let Some(reader) = self.hold_for_workers(job_type)? {
            return Ok(ChangeReply::Held(reader));
        }
        let now = self.now;
        let mut claim = self.begin_claim(job_type, limit, token, lease)?;
        let has_run_out = claim.room > 0 && self.take_jobs(&mut claim)?;
        if has_run_out {
            self.withdraw_ready_hint(job_type);
        }

        let Claiming { limits, allowed, record, jobs, .. } = claim;
        let starts = &mut self.job_type(job_type)?.starts;
        if let Some(rate) = limits.rate.filter(|_| !jobs.is_empty()) {
            starts.record(rate, now, jobs.len() as u32);
        }
        let rate_wait = limits.rate.and_then(|rate| starts.opens_at(rate, now)).map(|time| time - now);
        if !jobs.is_empty() {
            self.head.gaps.grant(now, record.due_at);
            // The active jobs of a group are counted through an index, which has only those that are written.
            if limits.group_concurrency.is_none() {
                self.claims.push(record);
            }
        }
        let may_have_more = !has_run_out && jobs.len() < allowed;
        Ok(ChangeReply::Claimed { jobs, may_have_more, rate_wait, last_event: self.snapshot.head.last_event, now })
    }

    /// Takes jobs until the claim is full, and returns whether it has run out of jobs first.
    fn take_jobs(&mut self, claim: &mut Claiming<'_>) -> Step<bool> {
        self.request_lines(claim)?;
        while claim.jobs.len() < claim.room
            && claim.parked < MAX_PARKED
            && !claim.jobs.last().is_some_and(ClaimedJob::must_run_alone)
        {
            let goes_on = match self.next_turn(claim)? {
                None => return Ok(true),
                Some(Turn::Ungrouped(id)) => {
                    let has_started = self.start(claim, id)?;
                    if has_started {
                        self.job_type(claim.job_type)?.ungrouped_turn = self.head.last_number;
                    }
                    has_started
                }
                Some(Turn::Group(group)) => self.serve_group(claim, group)?,
            };
            if !goes_on {
                break;
            }
        }
        Ok(false)
    }

    /// Looks at the front of each line that the claim may take from, so that the store can read them all at once.
    fn request_lines(&mut self, claim: &Claiming<'_>) -> Step {
        let mut result = Ok(());
        for priority in Priority::ALL {
            let cursor = &self.job_type(claim.job_type)?.ready[index_of(priority)];
            let (stragglers, floor): (Vec<_>, _) = (cursor.stragglers().take(claim.room).collect(), cursor.scan_from());
            for id in stragglers {
                result = result.and(self.jobs.get(&id).map(drop));
            }
            if let Some(floor) = floor {
                let index = JobIndex::Ready(claim.job_type.to_owned(), priority);
                result = result.and(self.jobs.first(&index, &(0, floor), claim.room).map(drop));
            }
            result = result.and(self.first_group(claim, priority).map(drop));
            result = result.and(self.request_groups(claim, priority));
        }
        result
    }

    /// Looks at the jobs that the claim would take from the first groups at this priority.
    fn request_groups(&mut self, claim: &Claiming<'_>, priority: Priority) -> Step {
        let mut groups = Vec::new();
        for id in self.groups.known_ids(&GroupIndex::Turns(claim.job_type.to_owned(), priority), claim.room) {
            let group = self.group(&id)?;
            groups.extend(group.next.map(|(_, floor)| (group.ready[index_of(priority)] as usize, floor, id)));
        }
        // The groups with the fewest jobs come first, since they leave their part of the room to the others.
        groups.sort_by_key(|&(ready, ..)| ready);
        let (mut room, mut result) = (claim.room, Ok(()));
        for (index, (ready, floor, id)) in groups.iter().enumerate() {
            let share = room.div_ceil(groups.len() - index).max(1);
            room = room.saturating_sub(*ready.min(&(room / (groups.len() - index))));
            let first = self.jobs.first(&JobIndex::Group(id.clone()), &(priority as i64, *floor), share);
            result = result.and(first.map(drop));
            if let Some(limit) = claim.limits.group_concurrency {
                result = result.and(self.count_active(id, limit).map(drop));
            }
        }
        result
    }

    /// Returns whose turn it is, at the most urgent priority that has a ready job.
    fn next_turn(&mut self, claim: &Claiming<'_>) -> Step<Option<Turn>> {
        let state = self.job_type(claim.job_type)?;
        let ungrouped_turn = state.ungrouped_turn;
        let is_worth_a_look = |at: usize| !state.ready[at].is_known_empty() || !state.turns[at].is_known_empty();
        let first = (0..Priority::ALL.len()).find(|&at| is_worth_a_look(at)).unwrap_or(Priority::ALL.len());
        for &priority in &Priority::ALL[first..] {
            match (self.first_ungrouped(claim, priority)?, self.first_group(claim, priority)?) {
                (Some(id), group) if group.as_ref().is_none_or(|&(turn, _)| ungrouped_turn < turn) => {
                    return Ok(Some(Turn::Ungrouped(id)));
                }
                (_, Some((_, group))) => return Ok(Some(Turn::Group(group))),
                (_, None) => {}
            }
        }
        Ok(None)
    }

    /// Returns the ready job without a group that has this priority and the lowest id.
    fn first_ungrouped(&mut self, claim: &Claiming<'_>, priority: Priority) -> Step<Option<u64>> {
        let cursor = &self.job_type(claim.job_type)?.ready[index_of(priority)];
        if let Some(id) = cursor.stragglers().next() {
            return Ok(Some(id));
        }
        let Some(floor) = cursor.scan_from() else { return Ok(None) };
        let index = JobIndex::Ready(claim.job_type.to_owned(), priority);
        let first = self.jobs.first(&index, &(0, floor), claim.room)?.map(|(_, id)| id);
        self.job_type(claim.job_type)?.ready[index_of(priority)].found(first);
        Ok(first)
    }

    /// Returns the group with the lowest turn at this priority, and that turn.
    fn first_group(&mut self, claim: &Claiming<'_>, priority: Priority) -> Step<Option<(u64, GroupId)>> {
        let Some(floor) = self.job_type(claim.job_type)?.turns[index_of(priority)].scan_from() else { return Ok(None) };
        let index = GroupIndex::Turns(claim.job_type.to_owned(), priority);
        let first = self.groups.first(&index, &(floor as i64, GroupId::default()), claim.room)?;
        let first = first.map(|(turn, group)| (turn as u64, group));
        self.job_type(claim.job_type)?.turns[index_of(priority)].found(first.as_ref().map(|&(turn, _)| turn));
        Ok(first)
    }

    /// Starts a group's first job and sends the group to the end of the line, or parks the group if it is at a limit.
    /// Returns whether the claim can go on.
    fn serve_group(&mut self, claim: &mut Claiming<'_>, id: GroupId) -> Step<bool> {
        let mut group = self.group(&id)?;
        let mut is_full = false;
        if let Some(limit) = claim.limits.group_concurrency {
            let active = claim.active_by_group.get(&id).map_or_else(|| self.count_active(&id, limit), |&n| Ok(n))?;
            claim.active_by_group.insert(id.clone(), active + 1);
            is_full = active >= limit;
        }
        let opens_at = claim.limits.group_rate.and_then(|rate| group.starts.opens_at(rate, self.now));
        if is_full || opens_at.is_some() {
            group.turn = 0;
            group.due_at = opens_at.unwrap_or(0);
            match opens_at {
                Some(_) => self.hint(StoredEventKind::Delayed, claim.job_type),
                None => self.job_type(claim.job_type)?.parks_groups = true,
            }
            claim.parked += 1;
            self.put_group(id, group)?;
            return Ok(true);
        }

        let Some((priority, floor)) = group.next else { return Ok(false) };
        let first = self.jobs.first(&JobIndex::Group(id.clone()), &(priority as i64, floor), 1)?;
        let Some((_, job)) = first else { return Ok(false) };
        group.next = Some((priority, job));
        let bytes = self.jobs.get(&job)?.map_or(0, |job| job.bytes);
        if !self.claimed_bytes.has_room_for(bytes) {
            return Ok(false);
        }
        if let Some(rate) = claim.limits.group_rate {
            group.starts.record(rate, self.now, 1);
        }
        self.give_turn(&mut group);
        self.put_group(id, group)?;
        self.start(claim, job)
    }

    /// Counts a group's active jobs, up to `limit`.
    fn count_active(&mut self, id: &GroupId, limit: u32) -> Step<u32> {
        let index = JobIndex::ActiveInGroup(id.clone());
        let mut from = JobIndex::FIRST_ACTIVE;
        for count in 0..limit {
            match self.jobs.first(&index, &from, limit as usize)? {
                Some((rank, job)) => from = (rank, job + 1),
                None => return Ok(count),
            }
        }
        Ok(limit)
    }

    /// Makes a ready job active, and returns whether the reply had room for it.
    fn start(&mut self, claim: &mut Claiming<'_>, id: u64) -> Step<bool> {
        // A store that reads without its lock can see a job that another write has just taken. That write then wins.
        let Some(mut job) = self.job(id)?.filter(|job| job.is_ready()) else { return Ok(false) };
        if !self.claimed_bytes.take(job.bytes) {
            return Ok(false);
        }
        claim.jobs.push(ClaimedJob {
            id,
            attempts: job.attempts,
            lost_leases: job.lost_leases,
            is_failing: job.details.is_failing,
            run: job.details.run.as_deref().map(RunFlags::from).unwrap_or_default(),
            definition: self.commit.definition_of(id).unwrap_or_default().to_owned(),
        });
        claim.record.ids.push(id);
        claim.record.start(&mut job);
        self.emit(StoredEventKind::Start, id, claim.job_type, "");
        self.put_job(id, job).map(|()| true)
    }
}

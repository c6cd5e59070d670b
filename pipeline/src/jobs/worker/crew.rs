//! A worker's loop. Each round records the attempts that have ended and claims jobs for their slots, in one write.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tokio::sync::{broadcast, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::StartWorker;
use super::attempt::{Assignment, Verdict};
use super::leases::{HeldJobs, JobLeases};
use super::occupancy::ClaimPauses;
use crate::core::{lock, report};
use crate::jobs::events::Hint;
use crate::jobs::queue::POLL;
use crate::jobs::storage::{Change, Claimed, Happening, Holder, Lease, Reply, WORKERS, new_token};
use crate::jobs::writer::batch_of;
use crate::jobs::{Job, JobError, limits, logging};
use crate::store::lease::LeaseRenewer;

pub(super) struct Crew {
    settings: StartWorker,
    job_type: Arc<str>,
    lease: Lease,
    held: Arc<HeldJobs>,
    renewer: LeaseRenewer,
    running: JoinSet<Verdict>,
    /// Ended, and not recorded yet.
    verdicts: VecDeque<Verdict>,
    hints: broadcast::Receiver<Hint>,
    claim_pauses: ClaimPauses,
    /// Whether a claim could find jobs. After one came up short, it takes a hint or the next poll.
    is_hopeful: bool,
    next_poll: Instant,
    /// Once it is closing, when it stops waiting for its jobs.
    closes_at: Option<Instant>,
    /// Whether the last claim found that a workflow reads the type.
    is_standing_by: bool,
    /// What is still to go in the event log.
    fault: Option<String>,
}

impl Crew {
    pub async fn run(settings: StartWorker, mut stopped: oneshot::Receiver<()>) {
        let lease = Lease::new(settings.lease);
        let held = Arc::<HeldJobs>::default();
        let mut crew = Self {
            hints: settings.queue.hints(),
            claim_pauses: ClaimPauses::new(),
            renewer: LeaseRenewer::start(JobLeases::new(settings.queue.0.store.sibling().await, held.clone(), lease)),
            held,
            job_type: settings.job_type.as_str().into(),
            lease,
            settings,
            running: JoinSet::new(),
            verdicts: VecDeque::new(),
            is_hopeful: true,
            next_poll: Instant::now(),
            closes_at: None,
            is_standing_by: false,
            fault: None,
        };
        loop {
            crew.gather(&mut stopped);
            if crew.closes_at.is_some() && crew.running.is_empty() && crew.verdicts.is_empty() {
                // Any other workers hold the type again with their next claim. Nothing has to wait for this write.
                let leave = Change::Leave { job_type: crew.settings.job_type, token: WORKERS };
                drop(crew.settings.queue.write_one(leave));
                return;
            }
            if crew.verdicts.is_empty() && crew.wanted() == 0 {
                crew.idle(&mut stopped).await;
            } else if let Err(error) = crew.round().await {
                crew.note_fault(format!("cannot write to its store, and keeps trying: {error}"));
                sleep(POLL).await;
            }
        }
    }

    /// Takes in all that has happened, without waiting.
    fn gather(&mut self, stopped: &mut oneshot::Receiver<()>) {
        while let Some(ended) = self.running.try_join_next() {
            self.verdicts.extend(ended.ok());
        }
        loop {
            match self.hints.try_recv() {
                Err(broadcast::error::TryRecvError::Empty | broadcast::error::TryRecvError::Closed) => break,
                hint => self.heed(hint.ok().flatten()),
            }
        }
        let now = Instant::now();
        self.is_hopeful |= now >= self.next_poll;
        let was_refused = self.verdicts.iter().any(|verdict| verdict.was_refused);
        match self.closes_at {
            None if was_refused || stopped.try_recv() != Err(oneshot::error::TryRecvError::Empty) => {
                self.closes_at = Some(now + self.settings.close_timeout);
                if was_refused {
                    self.note_fault("stops, because its pipeline is closed".to_owned());
                }
            }
            Some(closes_at) if now >= closes_at && !self.running.is_empty() => self.give_up(),
            _ => {}
        }
    }

    fn heed(&mut self, hint: Hint) {
        let Some(events) = hint else {
            self.is_hopeful = true;
            return self.renewer.renew_now();
        };
        let ours = events.iter().filter(|event| event.job_type == self.settings.job_type);
        self.is_hopeful |= ours.clone().any(|event| event.happening == Happening::Ready);
        let ended = ours.filter(|event| matches!(event.happening, Happening::Taken | Happening::Remove));
        let ended: HashSet<u64> = ended.map(|event| event.id).collect();
        if !ended.is_empty() && lock(&self.held).keys().any(|(id, _)| ended.contains(id)) {
            self.renewer.renew_now();
        }
    }

    /// Cancels the running jobs, and gives them back.
    fn give_up(&mut self) {
        let held = lock(&self.held);
        held.values().for_each(Job::cancel_attempt);
        self.running = JoinSet::new();
        let unsettled = held.keys().filter(|&&claim| self.verdicts.iter().all(|verdict| verdict.claim != claim));
        let releases = Vec::from_iter(unsettled.copied().map(Verdict::release));
        self.verdicts.extend(releases);
    }

    /// How many jobs to claim once the verdicts are recorded.
    fn wanted(&self) -> usize {
        let is_claiming = self.is_hopeful && self.closes_at.is_none() && !self.claim_pauses.are_in_force();
        if is_claiming { (self.settings.concurrency - self.running.len()).min(limits::BATCH) } else { 0 }
    }

    async fn idle(&mut self, stopped: &mut oneshot::Receiver<()>) {
        // A worker that is hopeful and idle may not claim now, so it has nothing to poll for.
        let wake_at = self.closes_at.unwrap_or(if self.is_hopeful { Instant::now() + POLL } else { self.next_poll });
        tokio::select! {
            biased;
            Some(ended) = self.running.join_next() => self.verdicts.extend(ended.ok()),
            hint = self.hints.recv() => self.heed(hint.ok().flatten()),
            _ = stopped, if self.closes_at.is_none() => {}
            () = self.claim_pauses.changed() => {}
            () = sleep_until(wake_at) => {}
        }
    }

    async fn round(&mut self) -> Result<(), JobError> {
        let StartWorker { queue, job_type, .. } = &self.settings;
        let mut changes =
            batch_of(&mut self.verdicts.iter().map(|verdict| Change::Settle(verdict.settle.clone())).peekable());
        let settled = changes.len();
        if let Some(message) = &self.fault {
            changes.push(Change::Fault {
                job_type: job_type.clone(),
                message: crate::core::cut(message, limits::EVENT_TEXT_BYTES),
            });
        }
        let token = new_token();
        let limit = if settled == self.verdicts.len() { self.wanted() } else { 0 };
        if limit > 0 {
            changes.push(Change::Claim { job_type: job_type.clone(), limit, token, lease: self.lease });
        }

        let sent = Instant::now();
        let mut replies = queue.write(changes).await?;
        self.fault = None;
        for (verdict, reply) in self.verdicts.drain(..settled).zip(&replies) {
            lock(&self.held).remove(&verdict.claim);
            if matches!(reply, Reply::Stale | Reply::NotFound) {
                logging::taken_away(job_type, verdict.settle.id);
            }
        }
        match replies.pop() {
            Some(Reply::Claimed { jobs, may_have_more, last_event }) => {
                (self.is_hopeful, self.next_poll, self.is_standing_by) = (may_have_more, Instant::now() + POLL, false);
                self.start(jobs, token, last_event, sent).await;
            }
            Some(Reply::Held(Holder { workflow, .. })) => {
                if !self.is_standing_by {
                    logging::standing_by(job_type, &workflow.unwrap_or_default());
                }
                (self.is_hopeful, self.next_poll, self.is_standing_by) = (false, Instant::now() + POLL, true);
            }
            _ => {}
        }
        Ok(())
    }

    /// Starts the jobs of a claim that was `sent` at that time.
    async fn start(&mut self, jobs: Vec<Claimed>, token: u64, last_event: u64, sent: Instant) {
        let StartWorker { queue, lease, work, .. } = &self.settings;
        let assignments =
            Vec::from_iter(jobs.into_iter().map(|job| Assignment::new(queue, job, token, *lease, last_event)));
        let claims = Vec::from_iter(assignments.iter().map(|assignment| (assignment.job.id(), token)));
        lock(&self.held)
            .extend(claims.iter().zip(&assignments).map(|(claim, assignment)| (*claim, assignment.job.clone())));

        // The renewer could not know of these claims while the reply was held up, so others may have the jobs by now.
        if !claims.is_empty() && sent.elapsed() > *lease / 3 {
            match queue.write_one(Change::Renew { claims, lease: self.lease }).await {
                Ok(Reply::Renewed { lost }) => lost.iter().for_each(|&index| assignments[index].job.cancel_attempt()),
                _ => assignments.iter().for_each(|assignment| assignment.job.cancel_attempt()),
            }
        }
        for assignment in assignments {
            self.running.spawn(assignment.run(self.job_type.clone(), work.clone()));
        }
    }

    /// Only the first of a series is told, and it goes in the event log when the store takes writes again.
    fn note_fault(&mut self, what: String) {
        if self.fault.is_none() {
            let message = format!("the worker for `{}` {what}", self.settings.job_type);
            report(format_args!("{message}"));
            self.fault = Some(message);
        }
    }
}

//! A worker's loop. Each round records the attempts that have ended and claims jobs for their slots, in one write.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::attempt::{AttemptReport, ClaimedAttempt};
use super::handler::DynHandler;
use super::leases::{HeldJobs, JobLeases};
use super::logging;
use crate::core::{lock, report, truncate};
use crate::jobs::client::occupancy::ClaimPauseWatcher;
use crate::jobs::client::{Hint, POLL_INTERVAL, Queue, take_batch};
use crate::jobs::model::{JobError, LoopTimer, limits};
use crate::jobs::store::{Change, ChangeReply, ClaimedJob, LeaseTerms, StoredEventKind, WORKERS_TOKEN, new_token};
use crate::store::lease::LeaseRenewer;

/// How often a closing worker closes its handler's open batches.
const FLUSH_INTERVAL: Duration = Duration::from_millis(10);
/// How long a closing worker keeps the jobs that it has cancelled, so that they are undone before they run elsewhere.
/// It is shorter than the time for which `Worker::close` waits for the last writes.
const UNDO_TIMEOUT: Duration = Duration::from_secs(3);

/// What a worker is started with.
pub(super) struct WorkerSettings {
    pub queue: Queue,
    pub job_type: String,
    pub concurrency: usize,
    pub handler: Arc<dyn DynHandler>,
    pub lease: Duration,
    pub close_timeout: Duration,
}

/// The state of one running worker.
pub(super) struct WorkerLoop {
    settings: WorkerSettings,
    /// The job type in a form that is cheap to hand to each attempt.
    job_type: Arc<str>,
    lease: LeaseTerms,
    /// The jobs that are claimed and whose outcomes are not recorded yet. The renewer shares them.
    held: Arc<HeldJobs>,
    renewer: LeaseRenewer,
    running: JoinSet<AttemptReport>,
    /// The reports of the attempts that have ended and are not recorded yet.
    reports: VecDeque<AttemptReport>,
    hints: broadcast::Receiver<Hint>,
    claim_pauses: ClaimPauseWatcher,
    timer: LoopTimer,
    /// Brings the deadline for closing, or is dropped together with the `Worker`.
    stopped: oneshot::Receiver<Instant>,
    /// Whether a claim could find jobs. After a claim came up short, only a hint or the next poll sets it again.
    may_have_jobs: bool,
    next_poll: Instant,
    /// When the worker stops waiting for its jobs. It is set once the worker is closing.
    close_deadline: Option<Instant>,
    /// Whether the close timeout has passed, and the worker waits only for its cancelled jobs to be undone.
    is_waiting_for_undos: bool,
    /// Whether the last claim found that a workflow reads the type.
    is_standing_by: bool,
    /// An error of the worker's own that is still to go in the event log.
    unlogged_error: Option<String>,
}

impl WorkerLoop {
    /// Prepares the loop, and starts the thread that renews its leases.
    pub async fn new(settings: WorkerSettings, timer: LoopTimer, stopped: oneshot::Receiver<Instant>) -> Self {
        let queue = &settings.queue;
        let hints = queue.hints();
        let lease = LeaseTerms::new(settings.lease);
        let held = Arc::<HeldJobs>::default();
        let store = queue.0.store.independent_handle().await;
        Self {
            job_type: settings.job_type.as_str().into(),
            lease,
            renewer: LeaseRenewer::start(JobLeases::new(store, held.clone(), lease, queue.clock().timer())),
            held,
            running: JoinSet::new(),
            reports: VecDeque::new(),
            hints,
            claim_pauses: ClaimPauseWatcher::new(),
            timer,
            stopped,
            may_have_jobs: true,
            next_poll: queue.clock().instant(),
            close_deadline: None,
            is_waiting_for_undos: false,
            is_standing_by: false,
            unlogged_error: None,
            settings,
        }
    }

    /// Works until the worker is closing and has recorded or given back all of its jobs.
    pub async fn run(mut self) {
        loop {
            self.collect_updates();
            if self.close_deadline.is_some() && self.running.is_empty() && self.reports.is_empty() {
                // Any other workers hold the type again with their next claim. Nothing has to wait for this write.
                let release = Change::ReleaseType { job_type: self.settings.job_type, token: WORKERS_TOKEN };
                drop(self.settings.queue.write_one(release));
                return;
            }
            if self.reports.is_empty() && self.claim_limit() == 0 {
                self.wait_for_update().await;
            } else if let Err(error) = self.record_and_claim().await {
                self.report_error(&format!("cannot write to its store, and keeps trying: {error}"));
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    fn now(&self) -> Instant {
        self.settings.queue.clock().instant()
    }

    /// Takes in the ended attempts, the hints, the time and the signal to stop, without waiting.
    fn collect_updates(&mut self) {
        while let Some(ended) = self.running.try_join_next() {
            if let Ok(report) = ended {
                self.reports.push_back(report);
            }
        }
        loop {
            match self.hints.try_recv() {
                Ok(hint) => self.apply_hint(hint),
                Err(broadcast::error::TryRecvError::Lagged(_)) => self.apply_hint(None),
                Err(_) => break,
            }
        }
        let now = self.now();
        if now >= self.next_poll {
            self.may_have_jobs = true;
        }
        if let Some(deadline) = self.close_deadline {
            if now >= deadline && !self.running.is_empty() {
                self.cancel_running_jobs(now);
            }
        } else if self.reports.iter().any(|report| report.was_refused) {
            self.start_closing(None);
            self.report_error("stops, because its pipeline is closed");
        } else {
            match self.stopped.try_recv() {
                Err(oneshot::error::TryRecvError::Empty) => {}
                deadline => self.start_closing(deadline.ok()),
            }
        }
    }

    /// Stops claiming. Without a deadline, the close timeout starts now.
    fn start_closing(&mut self, deadline: Option<Instant>) {
        self.close_deadline = Some(deadline.unwrap_or_else(|| self.now() + self.settings.close_timeout));
        self.settings.handler.stop_waiting();
    }

    /// Notes that there may be new jobs, and has the renewer check at once if a running job may have been taken away.
    fn apply_hint(&mut self, hint: Hint) {
        let Some(events) = hint else {
            self.may_have_jobs = true;
            self.renewer.renew_now();
            return;
        };
        let mut taken = HashSet::new();
        for event in events.iter().filter(|event| event.job_type == self.settings.job_type) {
            match event.kind {
                StoredEventKind::Ready => self.may_have_jobs = true,
                StoredEventKind::Taken | StoredEventKind::Remove => {
                    taken.insert(event.id);
                }
                _ => {}
            }
        }
        if !taken.is_empty() && lock(&self.held).keys().any(|(id, _)| taken.contains(id)) {
            self.renewer.renew_now();
        }
    }

    /// Cancels the running jobs, and queues the reports that give them back. Jobs that may have steps to undo first get
    /// a later deadline.
    fn cancel_running_jobs(&mut self, now: Instant) {
        let held = lock(&self.held);
        for job in held.values() {
            job.cancel_attempt();
        }
        if self.settings.handler.can_undo() && !self.is_waiting_for_undos {
            self.is_waiting_for_undos = true;
            self.close_deadline = Some(now + UNDO_TIMEOUT);
            return;
        }
        // Dropping the set aborts its tasks.
        self.running = JoinSet::new();
        let reported: HashSet<_> = self.reports.iter().map(|report| report.claim).collect();
        for &claim in held.keys().filter(|claim| !reported.contains(claim)) {
            self.reports.push_back(AttemptReport::release(claim));
        }
    }

    /// Returns how many jobs to claim once the reports are recorded.
    fn claim_limit(&self) -> usize {
        if !self.may_have_jobs || self.close_deadline.is_some() || self.claim_pauses.is_paused() {
            return 0;
        }
        (self.settings.concurrency - self.running.len()).min(limits::BATCH)
    }

    /// Waits until there may be something to record or to claim.
    async fn wait_for_update(&mut self) {
        let wake_at = match self.close_deadline {
            Some(deadline) => deadline,
            // There may be jobs, but the worker may not claim them now, so it has nothing to poll for.
            None if self.may_have_jobs => self.now() + POLL_INTERVAL,
            None => self.next_poll,
        };
        tokio::select! {
            biased;
            Some(ended) = self.running.join_next() => {
                if let Ok(report) = ended {
                    self.reports.push_back(report);
                }
            }
            hint = self.hints.recv() => self.apply_hint(hint.unwrap_or(None)),
            deadline = &mut self.stopped, if self.close_deadline.is_none() => self.start_closing(deadline.ok()),
            () = self.claim_pauses.changed() => {}
            () = self.timer.sleep_until(wake_at) => {}
            () = keep_flushing(&*self.settings.handler), if self.close_deadline.is_some() => {}
        }
    }

    /// Records a batch of reports, claims jobs for the free slots in the same write, and starts those jobs.
    async fn record_and_claim(&mut self) -> Result<(), JobError> {
        let WorkerSettings { queue, job_type, .. } = &self.settings;
        let transitions = self.reports.iter().map(|report| Change::Transition(report.transition.clone()));
        let mut changes = take_batch(&mut transitions.peekable());
        let recorded = changes.len();
        if let Some(message) = &self.unlogged_error {
            changes.push(Change::LogError {
                job_type: job_type.clone(),
                message: truncate(message, limits::EVENT_TEXT_BYTES),
            });
        }
        let token = new_token();
        // A job keeps its slot until its outcome is recorded.
        let limit = if recorded == self.reports.len() { self.claim_limit() } else { 0 };
        if limit > 0 {
            changes.push(Change::Claim { job_type: job_type.clone(), limit, token, lease: self.lease });
        }

        let sent_at = self.now();
        let mut replies = queue.write(changes).await?;
        self.unlogged_error = None;
        for (report, reply) in self.reports.drain(..recorded).zip(&replies) {
            lock(&self.held).remove(&report.claim);
            if matches!(reply, ChangeReply::Stale | ChangeReply::NotFound) {
                logging::taken_away(job_type, report.transition.id);
            }
        }
        match replies.pop() {
            Some(ChangeReply::Claimed { jobs, may_have_more, last_event, .. }) => {
                self.is_standing_by = false;
                self.may_have_jobs = may_have_more;
                self.next_poll = self.now() + POLL_INTERVAL;
                self.start_attempts(jobs, token, last_event, sent_at).await;
            }
            Some(ChangeReply::Held(holder)) => {
                if !self.is_standing_by {
                    logging::standing_by(job_type, &holder.workflow.unwrap_or_default());
                }
                self.is_standing_by = true;
                self.may_have_jobs = false;
                self.next_poll = self.now() + POLL_INTERVAL;
            }
            _ => {}
        }
        Ok(())
    }

    /// Starts the jobs of a claim that was sent at `sent_at`.
    async fn start_attempts(&mut self, jobs: Vec<ClaimedJob>, token: u64, last_event: u64, sent_at: Instant) {
        let WorkerSettings { queue, lease, handler, .. } = &self.settings;
        let attempts: Vec<_> =
            jobs.into_iter().map(|job| ClaimedAttempt::new(queue, job, token, *lease, last_event)).collect();
        lock(&self.held).extend(attempts.iter().map(|attempt| (attempt.claim(), attempt.job.clone())));

        // The renewer could not know of these claims while the reply was held up, so others may have the jobs by now.
        //
        // After a third of the lease, the claims are therefore renewed first, and those that cannot be are cancelled.
        if !attempts.is_empty() && self.now() - sent_at > *lease / 3 {
            let claims = attempts.iter().map(ClaimedAttempt::claim).collect();
            let lost = match queue.write_one(Change::Renew { claims, lease: self.lease }).await {
                Ok(ChangeReply::Renewed { lost }) => lost,
                _ => (0..attempts.len()).collect(),
            };
            for index in lost {
                attempts[index].job.cancel_attempt();
            }
        }
        for attempt in attempts {
            self.running.spawn(attempt.run(self.job_type.clone(), handler.clone()));
        }
    }

    /// Logs an error of the worker's own. Only the first of a series is logged, and it also goes in the event log when
    /// the store takes writes again.
    fn report_error(&mut self, what: &str) {
        if self.unlogged_error.is_none() {
            let message = format!("the worker for `{}` {what}", self.settings.job_type);
            report(format_args!("{message}"));
            self.unlogged_error = Some(message);
        }
    }
}

/// Closes the handler's open batches again and again, because a running job may reach a batched step after its worker
/// has begun to close. The future never ends.
async fn keep_flushing(handler: &dyn DynHandler) {
    loop {
        handler.stop_waiting();
        sleep(FLUSH_INTERVAL).await;
    }
}

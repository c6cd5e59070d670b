//! A worker's loop. Each round records the attempts that have ended and claims jobs for their slots, in one write.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{broadcast, oneshot};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep, timeout};

use super::attempt::{AttemptReport, AttemptSettings, Claim, ClaimedAttempt};
use super::failure_hook::FailureHook;
use super::handler::DynHandler;
use super::leases::{HeldJobs, JobLeases, UNREGISTER_TIMEOUT};
use super::logging;
use super::registration::Registration;
use crate::core::{lock, report, truncate};
use crate::jobs::client::occupancy::ClaimPauseWatcher;
use crate::jobs::client::{Hint, POLL_INTERVAL, Queue, take_batch};
use crate::jobs::model::{JobError, LoopTimer, limits};
use crate::jobs::store::{Change, ChangeReply, ClaimTokens, ClaimedJob, LeaseTerms, StoredEventKind, WORKERS_TOKEN};
use crate::store::StoreError;
use crate::store::lease::LeaseRenewer;

/// How often a closing worker closes its handler's open batches.
const FLUSH_INTERVAL: Duration = Duration::from_millis(10);
/// How long a closing worker keeps the jobs that it has cancelled, so that they are undone before they run elsewhere.
/// This timeout is shorter than the time for which `Worker::close` waits for the last writes.
const UNDO_TIMEOUT: Duration = Duration::from_secs(3);
/// The most times that the loop lets other tasks run before a write, so that more attempts can end and share the write.
const MAX_YIELDS: usize = 8;

/// What a worker is started with.
pub(super) struct WorkerSettings {
    pub queue: Queue,
    pub job_type: String,
    pub concurrency: usize,
    pub handler: Arc<dyn DynHandler>,
    pub failure_hook: Option<FailureHook>,
    pub lease: Duration,
    pub close_timeout: Duration,
}

/// The state of one running worker.
pub(super) struct WorkerLoop {
    settings: WorkerSettings,
    attempt_settings: Arc<AttemptSettings>,
    lease: LeaseTerms,
    tokens: ClaimTokens,
    /// The jobs that are claimed and whose outcomes are not recorded yet. The renewer shares them.
    held: Arc<HeldJobs>,
    renewer: LeaseRenewer,
    /// Ends once the renewer has been dropped and has taken the worker out of the registry.
    unregistered: oneshot::Receiver<()>,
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
        let registration = Registration::new(
            &settings.job_type,
            settings.concurrency,
            settings.handler.describe_resumable(),
            queue.clock(),
        );
        let tokens = ClaimTokens::new(registration.id);
        let (finished, unregistered) = oneshot::channel();
        let leases = JobLeases::new(store, held.clone(), lease, queue.clock().timer(), registration, finished);
        let renewer = LeaseRenewer::start(leases);
        // The first renewal registers the worker.
        renewer.renew_now();
        let attempt_settings = AttemptSettings {
            job_type: settings.job_type.clone(),
            handler: settings.handler.clone(),
            failure_hook: settings.failure_hook.clone(),
            lease: settings.lease,
        };
        Self {
            attempt_settings: Arc::new(attempt_settings),
            lease,
            tokens,
            renewer,
            unregistered,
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

    /// Works until the worker is closing and has recorded or given back all of its jobs. It fails, and leaves its jobs
    /// to their leases, if a later release has migrated the store.
    pub async fn run(mut self) -> Result<(), JobError> {
        loop {
            self.gather_reports().await;
            self.collect_updates();
            if self.close_deadline.is_some() && self.running.is_empty() && self.reports.is_empty() {
                self.leave().await;
                return Ok(());
            }
            if self.reports.is_empty() && self.claim_limit() == 0 {
                self.wait_for_update().await;
                continue;
            }
            match self.record_and_claim().await {
                Ok(()) => {}
                Err(error @ JobError::Store(StoreError::Newer { .. })) => {
                    report(format_args!("the worker for `{}` stops, because {error}", self.settings.job_type));
                    for job in lock(&self.held).values() {
                        job.cancel_attempt();
                    }
                    return Err(error);
                }
                Err(error) => {
                    self.report_error(&format!("cannot write to its store, and keeps trying: {error}"));
                    sleep(POLL_INTERVAL).await;
                }
            }
        }
    }

    /// Gives the type up, and waits briefly for the worker to be out of the registry.
    async fn leave(self) {
        // Any other workers hold the type again with their next claim. Nothing has to wait for this write.
        let release = Change::ReleaseType { job_type: self.settings.job_type, token: WORKERS_TOKEN };
        drop(self.settings.queue.write_one(release));
        drop(self.renewer);
        let _ = timeout(UNREGISTER_TIMEOUT, self.unregistered).await;
    }

    fn now(&self) -> Instant {
        self.settings.queue.clock().instant()
    }

    /// Takes in the reports of the attempts that have ended, and returns whether there were any.
    fn collect_reports(&mut self) -> bool {
        let before = self.running.len();
        while let Some(ended) = self.running.try_join_next() {
            if let Ok(report) = ended {
                self.reports.push_back(report);
            }
        }
        self.running.len() < before
    }

    /// Lets the other attempts run for as long as more of them end at once. Otherwise the first short job of a claim
    /// would get a write to itself, and the rest would wait for that write.
    async fn gather_reports(&mut self) {
        self.collect_reports();
        for _ in 0..MAX_YIELDS {
            if self.reports.is_empty() || self.running.is_empty() {
                return;
            }
            yield_now().await;
            if !self.collect_reports() {
                return;
            }
        }
    }

    /// Takes in the ended attempts, the hints, the time and the signal to stop, without waiting.
    fn collect_updates(&mut self) {
        self.collect_reports();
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
        // A job that has ended may have freed its sequence, or made room within a limit.
        let may_find_jobs = self.may_have_jobs || !self.reports.is_empty();
        if !may_find_jobs || self.close_deadline.is_some() || self.claim_pauses.is_paused() {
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
        let token = self.tokens.next();
        // A job keeps its slot until its outcome is recorded.
        let limit = if recorded == self.reports.len() { self.claim_limit() } else { 0 };
        if limit > 0 {
            changes.push(Change::Claim { job_type: job_type.clone(), limit, token, lease: self.lease });
        }

        let sent_at = self.now();
        let mut replies = queue.write(changes).await?;
        self.unlogged_error = None;
        {
            let mut held = lock(&self.held);
            for report in self.reports.range(..recorded) {
                held.remove(&report.claim);
            }
        }
        for (report, reply) in self.reports.drain(..recorded).zip(&replies) {
            if matches!(reply, ChangeReply::Stale | ChangeReply::NotFound) {
                logging::taken_away(job_type, report.transition.id);
            }
        }
        match replies.pop() {
            Some(ChangeReply::Claimed { jobs, may_have_more, rate_wait, last_event, now }) => {
                self.is_standing_by = false;
                self.may_have_jobs = may_have_more;
                // A long wait does not replace the polls, since the limit may be raised and the hint of that be lost.
                let wait = rate_wait.map_or(POLL_INTERVAL, Duration::from_millis).min(POLL_INTERVAL);
                self.next_poll = self.now() + wait;
                self.start_attempts(jobs, Claim { token, last_event, claimed_at: (now, self.now()) }, sent_at).await;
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
    async fn start_attempts(&mut self, jobs: Vec<ClaimedJob>, claim: Claim, sent_at: Instant) {
        let WorkerSettings { queue, lease, .. } = &self.settings;
        let prepare = |job| ClaimedAttempt::new(queue, job, claim, &self.attempt_settings);
        let attempts: Vec<_> = jobs.into_iter().map(prepare).collect();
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
            self.running.spawn(attempt.run(self.attempt_settings.clone()));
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

//! One attempt's copy of its job's checkpoints, and the writes that save the new ones.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::activity::Activity;
use crate::core::{lock, warn};
use crate::jobs::client::{Job, POLL_INTERVAL};
use crate::jobs::model::{CallKey, Checkpoint, Inbox, JobError, StepStatus, limits};
use crate::jobs::store::{ByteBudget, Change, ChangeReply, RunUpdate, Suspension};

/// How long the calls of an interrupted attempt get to finish and be recorded. It is shorter than the time for which a
/// closing worker keeps such a job.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// How much longer a cancel waits for the calls that have undos, since only a recorded call can be undone.
const UNDOABLE_GRACE_PERIOD: Duration = Duration::from_secs(60);
/// The most bytes of a checkpoint's entry name. PostgreSQL cannot index much more.
const KEY_BYTES: usize = 2048;

/// The progress of one job, as one attempt knows it.
pub(crate) struct Journal {
    pub(super) job: Job,
    /// Whether the pipeline has undos or starts children.
    pub(super) needs_undo: bool,
    pub(super) inbox: Inbox,
    pub(super) activity: Activity,
    pub(super) state: Mutex<JournalState>,
    /// Lets one write be under way at a time. The checkpoints that are recorded meanwhile share the next.
    pub(super) writing: tokio::sync::Mutex<()>,
    /// Why the run is stuck, if it is.
    pub(super) stuck: OnceLock<String>,
    /// Is set once the store has said that the job is no longer this attempt's.
    pub(super) lost: tokio::sync::SetOnce<()>,
    /// How many calls are being made whose steps have undos.
    pub(super) undoable_calls: AtomicUsize,
    /// The futures that record the answers of cancelled calls which went on.
    pub(super) late_answers: Mutex<Vec<BoxFuture<'static, ()>>>,
}

/// The part of a journal that changes.
#[derive(Default)]
pub(super) struct JournalState {
    pub checkpoints: BTreeMap<CallKey, StoredCheckpoint>,
    /// The size of all checkpoints.
    pub bytes: usize,
    pub last_number: u64,
    /// The names and values of the entries that the store does not have yet, oldest first.
    unsaved: VecDeque<(String, String)>,
    /// How many entries this attempt has saved.
    saved_count: usize,
    /// How many entries must be saved before another call may start.
    required_count: usize,
    /// Whether any unsaved entry takes the run further.
    has_advanced: bool,
}

/// A checkpoint with its place in the store.
pub(super) struct StoredCheckpoint {
    pub checkpoint: Arc<Checkpoint>,
    /// The name of the entry, which may have a former id.
    pub name: String,
    pub bytes: usize,
}

/// Says that the attempt may start no more calls.
pub(crate) struct Halted;

impl JournalState {
    /// Sets an entry that has to be saved before another call starts.
    pub fn set_entry(&mut self, name: String, value: String) {
        self.unsaved.push_back((name, value));
        self.required_count = self.saved_count + self.unsaved.len();
    }

    /// Changes or adds a checkpoint. If that would pass a limit, it changes nothing.
    pub fn update(&mut self, key: &CallKey, change: impl FnOnce(&mut Checkpoint)) -> Result<Arc<Checkpoint>, JobError> {
        let stored = self.checkpoints.get(key);
        let mut checkpoint = stored.map(|stored| Checkpoint::clone(&stored.checkpoint)).unwrap_or_default();
        let (was_pending, result_bytes) = (checkpoint.status == StepStatus::Pending, checkpoint.result_bytes());
        change(&mut checkpoint);
        if stored.is_none() || (was_pending && checkpoint.status != StepStatus::Pending) {
            self.last_number += 1;
            checkpoint.number = self.last_number;
        }
        let json = checkpoint.to_json();
        // Recording the same again is no progress, and must not make up for lost leases.
        if let Some(stored) = stored.filter(|stored| stored.checkpoint.to_json() == json) {
            return Ok(stored.checkpoint.clone());
        }
        let name = stored.map_or_else(|| key.entry_name(), |stored| stored.name.clone());
        let bytes = name.len() + json.len();
        let total_bytes = self.bytes - stored.map_or(0, |stored| stored.bytes) + bytes;

        limits::check_size("its id, with those of the pipelines around it,", name.len(), KEY_BYTES)?;
        // A run at its limits can still record its failure and its undos, which add no results.
        if checkpoint.result_bytes() > result_bytes {
            limits::check_size("its result", checkpoint.result_bytes(), limits::DATA_BYTES)?;
            limits::check_size("all that the run has saved", total_bytes, limits::CHECKPOINT_BYTES)?;
        }
        if stored.is_none() && checkpoint.status.is_finished() && self.checkpoints.len() >= limits::CHECKPOINTS {
            return Err(JobError::Invalid(format!("a run records at most {} calls", limits::CHECKPOINTS)));
        }

        self.has_advanced |=
            checkpoint.status.is_finished() || checkpoint.failure.is_some() || checkpoint.undo.is_some();
        self.bytes = total_bytes;
        self.unsaved.push_back((name.clone(), json));
        let checkpoint = Arc::new(checkpoint);
        self.checkpoints.insert(key.clone(), StoredCheckpoint { checkpoint: checkpoint.clone(), name, bytes });
        Ok(checkpoint)
    }

    /// Like [`Self::update`], for a checkpoint that has to be saved before another call starts.
    pub fn decide(&mut self, key: &CallKey, change: impl FnOnce(&mut Checkpoint)) -> Result<Arc<Checkpoint>, JobError> {
        let checkpoint = self.update(key, change)?;
        self.required_count = self.saved_count + self.unsaved.len();
        Ok(checkpoint)
    }

    /// Returns how many of the unsaved entries fit in one write.
    fn next_write_length(&self) -> usize {
        let mut budget = ByteBudget::default();
        self.unsaved
            .iter()
            .take(limits::BATCH)
            .take_while(|(name, value)| budget.take(name.len() + value.len()))
            .count()
    }
}

impl Journal {
    pub(super) fn checkpoint(&self, key: &CallKey) -> Option<Arc<Checkpoint>> {
        Some(lock(&self.state).checkpoints.get(key)?.checkpoint.clone())
    }

    /// Returns whether any call inside the nested run with that key has a checkpoint.
    pub(super) fn has_calls_inside(&self, run: &CallKey) -> bool {
        let state = lock(&self.state);
        state.checkpoints.range(run..).find(|(key, _)| *key != run).is_some_and(|(key, _)| key.0.starts_with(&run.0))
    }

    /// Records a decision, as [`JournalState::decide`] does.
    pub(super) fn decide(
        &self,
        key: &CallKey,
        change: impl FnOnce(&mut Checkpoint),
    ) -> Result<Arc<Checkpoint>, JobError> {
        lock(&self.state).decide(key, change)
    }

    /// Like [`Self::decide`], for a change that adds no result. Only a key that is too long is refused then, and the
    /// run has failed for that already.
    pub(super) fn note(&self, key: &CallKey, change: impl FnOnce(&mut Checkpoint)) {
        let _ = self.decide(key, change);
    }

    /// Waits until the decisions so far are saved, after which a call may start.
    pub(super) async fn before_call(&self) -> Result<(), Halted> {
        let required_count = lock(&self.state).required_count;
        if !self.is_halted() {
            self.save_up_to(required_count).await?;
        }
        if self.is_halted() { Err(Halted) } else { Ok(()) }
    }

    /// Counts a part of the run as working until it ends. If the part finds the attempt halted, this never returns.
    pub(super) async fn work_or_halt<T>(&self, work: impl Future<Output = Result<T, Halted>>) -> T {
        let working = self.activity.start_work();
        let result = work.await;
        drop(working);
        match result {
            Ok(value) => value,
            Err(Halted) => self.activity.refuse().await,
        }
    }

    /// Waits until all checkpoints so far are saved.
    pub(super) async fn save(&self) -> Result<(), Halted> {
        let count = {
            let state = lock(&self.state);
            state.saved_count + state.unsaved.len()
        };
        self.save_up_to(count).await
    }

    /// Writes until that many entries are saved. The future may be dropped, since an entry can be written twice.
    async fn save_up_to(&self, count: usize) -> Result<(), Halted> {
        while lock(&self.state).saved_count < count {
            let _writing = self.writing.lock().await;
            let update = {
                let state = lock(&self.state);
                if state.saved_count >= count {
                    break;
                }
                let entries = state.unsaved.iter().take(state.next_write_length()).cloned().collect();
                RunUpdate { entries, needs_undo: self.needs_undo, has_advanced: state.has_advanced }
            };
            let length = update.entries.len();
            self.write(update).await?;
            let mut state = lock(&self.state);
            state.unsaved.drain(..length);
            state.saved_count += length;
            state.has_advanced &= !state.unsaved.is_empty();
        }
        Ok(())
    }

    /// Makes one write, and repeats it until the store answers or the attempt is interrupted.
    async fn write(&self, update: RunUpdate) -> Result<(), Halted> {
        let (id, token) = (self.job.id(), self.job.claim().token);
        let mut has_warned = false;
        while !self.lost.initialized() {
            match self.job.queue().write_one(Change::Checkpoint { id, token, update: update.clone() }).await {
                Ok(ChangeReply::Done) => return Ok(()),
                Ok(ChangeReply::Cancelling) => {
                    self.job.cancel_attempt();
                    return Ok(());
                }
                Ok(_) => {
                    let _ = self.lost.set(());
                    self.job.cancel_attempt();
                }
                Err(_) if self.job.is_cancelled() => break,
                Err(error) => {
                    if !mem::replace(&mut has_warned, true) {
                        warn(format_args!("job {id} cannot record its progress, and keeps trying: {error}"));
                    }
                    sleep(POLL_INTERVAL).await;
                }
            }
        }
        Err(Halted)
    }

    /// Returns whether the attempt is interrupted or stuck.
    pub(super) fn is_halted(&self) -> bool {
        self.job.is_cancelled() || self.stuck.get().is_some()
    }

    /// Returns why the run is stuck, if it is.
    pub fn stuck_reason(&self) -> Option<&str> {
        self.stuck.get().map(String::as_str)
    }

    /// Drives a part of the attempt until it ends. If the part can only wait, or the attempt is halted, the part is
    /// dropped, and the error is what the job has to wait for.
    pub async fn drive<T>(&self, work: impl Future<Output = T>) -> Result<T, Option<Suspension>> {
        let interrupted = async {
            self.job.cancelled().await;
            sleep(GRACE_PERIOD).await;
            let _ = timeout(UNDOABLE_GRACE_PERIOD, self.wait_for_undoable_calls()).await;
        };
        tokio::select! {
            biased;
            output = work => Ok(output),
            // The waits are taken while the calls that wait are still there.
            suspension = async {
                self.activity.until_idle().await;
                self.activity.take_suspension()
            } => Err(suspension.filter(|_| !self.is_halted())),
            _ = self.lost.wait() => Err(None),
            () = interrupted => Err(None),
        }
    }

    /// Waits for the calls that have undos, for as long as the job is being cancelled and is still this attempt's.
    async fn wait_for_undoable_calls(&self) {
        let (id, token) = (self.job.id(), self.job.claim().token);
        while self.undoable_calls.load(Relaxed) > 0 {
            let empty_write = Change::Checkpoint { id, token, update: RunUpdate::default() };
            if !matches!(self.job.queue().write_one(empty_write).await, Ok(ChangeReply::Cancelling)) {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits for the cancelled calls that went on, and records those that have had their effect after all.
    pub async fn record_late_answers(&self) {
        for recording in self.take_late_answers() {
            recording.await;
        }
    }

    /// Removes the futures for late answers. Each holds its run, and so this journal, which is not freed before this.
    pub fn take_late_answers(&self) -> Vec<BoxFuture<'static, ()>> {
        mem::take(&mut lock(&self.late_answers))
    }

    /// Returns what is unsaved at the end of the attempt, to be written together with the job's next state. `ends_job`
    /// says whether that state is complete or failed.
    pub async fn last_update(&self, ends_job: bool) -> RunUpdate {
        let is_large = {
            let state = lock(&self.state);
            state.next_write_length() < state.unsaved.len()
        };
        if is_large {
            let _ = self.save().await;
        }
        if ends_job && self.final_failure().is_some() {
            self.change_failure(&CallKey::default(), |failure| failure.has_ended_job = true);
        }
        let mut state = lock(&self.state);
        let entries = mem::take(&mut state.unsaved).into();
        RunUpdate { entries, needs_undo: self.needs_undo, has_advanced: state.has_advanced }
    }
}

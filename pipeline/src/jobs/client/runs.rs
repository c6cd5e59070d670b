//! What a program does with a resumable run from outside: sending it signals, waking it, listing its steps and repeating them.

use serde::Serialize;

use super::admin::MAX_ID;
use super::job_changes::retry_transition;
use super::queue::Queue;
use crate::core::misspelt;
use crate::jobs::model::{
    CallKey, Checkpoint, Inbox, JobError, RestartRequest, SIGNAL_PREFIX, State, StepRecord, StepStatus, WOKEN_ENTRY,
    decode, encode, fingerprint, limits,
};
use crate::jobs::store::{Change, Guard, RunUpdate, Transition};

/// # Resumable runs
impl Queue {
    /// Sends a signal to a job, for its run's [`wait_for`](crate::jobs::wait_for) of that name. The job keeps a signal
    /// that comes before its wait. A wait takes the first signal that fits it, so a repeat changes nothing.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, and [`JobError::WrongState`] if it has ended. Returns
    /// [`JobError::Invalid`], [`JobError::Json`], [`JobError::TooLarge`] or [`JobError::TooManySignals`] if the name or
    /// the value is refused, and [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn signal(&self, id: u64, name: &str, value: &(impl Serialize + ?Sized)) -> Result<(), JobError> {
        self.send_signal(id, signal_json(name, value)?).await
    }

    /// Like [`signal`](Self::signal), for the job of that type that was saved with this
    /// [idempotency key](crate::jobs::NewJob::idempotency_key).
    ///
    /// # Errors
    ///
    /// Returns [`JobError::KeyNotFound`] if there is no such job, and otherwise fails as [`signal`](Self::signal) does.
    pub async fn signal_by_key(
        &self,
        job_type: &str,
        key: &str,
        name: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), JobError> {
        let json = signal_json(name, value)?;
        self.send_signal(self.require_key(job_type, key).await?, json).await
    }

    async fn send_signal(&self, id: u64, json: String) -> Result<(), JobError> {
        let signal = Change::Signal { id: id.min(MAX_ID), fingerprint: fingerprint(&json), json };
        self.write_one(signal).await?.into_result(id)
    }

    /// Lists the calls that a job's resumable run has recorded, in the order in which they were first recorded. The
    /// list is empty for any other job.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, [`JobError::Json`] if a checkpoint is damaged, and
    /// [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn steps(&self, id: u64) -> Result<Vec<StepRecord>, JobError> {
        Ok(self.steps_and_inbox(id).await?.0)
    }

    /// Returns the [`steps`](Self::steps) of a job, and what has come to the job from outside its run.
    pub(crate) async fn steps_and_inbox(&self, id: u64) -> Result<(Vec<StepRecord>, Inbox), JobError> {
        let entries = self.entries(id).await?;
        let mut inbox = Inbox::default();
        for (name, value) in &entries {
            let damaged = || JobError::Json { what: "an entry of the job", problem: format!("is damaged: {name:?}") };
            inbox.add(name, value).ok_or_else(damaged)?;
        }
        let checkpoints = checkpoints_in(&entries)?.into_iter();
        Ok((checkpoints.map(|(key, checkpoint)| StepRecord::new(&key, checkpoint, &inbox)).collect(), inbox))
    }

    /// Queues a delayed job now. Unlike [`retry`](Self::retry), this keeps the job's count of failed attempts.
    ///
    /// If the job's resumable run is in a [`sleep`](crate::jobs::sleep), that sleep ends. A run that waits for a signal
    /// or for children goes on waiting.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is not delayed, [`JobError::Changed`] if the job changes during the
    /// call, and otherwise fails as [`steps`](Self::steps) does.
    pub async fn wake(&self, id: u64) -> Result<(), JobError> {
        self.if_in(State::ALL).wake(id).await
    }

    /// Returns a function that makes the change for [`Self::wake`] out of a job's id and a guard.
    pub(super) async fn wake_change(&self, id: u64) -> Result<impl FnOnce(u64, Guard) -> Change + use<>, JobError> {
        let checkpoints = checkpoints_in(&self.read(|store| store.entries(id)).await?)?.into_iter();
        let waits = checkpoints.filter(|(_, checkpoint)| checkpoint.status == StepStatus::Waiting);
        let waits: Vec<(CallKey, u64)> = waits.map(|(key, checkpoint)| (key, checkpoint.started_at)).collect();
        let entries = vec![(WOKEN_ENTRY.into(), encode("the job's waits", &waits)?.to_string())];
        let update = (!waits.is_empty()).then(|| RunUpdate { entries, ..RunUpdate::default() }.into());
        Ok(|id, guard| Change::Transition(Transition { update, ..Transition::new(id, guard, State::Inactive) }))
    }

    /// Like [`retry`](Self::retry), but the job's resumable run repeats that step and all components after it, with new
    /// uids. `step` is an [id](StepRecord::id) that [`steps`](Self::steps) lists. Nothing is undone first.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] if the run has not recorded that step, and otherwise fails as
    /// [`retry`](Self::retry) does.
    pub async fn retry_from(&self, id: u64, step: &str) -> Result<(), JobError> {
        self.if_in(State::ALL).retry_from(id, step).await
    }

    /// Returns a function that makes the change for [`Self::retry_from`] out of a job's id and a guard.
    pub(super) async fn restart_change(
        &self,
        id: u64,
        step: &str,
    ) -> Result<impl FnOnce(u64, Guard) -> Change + use<>, JobError> {
        let entries = self.entries(id).await?;
        let keys: Vec<CallKey> = checkpoints_in(&entries)?.into_iter().map(|(key, _)| key).collect();
        let paths: Vec<String> = keys.iter().map(CallKey::path).collect();
        // A nested pipeline that has not ended may have only the checkpoints of its own steps.
        let is_inside = |path: &String| path.strip_prefix(step).is_some_and(|rest| rest.starts_with('/'));
        let found = paths.iter().position(|path| path == step).or_else(|| paths.iter().position(is_inside));
        let Some(mut key) = found.map(|index| keys[index].clone()) else {
            let nearest = misspelt(step, paths.iter().map(String::as_str));
            let hint = nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
            return Err(JobError::Invalid(format!("job {id} has not recorded a step `{step}`{hint}")));
        };
        while key.path().len() > step.len() {
            key.0.pop();
        }
        let signal_count = entries.iter().filter(|(name, _)| name.starts_with(SIGNAL_PREFIX)).count();
        let request = encode("the request", &RestartRequest { step: key, signal_count })?.to_string();
        let update = RunUpdate { entries: vec![(RestartRequest::ENTRY.into(), request)], ..RunUpdate::default() };
        Ok(|id, guard| Change::Transition(Transition { update: Some(update.into()), ..retry_transition(id, guard) }))
    }

    /// Reads the entries of a job that must exist.
    async fn entries(&self, id: u64) -> Result<Vec<(String, String)>, JobError> {
        self.record(id).await?;
        self.read(|store| store.entries(id)).await
    }
}

/// Picks the checkpoints of calls from a job's entries, oldest first.
fn checkpoints_in(entries: &[(String, String)]) -> Result<Vec<(CallKey, Checkpoint)>, JobError> {
    let mut checkpoints: Vec<(CallKey, Checkpoint)> = Vec::new();
    for (name, json) in entries {
        if let Some(Ok(key)) = CallKey::of_entry(name)
            && key.is_call()
        {
            checkpoints.push((key, decode("a checkpoint", json)?));
        }
    }
    checkpoints.sort_by_key(|(_, checkpoint)| checkpoint.number);
    Ok(checkpoints)
}

/// Returns a signal's name and value as JSON, with a comma between them.
fn signal_json(name: &str, value: &(impl Serialize + ?Sized)) -> Result<String, JobError> {
    limits::check_name("a signal's name", name)?;
    let value = encode("the signal's value", value)?;
    limits::check_size("the signal's value", value.get().len(), limits::SIGNAL_BYTES)?;
    Ok(format!("{},{value}", serde_json::Value::from(name)))
}

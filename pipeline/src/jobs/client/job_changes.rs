//! An operator's changes to one job: retrying, cancelling, moving and removing it, always or on condition of its state.

use serde::Serialize;

use super::admin::MAX_ID;
use super::queue::Queue;
use crate::jobs::model::{JobDefinition, JobError, Priority, State, encode};
use crate::jobs::store::{AttemptsChange, Change, ChangeReply, Guard, Transition};

/// The states in which a job can be retried.
pub(super) const RETRYABLE: [State; 4] = [State::Inactive, State::Delayed, State::Complete, State::Failed];
/// The states in which a job can be cancelled.
pub(super) const CANCELLABLE: [State; 3] = [State::Inactive, State::Delayed, State::Active];

/// Returns the change that queues a job again with all of its attempts, if the job passes the guard.
pub(super) fn retry_change(id: u64, guard: Guard) -> Change {
    Change::Transition(retry_transition(id, guard))
}

pub(super) fn retry_transition(id: u64, guard: Guard) -> Transition {
    Transition { attempts: AttemptsChange::Reset, ..Transition::new(id, guard, State::Inactive) }
}

/// Returns the change that cancels a job, if the job passes the guard.
pub(super) fn cancel_change(id: u64, guard: Guard) -> Change {
    let transition = Transition::new(id, guard, State::Failed).with_error("cancelled");
    Change::Transition(Transition { cancels: true, ..transition })
}

/// Returns the change that removes a job, if the job passes the guard.
pub(super) fn remove_change(id: u64, guard: Guard) -> Change {
    Change::Remove { id, guard }
}

/// # Changing a job
///
/// A worker whose job is moved or removed is told to stop, and its outcome is not recorded.
impl Queue {
    /// Puts a job that is not active back in the queue, with all of its attempts.
    ///
    /// A [resumable](crate::jobs::Resumable) run goes on from its first step that is unfinished or was undone. If any
    /// of its undos was given up, the retry only tries those undos again.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, [`JobError::WrongState`] if it is active, and
    /// [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn retry(&self, id: u64) -> Result<(), JobError> {
        self.if_in(State::ALL).retry(id).await
    }

    /// Like [`retry`](Self::retry), but replaces the job's data in the same step. The saved steps of a resumable run
    /// keep the results that they made from the old data.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Json`] or [`JobError::TooLarge`] if the data is refused, and otherwise fails as
    /// [`retry`](Self::retry) does.
    pub async fn retry_with(&self, id: u64, data: &(impl Serialize + ?Sized)) -> Result<(), JobError> {
        self.if_in(State::ALL).retry_with(id, data).await
    }

    /// Fails a job that has not ended, with the error `cancelled`. The job leaves its sequence.
    ///
    /// A [resumable](crate::jobs::Resumable) run with undos or children fails only after a worker has undone its steps.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, [`JobError::WrongState`] if it is complete or has
    /// failed, and [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn cancel(&self, id: u64) -> Result<(), JobError> {
        self.if_in(State::ALL).cancel(id).await
    }

    /// Cancels those of the jobs that exist and have not ended, in one transaction.
    pub(crate) async fn cancel_each(&self, ids: &[u64]) -> Result<(), JobError> {
        self.write(ids.iter().map(|&id| cancel_change(id, Guard::States(CANCELLABLE.into()))).collect()).await.map(drop)
    }

    /// Retries those of the jobs that have failed, in one write. Returns for each job whether it exists.
    pub(crate) async fn retry_each(&self, ids: &[u64]) -> Result<Vec<bool>, JobError> {
        let retries = ids.iter().map(|&id| retry_change(id, Guard::States(vec![State::Failed])));
        Ok(self.write(retries.collect()).await?.iter().map(|reply| *reply != ChangeReply::NotFound).collect())
    }

    /// Moves a job to any state but `Active`. In `Delayed` it waits for the delay that it was saved with.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] for `Active`, [`JobError::NotFound`] if there is no such job, and
    /// [`JobError::Store`] if the store fails or stays unavailable.
    pub async fn set_state(&self, id: u64, state: State) -> Result<(), JobError> {
        self.if_in(State::ALL).set_state(id, state).await
    }

    /// Changes a job's priority.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn set_priority(&self, id: u64, priority: Priority) -> Result<(), JobError> {
        self.if_in(State::ALL).set_priority(id, priority).await
    }

    /// Removes a job with its data, log, result and idempotency key.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::NotFound`] if there is no such job, and [`JobError::Store`] if the store fails or stays
    /// unavailable.
    pub async fn remove(&self, id: u64) -> Result<(), JobError> {
        self.if_in(State::ALL).remove(id).await
    }

    /// Makes a change apply only if its job is in one of these states. The store checks the state and makes the change
    /// in one step, so no worker can take the job in between.
    ///
    /// ```
    /// use pipeline::jobs::{JobError, State};
    ///
    /// # async fn example(queue: pipeline::jobs::Queue, id: u64) -> Result<(), JobError> {
    /// match queue.if_in([State::Inactive, State::Delayed]).remove(id).await {
    ///     Ok(()) => println!("the reminder is withdrawn"),
    ///     Err(JobError::WrongState { state, .. }) => println!("too late: the reminder is {state}"),
    ///     Err(error) => return Err(error),
    /// }
    /// # Ok(()) }
    /// ```
    pub fn if_in(&self, states: impl IntoIterator<Item = State>) -> ConditionalChange<'_> {
        ConditionalChange { queue: self, states: states.into_iter().collect(), updated_at: None }
    }
}

/// Changes a job only if the job is in certain states, from [`Queue::if_in`].
#[derive(Debug, Clone)]
#[must_use = "a condition does nothing without a change"]
pub struct ConditionalChange<'q> {
    queue: &'q Queue,
    states: Vec<State>,
    updated_at: Option<u64>,
}

impl ConditionalChange<'_> {
    /// Also requires that the job's [`updated_at`](crate::jobs::JobRecord::updated_at) is still this time. So a job that
    /// has left its state and come back is refused too, with [`JobError::Changed`].
    pub fn and_updated_at(self, updated_at: u64) -> Self {
        Self { updated_at: Some(updated_at), ..self }
    }

    /// Retries the job if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::retry`] does.
    pub async fn retry(&self, id: u64) -> Result<(), JobError> {
        self.apply(id, &RETRYABLE, retry_change).await
    }

    /// Retries the job with new data if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::retry_with`]
    /// does.
    pub async fn retry_with(&self, id: u64, data: &(impl Serialize + ?Sized)) -> Result<(), JobError> {
        let data = encode("the job's data", data)?;
        let stored = self.queue.read(|store| store.jobs(vec![id.min(MAX_ID)])).await?.pop().flatten();
        let stored = JobDefinition::parse(&stored.ok_or(JobError::NotFound(id))?.definition)?;
        let definition = Some(JobDefinition { data, ..stored }.to_json());
        self.apply(id, &RETRYABLE, |id, guard| {
            Change::Transition(Transition { definition, ..retry_transition(id, guard) })
        })
        .await
    }

    /// Retries the job from that step if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::retry_from`]
    /// does.
    pub async fn retry_from(&self, id: u64, step: &str) -> Result<(), JobError> {
        self.apply(id, &RETRYABLE, self.queue.restart_change(id, step).await?).await
    }

    /// Wakes the job if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::wake`] does.
    pub async fn wake(&self, id: u64) -> Result<(), JobError> {
        // The change names the waits that are read here, so the job must not move on before the change is written.
        let updated_at = self.queue.record(id).await?.updated_at;
        let condition = self.clone().and_updated_at(self.updated_at.unwrap_or(updated_at));
        condition.apply(id, &[State::Delayed], self.queue.wake_change(id).await?).await
    }

    /// Cancels the job if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::cancel`] does.
    pub async fn cancel(&self, id: u64) -> Result<(), JobError> {
        self.apply(id, &CANCELLABLE, cancel_change).await
    }

    /// Removes the job if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::remove`] does.
    pub async fn remove(&self, id: u64) -> Result<(), JobError> {
        self.apply(id, &State::ALL, remove_change).await
    }

    /// Moves the job to `state` if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::set_state`]
    /// does.
    pub async fn set_state(&self, id: u64, state: State) -> Result<(), JobError> {
        let wait = match state {
            State::Active => return Err(JobError::Invalid("only a worker can make a job active".into())),
            State::Delayed => Some(self.queue.record(id).await?.delay),
            State::Complete => self.queue.0.settings.keep_complete,
            State::Inactive | State::Failed => None,
        };
        let change = |id, guard| Change::Transition(Transition { wait, ..Transition::new(id, guard, state) });
        self.apply(id, &State::ALL, change).await
    }

    /// Changes the job's priority if it meets the condition.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::WrongState`] if the job is in another state, and otherwise fails as [`Queue::set_priority`]
    /// does.
    pub async fn set_priority(&self, id: u64, priority: Priority) -> Result<(), JobError> {
        self.apply(id, &State::ALL, |id, guard| Change::Prioritize { id, guard, priority }).await
    }

    /// Writes a change that is guarded by those of the `possible` states that the condition allows. A refusal becomes
    /// an error.
    async fn apply(
        &self,
        id: u64,
        possible: &[State],
        change: impl FnOnce(u64, Guard) -> Change,
    ) -> Result<(), JobError> {
        let states = possible.iter().copied().filter(|state| self.states.contains(state)).collect();
        let guard = match self.updated_at {
            Some(updated_at) => Guard::Unchanged { states, updated_at },
            None => Guard::States(states),
        };
        match self.queue.write_one(change(id.min(MAX_ID), guard)).await? {
            ChangeReply::Stale => Err(JobError::Changed(id)),
            reply => reply.into_result(id),
        }
    }
}

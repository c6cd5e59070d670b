//! Makes the journal of an attempt out of its job's entries.

use std::sync::{Arc, Mutex};

use super::children::starts_children;
use super::journal::{Journal, JournalState, StoredCheckpoint};
use super::placement::{Misplaced, NOW_NESTED, place};
use super::restart;
use crate::core::Plan;
use crate::jobs::client::Job;
use crate::jobs::model::{CallKey, Checkpoint, Inbox, RestartRequest};

impl Journal {
    /// Reads the entries, and applies an operator's retry if there was one. The error says why the entries do not fit
    /// the plan.
    pub fn load(job: &Job, plan: &Plan, entries: Vec<(String, String)>) -> Result<Arc<Self>, String> {
        let (mut state, mut inbox, mut request) = (JournalState::default(), Inbox::default(), None);
        let needs_undo = Self::needs_undo(plan);
        for (name, value) in &entries {
            let damaged = || format!("its entry {name:?} is damaged, or comes from a later release");
            inbox.add(name, value).ok_or_else(damaged)?;
            if let Some(key) = CallKey::of_entry(name) {
                let (key, checkpoint) = key.ok().zip(serde_json::from_str(value).ok()).ok_or_else(damaged)?;
                add_checkpoint(&mut state, plan, &key, checkpoint, name, name.len() + value.len())?;
            } else if name == RestartRequest::ENTRY && !value.is_empty() {
                request = Some(serde_json::from_str(value).map_err(|_| damaged())?);
            }
        }
        if !job.claim().run_flags.is_cancelled {
            restart::apply(&mut state, plan, request)?;
        }
        let journal = Self {
            job: job.clone(),
            needs_undo,
            inbox,
            activity: Default::default(),
            state: Mutex::new(state),
            writing: Default::default(),
            stuck: Default::default(),
            lost: Default::default(),
            undoable_calls: Default::default(),
            late_answers: Mutex::default(),
        };
        // The store has to know before the first effect that a cancel must leave the job to a worker.
        if needs_undo && !job.claim().run_flags.has_checkpoints {
            journal.note(&CallKey::default(), |_| {});
        }
        Ok(Arc::new(journal))
    }

    /// Returns whether a run of the plan may have steps to undo, or children to cancel.
    fn needs_undo(plan: &Plan) -> bool {
        plan.can_undo || plan.steps().iter().any(starts_children) || plan.inner_plans().any(Self::needs_undo)
    }
}

/// Adds a stored checkpoint under the key that it has in the plan.
fn add_checkpoint(
    state: &mut JournalState,
    plan: &Plan,
    key: &CallKey,
    checkpoint: Checkpoint,
    name: &str,
    bytes: usize,
) -> Result<(), String> {
    state.last_number = state.last_number.max(checkpoint.number);
    state.bytes += bytes;
    let key = match place(plan, key) {
        Ok(placement) if placement.is_nested && checkpoint.is_of_plain_call() => {
            return Err(format!("the saved step {key} {NOW_NESTED}"));
        }
        Ok(placement) => placement.key,
        Err(Misplaced::Unknown(reason)) if checkpoint.holds_progress() => {
            return Err(format!("the saved step {key} {reason}"));
        }
        Err(_) => return Ok(()),
    };
    // Old and new workers may each have recorded a renamed step under their own id for it.
    let rank = |checkpoint: &Checkpoint| (checkpoint.repeats, checkpoint.holds_progress(), checkpoint.number);
    if state.checkpoints.get(&key).is_none_or(|other| rank(&other.checkpoint) < rank(&checkpoint)) {
        state
            .checkpoints
            .insert(key, StoredCheckpoint { checkpoint: Arc::new(checkpoint), name: name.to_owned(), bytes });
    }
    Ok(())
}

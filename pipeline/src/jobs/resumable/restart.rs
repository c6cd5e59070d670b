//! Applies an operator's retry to the checkpoints of a job.
//!
//! The changes may take several writes. Each can be made twice, and the one that marks the retry as applied comes last.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::journal::JournalState;
use super::placement::{Placement, place};
use crate::core::Plan;
use crate::jobs::model::{CallKey, Checkpoint, ChildGroup, RestartRequest, StepStatus};

/// A checkpoint with its place in the plan.
type Placed = (Placement, Arc<Checkpoint>);

/// Which calls are made again.
struct Repetition {
    /// The first component to repeat.
    from: Placement,
    /// The request, if the operator has named that component. Otherwise only the calls that were undone get new uids.
    request: Option<RestartRequest>,
}

/// Prepares a job that an operator has retried.
pub(super) fn apply(state: &mut JournalState, plan: &Plan, request: Option<RestartRequest>) -> Result<(), String> {
    let root = CallKey::default();
    let failure = state.checkpoints.get(&root).and_then(|stored| stored.checkpoint.failure.clone());
    let failure = failure.filter(|failure| failure.has_ended_job);
    if failure.is_none() && request.is_none() {
        return Ok(());
    }
    let placed =
        state.checkpoints.iter().filter_map(|(key, stored)| Some((place(plan, key).ok()?, stored.checkpoint.clone())));
    let mut placed: Vec<Placed> = placed.filter(|(placement, _)| placement.key != root).collect();
    // The last calls go first, so that the first undone step is still known if only some changes are saved.
    placed.sort_by(|(a, _), (b, _)| b.positions.cmp(&a.positions));

    if request.is_none() && failure.is_some_and(|failure| failure.has_failed_undos) {
        retry_undos(state, &placed);
        return Ok(());
    }
    let undone = first_undone(&placed, plan).map(|from| Repetition { from, request: None });
    let requested = match request {
        Some(request) => {
            let missing =
                |_| format!("it is to be retried from `{}`, which is not in this pipeline", request.step.path());
            Some(Repetition { from: place(plan, &request.step).map_err(missing)?, request: Some(request) })
        }
        None => None,
    };
    for (placement, checkpoint) in &placed {
        let repetitions = [&requested, &undone].into_iter().flatten();
        match repetitions.clone().find(|repetition| placement.positions >= repetition.from.positions) {
            Some(repetition) => repeat_call(state, placement, checkpoint, repetition),
            None => {
                let inside =
                    repetitions.filter(|repetition| repetition.from.positions.starts_with(&placement.positions));
                reopen_call(state, placement, checkpoint, inside.collect());
            }
        }
    }
    let repeats_initializer = requested.as_ref().is_some_and(|requested| requested.repeats_initializer_of(&[]));
    let _ = state.decide(&root, |run| {
        run.failure = None;
        run.picked.retain(|_| !repeats_initializer);
    });
    if requested.is_some() {
        state.set_entry(RestartRequest::ENTRY.into(), String::new());
    }
    Ok(())
}

impl Repetition {
    /// Returns whether the payload of the run at these positions is made again, so that its objects may change.
    fn repeats_initializer_of(&self, run: &[usize]) -> bool {
        self.from.is_initializer && self.from.positions.len() == run.len() + 1
    }
}

/// Gives the undos that were given up their attempts back. The job then ends with the same failure again.
fn retry_undos(state: &mut JournalState, placed: &[Placed]) {
    for (placement, checkpoint) in placed {
        if checkpoint.undo.as_ref().is_some_and(|undo| !undo.status.is_finished()) {
            let _ = state.decide(&placement.key, |checkpoint| checkpoint.undo = None);
        }
    }
    let _ = state.decide(&CallKey::default(), |run| {
        if let Some(failure) = &mut run.failure {
            (failure.has_ended_job, failure.has_failed_undos) = (false, false);
        }
    });
}

/// Returns the first step that the job's failure has undone. A step inside a nested pipeline that failed and was
/// recovered does not count, because the run has gone on without it.
fn first_undone(placed: &[Placed], plan: &Plan) -> Option<Placement> {
    let went_on_without = |checkpoint: &Checkpoint| match checkpoint.status {
        StepStatus::Recovered | StepStatus::Discarded => true,
        _ => checkpoint.failure.as_ref().is_some_and(|failure| failure.is_recovered),
    };
    let abandoned: BTreeSet<_> =
        placed.iter().filter(|(_, checkpoint)| went_on_without(checkpoint)).map(|(run, _)| &run.key.0[..]).collect();
    let is_in_abandoned_run = |key: &CallKey| {
        (1..key.0.len()).any(|length| abandoned.contains(&key.0[..length]) && !key.0[length].is_recovery())
    };
    let (first, _) = placed
        .iter()
        .rfind(|(placement, checkpoint)| checkpoint.is_undone() && !is_in_abandoned_run(&placement.key))?;
    place(plan, &first.key).ok()
}

/// Forgets a call, so that it is made again.
fn repeat_call(state: &mut JournalState, placement: &Placement, checkpoint: &Checkpoint, repetition: &Repetition) {
    let is_inside_undone_step = || {
        let mut outer_keys = (1..placement.key.0.len()).map(|length| CallKey(placement.key.0[..length].to_vec()));
        outer_keys.any(|key| state.checkpoints.get(&key).is_some_and(|outer| outer.checkpoint.is_undone()))
    };
    let was_made = checkpoint.status != StepStatus::Pending || checkpoint.has_effect();
    let gets_new_uid = was_made && (repetition.request.is_some() || checkpoint.is_undone() || is_inside_undone_step());
    // An operator who names a wait wants it to wait again. Any other wait takes the signal that it has had.
    let ignored_signals = match &repetition.request {
        Some(request) if placement.positions == repetition.from.positions => request.signal_count,
        _ => checkpoint.ignored_signals,
    };
    let repeats = checkpoint.repeats + u32::from(gets_new_uid);
    // A call keeps its children for as long as it keeps its uid.
    let children = children_to_retry(checkpoint).filter(|_| !gets_new_uid);
    let repeated =
        Checkpoint { number: checkpoint.number, repeats, ignored_signals, children, ..Checkpoint::default() };
    let _ = state.decide(&placement.key, |checkpoint| *checkpoint = repeated);
}

fn children_to_retry(checkpoint: &Checkpoint) -> Option<Box<ChildGroup>> {
    checkpoint.children.clone().map(|group| Box::new(ChildGroup { awaits_retry: true, ..*group }))
}

/// Lets a call that is not repeated go on, if it has failed or if one of the repetitions lies `inside` it.
fn reopen_call(state: &mut JournalState, placement: &Placement, checkpoint: &Checkpoint, inside: Vec<&Repetition>) {
    if !checkpoint.status.is_finished() && checkpoint.children.is_some() {
        let _ = state.decide(&placement.key, |checkpoint| checkpoint.children = children_to_retry(checkpoint));
    }
    let has_failed =
        !checkpoint.status.is_finished() && (checkpoint.failure.is_some() || checkpoint.status == StepStatus::Failed);
    if !has_failed && inside.is_empty() {
        return;
    }
    let _ = state.decide(&placement.key, |checkpoint| {
        // A wait that has timed out starts anew.
        checkpoint.until = None;
        checkpoint.failure = None;
        if !inside.is_empty() {
            checkpoint.status = StepStatus::Pending;
            checkpoint
                .picked
                .retain(|_| !inside.iter().any(|inside| inside.repeats_initializer_of(&placement.positions)));
        }
    });
}

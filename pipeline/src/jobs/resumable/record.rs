//! Turns what has become of a call into its checkpoint.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::value::RawValue;

use super::codec::Codec;
use super::recorder::RunRecorder;
use crate::core::{ComponentOrigin, lock};
use crate::jobs::model::{CallKey, Checkpoint, JobError, SavedResults, StepStatus, error_text};
use crate::{Call, Error, Quantity, Status, Strategy};

impl RunRecorder {
    /// Records that a call's conditions do not hold.
    pub(super) fn record_skip(&self, call: &Call<'_>, key: &CallKey) -> Result<Strategy, Error> {
        let now = self.journal.job.store_time();
        let recorded = self.journal.decide(key, |checkpoint| {
            checkpoint.status = StepStatus::Skipped;
            checkpoint.object_count = object_count(call);
            (checkpoint.started_at, checkpoint.ended_at) = (now, now);
        });
        recorded.map(|_| Strategy::Continue).map_err(unrecordable)
    }

    /// Records how a call has ended, and returns that. A call that cannot be recorded fails for good. The checkpoint of
    /// a call without an effect is a decision.
    pub(super) fn record(
        &self,
        call: &Call<'_>,
        key: &CallKey,
        started_at: u64,
        result: Result<Strategy, Error>,
        has_effect: bool,
    ) -> Result<Strategy, Error> {
        let error = match result {
            Ok(strategy) => match self.record_finished(call, key, started_at, strategy, has_effect) {
                Ok(()) => return Ok(strategy),
                Err(error) => unrecordable(error),
            },
            Err(error) if error.is_snooze() => return Err(error),
            Err(error) => error,
        };
        call.cell().set_status(Status::Failed);
        self.record_failure_of(call, key, started_at, &error);
        if call.cell().is_marked_for_undo() {
            self.record_effect(call);
        }
        Err(error)
    }

    fn record_failure_of(&self, call: &Call<'_>, key: &CallKey, started_at: u64, error: &Error) {
        self.journal.note(key, |checkpoint| {
            self.set_ending(call, checkpoint, started_at, Some(error));
            checkpoint.status = StepStatus::Failed;
            checkpoint.failures = checkpoint.failures.saturating_add(1);
        });
    }

    fn record_finished(
        &self,
        call: &Call<'_>,
        key: &CallKey,
        started_at: u64,
        strategy: Strategy,
        has_effect: bool,
    ) -> Result<(), JobError> {
        let cell = call.cell();
        let results = encode_results(call)?;
        let status = match cell.status() {
            Status::Recovered => StepStatus::Recovered,
            Status::Failed => StepStatus::Discarded,
            _ => StepStatus::Done,
        };
        // An evaluator may have skipped results that the undo needs.
        let differs = cell.is_marked_for_undo() && cell.returned_items().len() > cell.results().count();
        let returned = differs.then(|| encode_returned(call)).transpose()?;
        let change = |checkpoint: &mut Checkpoint| {
            self.set_ending(call, checkpoint, started_at, cell.error());
            checkpoint.status = status;
            checkpoint.strategy = strategy;
            checkpoint.results = results;
            checkpoint.arm = chosen_arm(call);
            if cell.is_marked_for_undo() {
                checkpoint.returned = returned;
            }
        };
        let mut state = lock(&self.journal.state);
        if has_effect { state.update(key, change) } else { state.decide(key, change) }.map(drop)
    }

    /// Sets the fields that every call has once it has ended.
    fn set_ending(&self, call: &Call<'_>, checkpoint: &mut Checkpoint, started_at: u64, error: Option<&Error>) {
        if checkpoint.status != StepStatus::Waiting {
            checkpoint.started_at = started_at;
        }
        checkpoint.ended_at = self.journal.job.store_time();
        checkpoint.object_count = object_count(call);
        checkpoint.error = error.map(error_text);
        checkpoint.is_nested = call.layout().nested;
        checkpoint.undo_id = call.node.undo.map(|undo| call.frame().layout.components[undo].id.to_string());
    }

    /// Records that a call which has not succeeded has had its effect all the same, so that it can be undone. If what
    /// it returned cannot be saved, only this attempt can give that to the undo.
    pub(super) fn record_effect(&self, call: &Call<'_>) {
        let key = self.key_of(call);
        let record = |returned| {
            self.journal.decide(&key, |checkpoint| {
                checkpoint.object_count = object_count(call);
                checkpoint.returned = Some(returned);
            })
        };
        let _ = encode_returned(call).and_then(record).or_else(|_| record(Vec::new()));
    }
}

/// Records a call as interrupted if the call is dropped before it ends. Nobody knows whether such a call has had its
/// effect, so the record has the uid with which an operator can find out.
pub(super) struct UnfinishedCall<'a> {
    recorder: &'a RunRecorder,
    call: &'a Call<'a>,
    started_at: u64,
    has_ended: bool,
}

impl<'a> UnfinishedCall<'a> {
    pub fn start(recorder: &'a RunRecorder, call: &'a Call<'a>, started_at: u64) -> Self {
        if call.node.undo.is_some() {
            recorder.journal.undoable_calls.fetch_add(1, Relaxed);
        }
        Self { recorder, call, started_at, has_ended: false }
    }

    pub fn finish(mut self) {
        self.has_ended = true;
    }
}

impl Drop for UnfinishedCall<'_> {
    fn drop(&mut self) {
        let Self { recorder, call, started_at, has_ended } = *self;
        if call.node.undo.is_some() {
            recorder.journal.undoable_calls.fetch_sub(1, Relaxed);
        }
        if !has_ended {
            let uid = call.tag().uid();
            let error = format!("the call with the uid {uid} was interrupted, and may have had its effect").into();
            recorder.record_failure_of(call, &recorder.key_of(call), started_at, &error);
        }
    }
}

/// Returns the error of a call whose checkpoint is refused. Another attempt would repeat the call, and fare no better.
pub(super) fn unrecordable(error: JobError) -> Error {
    Error::permanent(anyhow::Error::from(error).context("it cannot be recorded"))
}

/// Returns for how many objects the call's step runs, or 0 if it runs once.
pub(super) fn object_count(call: &Call<'_>) -> usize {
    call.node.kind.map_or(0, |_| call.run.row_count(call.node))
}

/// Returns whether the step's type says that each call has a result.
pub(super) fn promises_result(call: &Call<'_>) -> bool {
    call.node.spec.signature.products.iter().any(|product| product.quantity == Quantity::One)
}

fn encode_results(call: &Call<'_>) -> Result<SavedResults, JobError> {
    let spec = &call.node.spec;
    if spec.signature.products.is_empty() || call.layout().nested {
        return Ok(SavedResults::NotApplicable);
    }
    let mut items: Vec<_> = call.cell().results().collect();
    items.reverse();
    let is_list = spec.returns.parts.is_some() || spec.returns.quantity == Some(Quantity::Many);
    Ok(match Codec::of_results(call.node) {
        _ if items.is_empty() && promises_result(call) => SavedResults::Withheld,
        _ if items.is_empty() => SavedResults::Absent,
        None => SavedResults::Unsaved,
        Some(codec) if is_list => SavedResults::List(codec.encode(&items)?),
        Some(codec) => SavedResults::One(codec.encode(&items)?.remove(0)),
    })
}

/// Encodes all that the call has returned, unless its results are not saved.
fn encode_returned(call: &Call<'_>) -> Result<Vec<Box<RawValue>>, JobError> {
    Codec::of_results(call.node).map_or(Ok(Vec::new()), |codec| codec.encode(&call.cell().returned_items()))
}

/// Returns the ids of the components in the arm that this call has chosen, if it is a switch's.
fn chosen_arm(call: &Call<'_>) -> Vec<String> {
    let layout = &call.frame().layout;
    let is_switch = call.node.spec.origin == ComponentOrigin::Switch;
    let Some(&arm) = call.cell().single::<usize>().filter(|_| is_switch) else { return Vec::new() };
    let components = layout.components[..call.run.plan().sink_positions.end].iter();
    let in_arm = components.filter(|component| layout.arm_of(component, call.node.position) == Some(arm));
    in_arm.map(|component| component.id.to_string()).collect()
}

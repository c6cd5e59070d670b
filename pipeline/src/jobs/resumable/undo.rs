//! Undoes the recorded calls of a run, whichever attempt has made them.
//!
//! The run first gets all saved results, since the attempt may not have come as far as an earlier one. The undos then
//! go from the last step to the first. Each is recorded in its step's checkpoint, and follows the job's rule for
//! retries.

use std::convert::Infallible;
use std::sync::Mutex;

use futures_util::future::BoxFuture;

use super::activity::Wait;
use super::journal::Halted;
use super::recorder::RunRecorder;
use super::rerun::Phase;
use crate::core::{
    BlockingThread, PlanNode, PlanStage, Run, RunFailure, SharedFrame, Snooze, lock, millis, report, run_ordered, warn,
};
use crate::jobs::model::{CallKey, Checkpoint, StepStatus, UndoRecord, error_text};
use crate::{Call, Error, FailedUndo, RunError, Strategy};

impl RunRecorder {
    /// Undoes the steps of the recovery pipeline that has been started for the run, and then the run's own. Returns the
    /// undos that have been given up.
    pub fn undo_all<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Vec<FailedUndo>> {
        Box::pin(async move {
            self.restore_run(run).await;
            let mut failures = Vec::new();
            if let Some(recovery) = self.started_recovery(run) {
                failures = Self::of_inner(&recovery).undo_all(&recovery).await;
            }
            failures.extend(self.undo_steps(run).await);
            failures
        })
    }

    /// Undoes the run's own steps, and returns the undos that have been given up.
    pub(super) async fn undo_steps(&self, run: &Run) -> Vec<FailedUndo> {
        let working = self.journal.activity.start_work();
        self.journal.record_late_answers().await;
        drop(working);
        if self.key.0.is_empty() {
            self.journal.end_children().await;
        }
        let mut run = run.share();
        run.deadline = None;
        self.restore_run(&run).await;

        let failures = Mutex::new(Vec::new());
        for step in run.plan().steps().iter().rev().filter(|node| node.can_be_undone) {
            let calls: Vec<_> = run.calls(step).rev().collect();
            let undo = step.undo.map(|position| &run.plan().nodes[position]);
            let (calls, failures) = (&calls, &failures);
            let undo_call = |number: usize| async move {
                let mut failed = Vec::from_iter(self.undo_call(&calls[number], undo).await);
                failed.extend(self.undo_nested(&calls[number]).await);
                lock(failures).extend(failed);
                Ok::<(), Infallible>(())
            };
            let Ok(()) = run_ordered(calls.len(), undo.map_or(1, |undo| undo.side_by_side), undo_call).await;
        }
        let failures = std::mem::take(&mut *lock(&failures));
        if !failures.is_empty() && self.journal.final_failure().is_some() {
            self.journal.record_failed_undos();
        }
        failures
    }

    /// Undoes the calls inside a nested pipeline's call.
    pub(super) async fn undo_nested(&self, call: &Call<'_>) -> Vec<FailedUndo> {
        let can_undo = call.node.spec.nested_pipeline().is_some_and(|nested| nested.plan().leaves_work_to_undo());
        if !can_undo || !self.journal.has_calls_inside(&self.key_of(call)) {
            return Vec::new();
        }
        match call.nested_run() {
            Some(Ok(nested)) => Self::of_inner(&nested).undo_all(&nested).await,
            Some(Err(error)) => vec![FailedUndo { tag: call.tag().clone(), object_index: call.object_index(), error }],
            None => Vec::new(),
        }
    }

    /// Sets up the run of the recovery pipeline that has been started for this run.
    fn started_recovery(&self, run: &Run) -> Option<Run> {
        let name = self.journal.failure_of(&self.key)?.recovery?;
        let pipeline = run.plan().hooks.recovery_pipelines().find(|pipeline| *pipeline.plan().layout.name == name)?;
        let failure: Box<RunFailure> = self.restored_failure(run)?;
        Some(run.recovery_run(pipeline, 0, &RunError::new(*failure, run.output.share())))
    }

    /// Gives the run all saved results and decisions that it does not have yet.
    fn restore_run<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            for stage in &run.plan().stages {
                let positions = match stage {
                    PlanStage::Series(positions) | PlanStage::Group(positions) => positions.clone(),
                    &PlanStage::PerObject(position) => position..position + 1,
                    // An indexer that fails has failed in the same way before, so its objects have no calls.
                    PlanStage::Index | PlanStage::ForEach { .. } => {
                        let _ = run.pick_objects(stage);
                        continue;
                    }
                };
                for node in &run.plan().nodes[positions] {
                    self.restore_step(run, node).await;
                }
            }
        })
    }

    /// Restores the calls of one step, and applies their strategies as the run did.
    async fn restore_step(&self, run: &Run, node: &PlanNode) {
        let mut has_ended_step = false;
        for call in run.calls(node) {
            let key = self.key_of(&call);
            let Some(saved) = self.journal.checkpoint(&key) else { continue };
            if let Err(reason) = self.restore_for_undo(&call, &key, &saved).await {
                let _ = self.get_stuck::<()>(&call, reason).await;
            }
            match saved.strategy {
                _ if has_ended_step => call.retract(),
                Strategy::Continue | Strategy::Skip => {}
                Strategy::Discard => call.row.deactivate(node.position),
                Strategy::Stop | Strategy::Abort | Strategy::Exit => {
                    has_ended_step = !(node.pinned && saved.strategy == Strategy::Stop)
                }
            }
        }
    }

    /// Restores one call. The error says why its checkpoint does not fit the code.
    async fn restore_for_undo(&self, call: &Call<'_>, key: &CallKey, saved: &Checkpoint) -> Result<(), String> {
        self.identify(call, Some(saved));
        self.check_objects(call, saved)?;
        check_undo(call, saved)?;
        self.restore_returned(call, saved)?;
        if !saved.status.is_finished() {
            return Ok(());
        }
        if call.cell().returned_items().is_empty() && self.is_made_again(call, saved, Phase::Undo) {
            match call.nested_run() {
                Some(Ok(nested)) => self.restore_nested(call, nested, saved).await,
                Some(Err(_)) => {}
                None => return self.make_again_for_undo(call, key, saved).await,
            }
        }
        if call.layout().nested && saved.status == StepStatus::Done {
            call.cell().set_status(crate::Status::Done);
            return Ok(());
        }
        self.restore(call, saved)
    }

    /// Gives a nested pipeline's call the results of its run, or of the recovery pipeline that has taken that run over.
    async fn restore_nested(&self, call: &Call<'_>, mut nested: Run, saved: &Checkpoint) {
        Self::of_inner(&nested).restore_run(&nested).await;
        while let Some(recovery) = Self::of_inner(&nested).started_recovery(&nested) {
            Self::of_inner(&recovery).restore_run(&recovery).await;
            nested = recovery;
        }
        let frame: SharedFrame = nested.output.into_frame();
        if saved.strategy == Strategy::Skip {
            call.cell().keep_skipped(vec![(0, Box::new(frame))]);
        } else {
            call.cell().adopt(&mut Some(frame));
        }
    }

    /// Makes a result again that an undo takes. If that fails, the job is stuck until a later try succeeds, because an
    /// undo that was given up for it could have been made.
    async fn make_again_for_undo(&self, call: &Call<'_>, key: &CallKey, saved: &Checkpoint) -> Result<(), String> {
        match self.make(call, key, Some(saved), &BlockingThread::default()).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(format!("cannot make its result again for an undo: {error}")),
            Err(Halted) => self.journal.activity.refuse().await,
        }
    }

    /// Undoes one call if it has had its effect, with as many attempts as the job has. Returns the undo if it has been
    /// given up.
    async fn undo_call(&self, step: &Call<'_>, undo: Option<&PlanNode>) -> Option<FailedUndo> {
        let undo = step.run.call(undo?, step.row.index);
        let key = self.key_of(step);
        let mut last_error = None;
        loop {
            let saved = self.journal.checkpoint(&key).filter(|saved| saved.has_effect())?;
            self.identify(&undo, Some(&saved));
            match saved.undo.as_deref() {
                Some(UndoRecord { status: StepStatus::Failed, error, .. }) => {
                    let error = last_error.unwrap_or_else(|| error.clone().unwrap_or_default().into());
                    return Some(FailedUndo { tag: undo.tag().clone(), object_index: undo.object_index(), error });
                }
                Some(record) if record.status.is_finished() => return None,
                Some(&UndoRecord { until: Some(until), .. }) if self.journal.job.store_time() < until => {
                    let reason = format!("the next attempt of the undo `{}`", undo.id());
                    let wait = Wait { call: key, reason, until: Some(until), ..Wait::default() };
                    return self.journal.activity.wait(wait).await;
                }
                record => {
                    let failures = record.map_or(0, |record| record.failures);
                    last_error = self.journal.work_or_halt(self.try_undo(step, &undo, &key, failures)).await;
                }
            }
        }
    }

    /// Makes one attempt at an undo that has failed that often, saves what came of it, and returns any error.
    async fn try_undo(
        &self,
        step: &Call<'_>,
        undo: &Call<'_>,
        key: &CallKey,
        failures: u32,
    ) -> Result<Option<Error>, Halted> {
        self.journal.before_call().await?;
        let thread = BlockingThread::default();
        let is_due = if step.lacks_result_for(undo.node) { Ok(false) } else { undo.check_conditions() };
        let result = match is_due {
            Ok(false) => Ok(StepStatus::Skipped),
            checked => undo.make(checked.map(drop), &thread).await.map(|_| StepStatus::Done),
        };
        thread.wait_until_idle().await;

        let ended_at = self.journal.job.store_time();
        let mut record = UndoRecord {
            id: undo.id().to_owned(),
            status: StepStatus::Failed,
            ended_at,
            failures,
            until: None,
            error: None,
        };
        match &result {
            Ok(status) => record.status = *status,
            Err(error) => self.plan_retry(&mut record, key, error),
        }
        self.journal.note(key, |checkpoint| checkpoint.undo = Some(Box::new(record)));
        self.journal.save().await?;
        Ok(result.err())
    }

    /// Notes an undo's error in its record, together with the time of its next attempt if it gets one.
    fn plan_retry(&self, record: &mut UndoRecord, step: &CallKey, error: &Error) {
        let job = &self.journal.job;
        let delay = match error.downcast_ref() {
            Some(&Snooze(delay)) => Some(delay),
            None => {
                record.failures += 1;
                let delay = job.claim().retry_policy.delay_after(record.failures, error);
                let text = error_text(error);
                let what = format!("the undo `{}` of step {step} failed on attempt {}", record.id, record.failures);
                match delay {
                    Some(_) => warn(format_args!("job {}: {what}, and will be retried: {text}", job.id())),
                    None => report(format_args!("job {}: {what}, and is given up: {text}", job.id())),
                }
                job.log(format!("error | {what}: {text}"));
                record.error = Some(text);
                delay
            }
        };
        if let Some(delay) = delay {
            record.status = StepStatus::Waiting;
            record.until = Some(record.ended_at + millis(delay));
        }
    }
}

/// Checks that a call which is still to be undone has not lost its undo, as it has on an older worker in a rollout.
fn check_undo(call: &Call<'_>, saved: &Checkpoint) -> Result<(), String> {
    let is_due = saved.has_effect() && saved.undo.as_ref().is_none_or(|undo| !undo.status.is_finished());
    match &saved.undo_id {
        Some(id) if is_due && call.node.undo.is_none() && !call.run.plan().resumability.removed_ids.contains(id) => {
            Err(format!("has lost its undo `{id}`; if that was removed, declare so with `.removed(..)`"))
        }
        _ => Ok(()),
    }
}

//! The [`RunRecorder`], which stands between one run and its calls.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;

use super::journal::{Halted, Journal};
use super::record::UnfinishedCall;
use super::rerun::Phase;
use crate::core::{
    BlockingThread, ComponentOrigin, JobScope, ObjectSet, Resumer, Run, RunFailure, Snooze, WorkState, lock,
};
use crate::jobs::model::{CallKey, Checkpoint};
use crate::{Call, Error, Family, Output, RunError, Strategy, Type};

/// Restores and records the calls of one run: the job's own, a nested pipeline's or a recovery pipeline's.
pub(crate) struct RunRecorder {
    pub(super) journal: Arc<Journal>,
    /// The key of the run, with which the keys of its calls start.
    pub(super) key: CallKey,
    /// The types of the results that something outside the run takes.
    pub(super) wanted: Vec<Type>,
}

impl RunRecorder {
    /// Makes the scope of a job's own run resumable. The job's result has the type `result`.
    pub fn attach(journal: &Arc<Journal>, result: Type, scope: JobScope) -> JobScope {
        Self { journal: journal.clone(), key: CallKey::default(), wanted: vec![result] }.into_scope(scope)
    }

    fn into_scope(self, mut scope: JobScope) -> JobScope {
        let resumer: Box<dyn Resumer> = Box::new(self);
        scope.resumer = Some(Arc::new(resumer));
        scope
    }

    /// Returns the recorder of a run, if the run is resumable and part of a job.
    pub fn of(run: &Run) -> Option<&Self> {
        (run.resumer()? as &dyn Any).downcast_ref()
    }

    /// Like [`Self::of`], for a run that a resumable run has started.
    pub(super) fn of_inner(run: &Run) -> &Self {
        Self::of(run).expect("the runs inside a resumable run are resumable")
    }

    pub(super) fn key_of(&self, call: &Call<'_>) -> CallKey {
        self.key.of_call(call.id(), call.object_index())
    }

    /// Restores a call that has finished in an earlier attempt, and otherwise makes and records it.
    async fn restore_or_make(&self, call: Call<'_>, thread: &BlockingThread) -> Result<Strategy, Error> {
        let key = self.key_of(&call);
        let saved = self.journal.checkpoint(&key);
        self.identify(&call, saved.as_deref());
        if let Some(Err(reason)) = saved.as_ref().map(|saved| self.check_objects(&call, saved)) {
            return self.get_stuck(&call, reason).await;
        }
        let finished = saved.filter(|saved| saved.status.is_finished());
        let strategy = match finished {
            Some(finished) if !self.is_made_again(&call, &finished, Phase::Forward) => {
                if let Err(reason) = self.restore(&call, &finished) {
                    return self.get_stuck(&call, reason).await;
                }
                finished.strategy
            }
            finished => match self.make(&call, &key, finished.as_deref(), thread).await {
                Ok(result) => result?,
                Err(Halted) => return self.refuse(&call).await,
            },
        };
        // The run goes on without a nested pipeline that has failed, so that pipeline's steps are undone now.
        if is_failed_nested_run(&call) {
            self.undo_nested(&call).await;
        }
        Ok(strategy)
    }

    /// Makes a call and records it. `finished` is the checkpoint of a call that is made again only for its results.
    pub(super) async fn make(
        &self,
        call: &Call<'_>,
        key: &CallKey,
        finished: Option<&Checkpoint>,
        thread: &BlockingThread,
    ) -> Result<Result<Strategy, Error>, Halted> {
        // The evaluator must see the earlier steps of its group, and a wait among those could outlast the attempt.
        if call.node.evaluates_with_run() {
            call.earlier_steps().await;
        }
        let _working = self.journal.activity.start_work();
        let checked = match finished.map_or_else(|| call.check_conditions(), |_| Ok(true)) {
            Ok(false) => return Ok(self.record_skip(call, key)),
            checked => checked.map(drop),
        };
        let has_effect = matches!(call.node.spec.origin, ComponentOrigin::Attribute | ComponentOrigin::Closure);
        if has_effect {
            self.journal.before_call().await?;
        }
        let started_at = self.journal.job.store_time();
        let unfinished = (has_effect && finished.is_none()).then(|| UnfinishedCall::start(self, call, started_at));
        let result = call.make(checked, thread).await;
        if let Some(unfinished) = unfinished {
            unfinished.finish();
        }

        if result.is_ok() && is_failed_nested_run(call) {
            self.finish_background(call.run).await?;
        } else if let Some(finished) = finished.filter(|_| result.is_err() || call.cell().has_succeeded()) {
            return Ok(result.map(|_| finished.strategy));
        }
        let result = self.record(call, key, started_at, result, has_effect);
        if result.is_ok() && has_effect && !self.is_last(call) {
            self.journal.save().await?;
        }
        Ok(result)
    }

    /// Waits for the background sinks before a nested pipeline's failure is recorded, since no later attempt calls the
    /// sinks of that pipeline.
    pub(super) async fn finish_background(&self, run: &Run) -> Result<(), Halted> {
        if let Some(tasks) = &run.output.tracker {
            tasks.settled().await;
        }
        self.journal.before_call().await
    }

    /// Returns whether the job's outcome is written right after this call, so that its checkpoint can share that write.
    fn is_last(&self, call: &Call<'_>) -> bool {
        let plan = call.run.plan();
        self.key.0.is_empty()
            && call.node.position + 1 == plan.sink_positions.end
            && call.node.kind.is_none()
            && call.node.group.is_none()
            && plan.inner_pipelines.is_empty()
            && !plan.nodes.iter().any(|node| node.is_background())
    }

    /// Gives a call the uid that follows from its former id, and from how often its step has been repeated.
    pub(super) fn identify(&self, call: &Call<'_>, step: Option<&Checkpoint>) {
        let repeats = step.map_or(0, |step| step.repeats);
        if repeats > 0 || first_id(call) != call.id() {
            call.tag().derive_uid_from(first_id(call), repeats);
        }
    }

    /// Stops the run, because the call's checkpoint does not fit the code. `reason` follows the call's key.
    pub(super) async fn get_stuck<T>(&self, call: &Call<'_>, reason: String) -> Result<T, Error> {
        self.journal.stuck.get_or_init(|| format!("the saved step {} {reason}", self.key_of(call)));
        self.refuse(call).await
    }

    /// Keeps a call of a halted attempt from ending, so that no handler sees it and the calls beside it can finish. A
    /// sink may be on a task that the attempt waits for, so it ends with an error that all handlers ignore.
    pub(super) async fn refuse<T>(&self, call: &Call<'_>) -> Result<T, Error> {
        if call.node.spec.signature.family == Family::Sink && call.node.undoes.is_none() {
            return Err(halting_error());
        }
        self.journal.activity.refuse().await
    }
}

/// Returns the error that ends a halted run. Wrappers and handlers let it pass, as they do any snooze.
pub(super) fn halting_error() -> Error {
    Snooze(Duration::ZERO).into()
}

fn is_failed_nested_run(call: &Call<'_>) -> bool {
    call.layout().nested && call.cell().error().is_some()
}

/// Returns the first id that the call's component has had.
fn first_id<'a>(call: &Call<'a>) -> &'a str {
    call.node.spec.options.resume.former_ids.first().map_or(call.id(), |id| id)
}

impl Resumer for RunRecorder {
    fn call<'a>(&'a self, call: Call<'a>, thread: &'a BlockingThread) -> BoxFuture<'a, Result<Strategy, Error>> {
        Box::pin(self.restore_or_make(call, thread))
    }

    fn objects(
        &self,
        run: &Run,
        kind: usize,
        picked: Vec<Box<dyn ObjectSet>>,
    ) -> Result<Vec<Box<dyn ObjectSet>>, Error> {
        self.restore_or_record_objects(run, kind, picked)
    }

    fn earlier_failure(&self, run: &Run) -> Option<Box<RunFailure>> {
        self.restored_failure(run)
    }

    fn recover<'a>(&'a self, run: &'a Run, error: RunError) -> BoxFuture<'a, Result<Output, RunError>> {
        Box::pin(self.end_failed_run(run, error))
    }

    fn nested_scope(&self, call: &Call<'_>, outer: &JobScope) -> JobScope {
        let scope = outer.nested(first_id(call), call.frame().coordinates_of(call.layout(), call.row.index));
        let wanted = self.wanted_from_nested(call);
        Self { journal: self.journal.clone(), key: self.key_of(call), wanted }.into_scope(scope)
    }

    fn recovery_scope(&self, pipeline: &str, scope: JobScope) -> JobScope {
        if self.journal.failure_of(&self.key).is_some_and(|failure| failure.recovery.as_deref() != Some(pipeline)) {
            self.journal.change_failure(&self.key, |failure| failure.recovery = Some(pipeline.to_owned()));
        }
        let key = self.key.of_recovery(pipeline);
        Self { journal: self.journal.clone(), key, wanted: self.wanted.clone() }.into_scope(scope)
    }

    fn expect_late_answer(&self, run: &Run) {
        let run = run.share();
        let recording = async move {
            for call in run.collect_late_answers().await {
                Self::of_inner(&run).record_effect(&call);
            }
        };
        lock(&self.journal.late_answers).push(Box::pin(recording));
    }

    fn is_suspending(&self) -> bool {
        self.journal.activity.is_suspended() && !self.journal.is_halted()
    }

    fn count_as(&self, state: WorkState) -> Box<dyn Send> {
        match state {
            WorkState::Working => Box::new(self.journal.activity.start_work()),
            WorkState::WaitingForCalls => Box::new(self.journal.activity.pause_work()),
        }
    }

    fn hold_failure(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.journal.activity.hold_failure())
    }

    fn hold_permit(&self, call: &Call<'_>, permit: OwnedSemaphorePermit) -> Box<dyn Send> {
        Box::new(self.journal.activity.hold_permit(self.key_of(call), permit))
    }
}

//! Lets the job queue take over the calls and the failures of a resumable run.
//!
//! The run still goes through its plan as any other does. But a [`Resumer`] decides whether each call is made or
//! restored from an earlier attempt, and when the steps are undone.

use std::any::Any;
use std::pin::pin;

use futures_util::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;

use super::Run;
use super::telemetry::{CompletionGuard, in_span};
use crate::core::execute::call::{BlockingThread, Call, CallClock, Next};
use crate::core::execute::plan::{AsyncBody, ComponentBody, ComponentOrigin};
use crate::core::results::{Error, JobScope, ObjectSet, Output, RunError, RunFailure, catch_async};
use crate::core::signature::Strategy;

/// Records one run's progress, and restores the progress of earlier attempts. The job queue implements this trait.
pub(crate) trait Resumer: Any + Send + Sync {
    /// Restores a call that is due, or else makes it with [`Call::make`] and records it.
    fn call<'a>(&'a self, call: Call<'a>, thread: &'a BlockingThread) -> BoxFuture<'a, Result<Strategy, Error>>;

    /// Returns the objects of that kind that an earlier attempt has saved, or else those that were `picked`.
    fn objects(
        &self,
        run: &Run,
        kind: usize,
        picked: Vec<Box<dyn ObjectSet>>,
    ) -> Result<Vec<Box<dyn ObjectSet>>, Error>;

    /// Returns the failure with which the run has ended for good in an earlier attempt.
    fn earlier_failure(&self, run: &Run) -> Option<Box<RunFailure>>;

    /// Deals with the run's failure, in place of the usual undo and recovery.
    fn recover<'a>(&'a self, run: &'a Run, error: RunError) -> BoxFuture<'a, Result<Output, RunError>>;

    /// Returns the scope for the run of a nested pipeline that this call makes.
    fn nested_scope(&self, call: &Call<'_>, outer: &JobScope) -> JobScope;

    /// Makes the scope of a recovery pipeline's run resumable, and records that the pipeline starts.
    fn recovery_scope(&self, pipeline: &str, scope: JobScope) -> JobScope;

    /// Notes that a cancelled call of the run goes on, and that its answer has to be recorded for its undo.
    fn expect_late_answer(&self, run: &Run);

    /// Returns whether the run is being dropped only because its job leaves the worker to wait.
    fn is_suspending(&self) -> bool;

    /// Counts a part of the run as being in that state, until the returned guard is dropped.
    fn count_as(&self, state: WorkState) -> Box<dyn Send>;

    /// Keeps the job from being suspended, because the caller has a failure to report. Returns once no call works.
    fn hold_failure(&self) -> BoxFuture<'_, ()>;

    /// Keeps a call's permit until the returned guard is dropped, or until a wait begins inside the call.
    fn hold_permit(&self, call: &Call<'_>, permit: OwnedSemaphorePermit) -> Box<dyn Send>;
}

/// What a resumable run does outside its components' functions. The run leaves its worker only while nothing works.
#[derive(Clone, Copy)]
pub(crate) enum WorkState {
    /// The run does work that belongs to no call.
    Working,
    /// A call only waits for other calls.
    WaitingForCalls,
}

impl Run {
    /// Returns the run's resumer, if the run is resumable and part of a job.
    #[inline]
    pub fn resumer(&self) -> Option<&dyn Resumer> {
        let resumer = self.output.frame().job_scope()?.resumer.as_ref()?;
        Some(&**resumer.downcast_ref::<Box<dyn Resumer>>()?)
    }
}

impl Call<'_> {
    /// Makes the call through its wrappers, handlers and evaluator. `checked` is an error if a condition has panicked.
    pub(crate) async fn make(&self, checked: Result<(), Error>, thread: &BlockingThread) -> Result<Strategy, Error> {
        let mut clock = CallClock::default();
        let guard = self.run.telemetry.as_ref().map(|_| CompletionGuard::of_call(self, &mut clock));
        let span = guard.as_ref().map(CompletionGuard::span);
        let result = match checked {
            Ok(()) => in_span(span, catch_async(pin!(Next::around_call(self, thread).run()))).await,
            Err(panic) => Err(panic),
        };
        if result.is_err() && self.node.reads_run_on_error() {
            let _waiting = self.run.resumer().map(|resumer| resumer.count_as(WorkState::WaitingForCalls));
            self.earlier_steps().await;
        }
        clock.expire();
        match guard {
            Some(mut guard) => guard.complete_with_handlers(self, result, &mut clock),
            None => self.complete(result),
        }
    }

    /// Returns the run that this call makes, without starting the run, if the step is a nested pipeline.
    pub(crate) fn nested_run(&self) -> Option<Result<Run, Error>> {
        match &self.node.spec.body {
            ComponentBody::Async(AsyncBody::Object(object)) => object.nested_run(self),
            _ => None,
        }
    }
}

impl<'a> Next<'a> {
    /// Returns the call and its run's resumer, if the call may wait for longer than its job's attempt lasts.
    pub(crate) fn call_that_may_wait(self) -> Option<(&'a Call<'a>, &'a dyn Resumer)> {
        let call = self.batch_size().is_none().then(|| self.keyed_call())?;
        let may_wait = matches!(call.node.spec.origin, ComponentOrigin::Wait | ComponentOrigin::Pipeline);
        if may_wait { Some((call, call.run.resumer()?)) } else { None }
    }
}

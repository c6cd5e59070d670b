//! What follows a failed run: its undo, and then the pipeline's `on_error` handlers and its recovery pipelines, in
//! written order.

use futures_util::future::BoxFuture;

use super::Run;
use crate::core::execute::pipeline::PipelineOwner;
use crate::core::execute::plan::Recovery;
use crate::core::results::{Ending, Error, JobScope, Output, RunError, RunFailure, Status, catch};

impl Run {
    /// Ends a run that has failed. The future and its result are boxed, to keep those of runs that succeed small.
    pub fn recover(&self, failure: Box<RunFailure>) -> BoxFuture<'_, Box<Result<Output, RunError>>> {
        Box::pin(async { Box::new(self.undo_and_recover(failure).await) })
    }

    /// Undoes the steps, and turns the failure into the run's result, giving each of the pipeline's recoveries a turn.
    async fn undo_and_recover(&self, mut failure: Box<RunFailure>) -> Result<Output, RunError> {
        let plan = self.plan();
        let steps = plan.steps().iter().flat_map(|node| self.calls(node));
        // A deadline can leave calls running. They are cancelled, along with the later calls that overlapped them.
        for call in steps.skip_while(|call| call.cell().status() != Status::Running) {
            call.retract();
        }
        if let Some(nested) = failure.error.downcast_ref::<RunError>().filter(|_| failure.component.is_some()) {
            failure.failed_undos = nested.failed_undos().to_vec();
        }
        #[cfg(feature = "__queue")]
        if let Some(resumer) = self.resumer() {
            return resumer.recover(self, RunError::new(*failure, self.output.share())).await;
        }
        let failed_undos = if failure.sinks_go_on { Vec::new() } else { self.undo().await };
        failure.failed_undos.extend(failed_undos.iter().cloned());

        let error = RunError::new(*failure, self.output.share());
        // While the sinks go on, the run may yet succeed, and a recovery would then do their work twice.
        if plan.hooks.recoveries.is_empty() || error.sinks_go_on() || error.error().is_snooze() {
            return Err(error);
        }
        let recovered = match self.output.frame().job_scope() {
            Some(scope) if scope.will_retry(error.error()) => Err(error.deferring_recovery()),
            Some(scope) => self.recover_in_job(error, scope, 0).await,
            None => self.try_recoveries(error, 0).await,
        };
        if recovered.is_ok() {
            // No error reaches the caller, so these are reported like the failures of background sinks.
            self.record_failed_undos(failed_undos);
        }
        recovered
    }

    /// Like [`Self::try_recoveries`], for a job that has no attempt left. The job records the original error, whatever
    /// the handlers make of it.
    pub async fn recover_in_job(&self, error: RunError, scope: &JobScope, first: usize) -> Result<Output, RunError> {
        let cause = error.error().clone();
        let original = Error::from(error.share());
        match self.try_recoveries(error, first).await {
            Ok(output) => {
                scope.attempt.record_recovered(&original);
                Ok(output)
            }
            Err(error) if error.error().is_clone_of(&cause) => Err(error),
            Err(error) => {
                scope.attempt.record_replaced(&original);
                // The handlers were called because no attempt follows, so their own error must not bring one about.
                Err(if cause.is_marked_permanent() { error.made_permanent() } else { error })
            }
        }
    }

    /// Tries each handler and recovery pipeline in turn, from number `first` on, until one succeeds.
    pub async fn try_recoveries(&self, mut error: RunError, first: usize) -> Result<Output, RunError> {
        let mut tried_pipelines = Vec::new();
        for recovery in &self.plan().hooks.recoveries[first..] {
            let cause = Some(error.error().clone());
            let recovered = |output| Ok(Output { ending: Ending::Recovered, error: cause, ..output });
            error = match recovery {
                Recovery::Handler(handler) => match catch(|| handler(&error)) {
                    Ok(()) => return recovered(error.into_output()),
                    Err(replacement) => error.with_cause(replacement),
                },
                Recovery::Pipeline(pipeline) => {
                    let name = &pipeline.plan().layout.name;
                    let same_name_count = tried_pipelines.iter().filter(|&&tried| tried == name).count();
                    tried_pipelines.push(name);
                    match self.recovery_run(pipeline, same_name_count, &error).finish().await {
                        Ok(output) => return recovered(output),
                        Err(second) if second.error().is_snooze() => error.with_cause(second.error().clone()),
                        Err(second) => error.with_recovery_error(second.unlinked().into()),
                    }
                }
            };
            if error.error().is_snooze() {
                break;
            }
        }
        Err(error)
    }

    /// Sets up the run of a recovery pipeline, with the error as its input and the failed run's results to inherit.
    pub fn recovery_run(&self, pipeline: &PipelineOwner<RunError>, same_name_count: usize, error: &RunError) -> Self {
        let name = &pipeline.plan().layout.name;
        let scope = self.output.frame().job_scope().map(|scope| scope.recovery(name, same_name_count));
        #[cfg(feature = "__queue")]
        let scope = match self.resumer() {
            Some(resumer) => scope.map(|scope| resumer.recovery_scope(name, scope)),
            None => scope,
        };
        let mut context = self.output.context.clone().inherit(&self.output);
        context.deadline = scope.as_ref().and_then(|scope| scope.attempt.recovery_deadline());
        pipeline.start_within(error.share().unlinked(), context, self, None, scope)
    }
}

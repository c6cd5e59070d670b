//! What follows a failed run: the pipeline's `on_error` handlers and its recovery pipelines, in written order.

use super::{Failure, JobScope, PipelineOwner, Recovery, Run, RunError, steps};
use crate::core::error::catch;
use crate::{Ending, Error, Output, Status};

impl Run {
    pub(super) async fn recover(self, failure: Box<Failure>) -> Result<Output, RunError> {
        let plan = self.plan();
        let steps = plan.nodes[..plan.first_sink].iter().flat_map(|node| self.calls(node));
        steps.skip_while(|call| call.cell().status() != Status::Running).for_each(steps::retract);

        let error = RunError::new(*failure, self.output.share());
        // Making up for work that may yet succeed would do it twice.
        if plan.hooks.recoveries.is_empty() || error.sinks_go_on() {
            return Err(error);
        }
        match self.output.frame().job_scope() {
            Some(scope) => self.recover_in_job(error, scope).await,
            None => self.try_recoveries(error).await,
        }
    }

    /// A job's attempts come before its recovery, and the job keeps the error whatever the handlers make of it.
    async fn recover_in_job(&self, error: RunError, scope: &JobScope) -> Result<Output, RunError> {
        if scope.will_retry(error.error()) {
            return Err(error.deferring_recovery());
        }
        let (cause, original) = (error.error().clone(), Error::from(error.share()));
        match self.try_recoveries(error).await {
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

    async fn try_recoveries(&self, mut error: RunError) -> Result<Output, RunError> {
        let mut tried_pipelines = Vec::new();
        for recovery in &self.plan().hooks.recoveries {
            let cause = Some(error.error().clone());
            let recovered = |output| Ok(Output { ending: Ending::Recovered, error: cause, ..output });
            error = match recovery {
                Recovery::Handler(handler) => match catch(|| handler(&error)) {
                    Ok(()) => return recovered(error.into_output()),
                    Err(replacement) => error.caused_by(replacement),
                },
                Recovery::Pipeline(pipeline) => {
                    let name = &pipeline.plan().layout.name;
                    let namesakes = tried_pipelines.iter().filter(|&&tried| tried == name).count();
                    tried_pipelines.push(name);
                    match self.run_recovery(pipeline, namesakes, &error).await {
                        Ok(output) => return recovered(output),
                        Err(second) => error.unrecovered(second.disowned().into()),
                    }
                }
            };
        }
        Err(error)
    }

    async fn run_recovery(
        &self,
        pipeline: &PipelineOwner<RunError>,
        namesakes: usize,
        error: &RunError,
    ) -> Result<Output, RunError> {
        let scope = self.output.frame().job_scope();
        let scope = scope.map(|scope| scope.recovery(&pipeline.plan().layout.name, namesakes));
        let mut context = self.output.context.clone().inherit(&self.output);
        context.deadline = scope.as_ref().and_then(|scope| scope.attempt.recovery_deadline());
        pipeline.run_within(error.share().disowned(), context, self, None, scope).await
    }
}

//! Lets a job or a stream undo a run that has succeeded, if the attempt or the segment fails all the same.
//!
//! An attempt or a segment fails after its run if a background sink fails, if the job's ttl ends, or if the run's
//! result cannot be used.

use std::sync::Arc;

use super::Run;
use super::late::LateAnswers;
use super::telemetry::RunTelemetry;
use crate::core::execute::pipeline::InFlightGuard;
use crate::core::results::Output;

/// What is needed beside a run's output to undo the run. It does not share the results, so they can still be moved out.
pub(crate) struct UndoHandle(Option<Box<EndedRun>>);

/// A run without its output.
struct EndedRun {
    telemetry: Option<Arc<RunTelemetry>>,
    late_answers: Option<Arc<LateAnswers>>,
    in_flight: InFlightGuard,
}

impl Run {
    /// Returns the handle for a run that has ended.
    #[inline]
    pub fn undo_handle(&self) -> UndoHandle {
        let Self { telemetry, late_answers, in_flight, .. } = self;
        UndoHandle(self.plan().leaves_work_to_undo().then(|| {
            let (telemetry, late_answers) = (telemetry.clone(), late_answers.clone());
            Box::new(EndedRun { telemetry, late_answers, in_flight: in_flight.uncounted() })
        }))
    }
}

impl UndoHandle {
    /// Undoes the steps of `output` that have not been undone yet, whatever the deadline. Failures are reported like
    /// those of background sinks.
    pub async fn undo(self, output: &Output) {
        let Some(ended) = self.0 else { return };
        let EndedRun { telemetry, late_answers, in_flight } = *ended;
        let mut run = Run { output: output.share(), deadline: None, telemetry, late_answers, in_flight };

        // A recovery pipeline's output has that pipeline's steps. Those of the failed run were undone before it started.
        let frame = &output.results.frame;
        let recovery = run.plan().hooks.recovery_pipelines().find_map(|recovery| recovery.erased().maker_of(frame));
        if let Some(recovery) = recovery {
            let mut context = output.context.clone();
            context.ancestry = output.results.ancestry.clone();
            run = recovery.start_within(frame.clone(), context, &run, None);
        }
        run.record_failed_undos(Box::pin(run.undo()).await);
    }
}

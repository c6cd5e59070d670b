//! Calls a task's pipeline by running it for a segment.

use std::any::Any;
use std::pin::pin;
use std::vec;

use futures_util::future::BoxFuture;

use super::detached::DetachedWork;
use super::in_turn::{CallsInTurn, FailedCall};
use super::timeout::{CallOutcome, CallTimeouts, await_with_timeout};
use super::{AppliedBatch, StartedCall};
use crate::core::{Frame, PipelineOwner, Run, RunFailure, UndoHandle, catch, catch_async};
use crate::stream::model::Item;
use crate::{Context, Error, Output};

/// Which results of a run are its segment's outputs.
#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ResultSource {
    /// All results of the last step.
    LastStep,
    /// The result that the pipeline is `returning`.
    Returned,
}

/// Adds the outputs in a run that has succeeded to a vector.
pub(super) type OutputReader<O> = fn(&mut Output, ResultSource, &mut Vec<O>) -> Result<(), Error>;

/// Moves a segment `I` into its run as the input `P`, which is the same type. It is copied back only if its call fails.
pub(super) struct MovedInput<I, P> {
    pub into_input: fn(I) -> P,
    pub copy_back: fn(&P) -> I,
}

/// A pipeline with the input `P`, as a function from segments `I` to outputs `O`.
pub(super) struct RunCalls<I, P, O> {
    pub pipeline: PipelineOwner<P>,
    /// Makes an input of a segment that the caller keeps.
    pub convert: fn(&I) -> Result<P, Error>,
    pub moves: Option<MovedInput<I, P>>,
    pub source: ResultSource,
    pub read: OutputReader<O>,
}

impl<I, P: Any + Send + Sync, O: Send + 'static> RunCalls<I, P, O> {
    /// Starts a run on a copy of the segment.
    pub fn start(&self, segment: &I, context: Context) -> StartedCall<O> {
        let run = match catch(|| (self.convert)(segment)) {
            Ok(input) => self.pipeline.start(input, context),
            Err(error) => return StartedCall::failed(error),
        };
        let detached = DetachedWork::of(&run);
        let (read, source) = (self.read, self.source);
        let future = Box::pin(async move {
            let mut outputs = Vec::new();
            let (mut output, undo) = finish(run, None).await?;
            if let Err(error) = catch(|| read(&mut output, source, &mut outputs)) {
                undo.undo(&output).await;
                return Err(error);
            }
            Ok(outputs)
        });
        StartedCall { future, detached }
    }

    /// Returns the segment of a call that has failed: the one that was `kept`, or else a copy of the run's input.
    fn recover_segment(&self, kept: Option<I>, frame: Option<&Frame>) -> I {
        let copied = || Some((self.moves.as_ref()?.copy_back)(frame?.input()?));
        kept.or_else(copied).expect("a segment that is not kept is its run's input")
    }
}

/// Carries a run to its end, from its start or from the `failure` of its inline calls. It returns the output once the
/// sinks have written the segment, or the reason why they have not.
async fn finish(mut run: Run, failure: Option<Box<RunFailure>>) -> Result<(Output, UndoHandle), Error> {
    let after_failure = match failure {
        Some(failure) => Some(run.recover(failure).await),
        None => run.execute().await,
    };
    let undo = run.undo_handle();
    let output = match run.into_result(after_failure) {
        Ok(output) => output,
        // The sinks have outlasted the pipeline's deadline, so their outcome is the segment's.
        Err(failure) if failure.sinks_go_on() => failure.into_output(),
        Err(failure) => return Err(failure.error().clone()),
    };
    if let Some(error) = output.background().await.into_iter().find_map(|sink| sink.result.err()) {
        // The segment will be repeated or rejected, although its run has not failed.
        undo.undo(&output).await;
        return Err(error);
    }
    Ok((output, undo))
}

impl<I: Send + Sync, P: Any + Send + Sync, O: Send + 'static> CallsInTurn<I, O> for RunCalls<I, P, O> {
    fn call_each<'a>(
        &'a self,
        segments: &'a mut vec::IntoIter<Item<I>>,
        outputs: &'a mut AppliedBatch<O>,
        context: &'a Context,
        timeouts: &'a dyn CallTimeouts,
    ) -> BoxFuture<'a, Option<FailedCall<I, O>>> {
        Box::pin(async move {
            let mut values = Vec::new();
            let mut last_run = None;
            for (index, Item { origin, value }) in (0..).zip(segments) {
                let failed =
                    |value, outcome, detached| Some(FailedCall { segment: Item { origin, value }, outcome, detached });
                let (input, kept) = match &self.moves {
                    Some(moves) => ((moves.into_input)(value), None),
                    None => match catch(|| (self.convert)(&value)) {
                        Ok(input) => (input, Some(value)),
                        Err(error) => return failed(value, CallOutcome::Failed(error), None),
                    },
                };

                let run = self.pipeline.start_in_place_of(&mut last_run, input, context);
                let ended = run.can_finish_now().then(|| run.finish_now());
                let mut read = |output: &mut Output| catch(|| (self.read)(output, self.source, &mut values));
                if let Some(Ok(())) = ended {
                    if let Err(error) = read(&mut run.output) {
                        run.undo_handle().undo(&run.output).await;
                        return failed(
                            self.recover_segment(kept, Some(run.output.frame())),
                            CallOutcome::Failed(error),
                            None,
                        );
                    }
                } else {
                    let run = last_run.take().expect("a run has just been started");
                    let frame = kept.is_none().then(|| run.output.results.frame.clone());
                    let detached = DetachedWork::of(&run);
                    let finishing = pin!(finish(run, ended.and_then(Result::err)));
                    let outcome = await_with_timeout(catch_async(finishing), detached.as_ref(), origin, timeouts).await;
                    let (mut output, undo) = match outcome.into_result() {
                        Ok(ended) => ended,
                        Err(outcome) => return failed(self.recover_segment(kept, frame.as_deref()), outcome, detached),
                    };
                    // The output of a recovery pipeline has another frame, without the segment. Any other output must be
                    // the only handle on its frame, so that its results can be moved out.
                    let first_frame = frame.filter(|_| output.error().is_some());
                    if let Err(error) = read(&mut output) {
                        undo.undo(&output).await;
                        let frame = first_frame.as_deref().unwrap_or(output.frame());
                        return failed(self.recover_segment(kept, Some(frame)), CallOutcome::Failed(error), None);
                    }
                }
                outputs.extend(index, origin, values.drain(..));
            }
            None
        })
    }
}

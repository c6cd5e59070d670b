//! Calls a plain batched step on a task's segments directly, without a run for each segment.

use std::pin::pin;

use futures_util::future::{BoxFuture, join_all};

use super::timeout::{CallOutcome, CallTimeouts, await_with_timeout};
use crate::core::shape::Shape;
use crate::core::{BatchedCall, DirectArguments, ErasedPipeline, catch_async};
use crate::stream::model::Item;
use crate::{Error, Fault};

/// A function that takes many segments `I` in one call, and has outputs `O` for each.
pub(crate) trait CallsInBatches<I, O>: Send + Sync {
    /// Returns whether the calls need runs after all, which give them their spans and metrics.
    fn is_observed(&self) -> bool;

    /// Returns the outcome for each segment, in order. All segments must have the same timeout.
    fn call_all<'a>(
        &'a self,
        segments: &'a [&'a Item<I>],
        timeouts: &'a dyn CallTimeouts,
    ) -> BoxFuture<'a, Vec<CallOutcome<Vec<O>>>>;
}

/// The direct calls of a batched step whose answers have the shape `S`.
pub(super) struct DirectBatches<I, S: Shape> {
    pub call: Box<BatchedCall<I, S::Value>>,
    pub arguments: DirectArguments,
    /// The step's own pipeline.
    pub pipeline: ErasedPipeline,
    pub batch_size: usize,
}

impl<I: Send + Sync, S: Shape> DirectBatches<I, S> {
    /// Makes one call, and checks the number of its answers.
    async fn call(&self, batch: &[&Item<I>]) -> Result<Vec<Result<S::Value, Error>>, Error> {
        let answers = catch_async(pin!((self.call)(batch, &self.arguments))).await?;
        if answers.len() != batch.len() {
            let component = self.pipeline.plan().layout.components[0].id.to_string();
            return Err(Fault::WrongAnswerCount { component, members: batch.len(), answers: answers.len() }.into());
        }
        Ok(answers)
    }

    async fn outcomes_of(&self, batch: &[&Item<I>], timeouts: &dyn CallTimeouts) -> Vec<CallOutcome<Vec<S::Item>>> {
        match await_with_timeout(self.call(batch), None, batch[0].origin, timeouts).await {
            CallOutcome::Returned(answers) => answers
                .into_iter()
                .map(|answer| answer.map(|value| Vec::from_iter(S::into_items(value))).into())
                .collect(),
            CallOutcome::Failed(error) => batch.iter().map(|_| CallOutcome::Failed(error.clone())).collect(),
            CallOutcome::TimedOut(after) => batch.iter().map(|_| CallOutcome::TimedOut(after)).collect(),
        }
    }
}

impl<I: Send + Sync, S: Shape> CallsInBatches<I, S::Item> for DirectBatches<I, S> {
    fn is_observed(&self) -> bool {
        self.pipeline.is_observed()
    }

    fn call_all<'a>(
        &'a self,
        segments: &'a [&'a Item<I>],
        timeouts: &'a dyn CallTimeouts,
    ) -> BoxFuture<'a, Vec<CallOutcome<Vec<S::Item>>>> {
        Box::pin(async move {
            let batches = segments.chunks(self.batch_size).map(|batch| self.outcomes_of(batch, timeouts));
            join_all(batches).await.into_iter().flatten().collect()
        })
    }
}

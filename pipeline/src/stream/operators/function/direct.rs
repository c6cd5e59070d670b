//! Calls a plain step or sink on each segment directly, without a run and without a copy of the segment.

use std::pin::pin;
use std::sync::Arc;
use std::{mem, vec};

use futures_util::future::BoxFuture;

use super::AppliedBatch;
use super::in_turn::{CallsInTurn, FailedCall};
use super::timeout::{CallOutcome, CallTimeouts, await_with_timeout};
use crate::core::shape::Shape;
use crate::core::{DirectArguments, ErasedPipeline, SingleCall, SyncOutputs, catch, catch_async};
use crate::stream::model::Item;
use crate::{Context, Quantity};

/// The direct calls of a component whose values have the shape `S`.
pub(super) struct DirectCalls<I, S: Shape> {
    pub call: SingleCall<I, S>,
    pub arguments: DirectArguments,
    /// The component's own pipeline.
    pub pipeline: ErasedPipeline,
    /// The calls through runs of that pipeline, which give each call its span and its metrics.
    pub through_runs: Arc<dyn CallsInTurn<I, S::Item>>,
}

impl<I: Send + Sync, S: Shape> CallsInTurn<I, S::Item> for DirectCalls<I, S> {
    fn call_each<'a>(
        &'a self,
        segments: &'a mut vec::IntoIter<Item<I>>,
        outputs: &'a mut AppliedBatch<S::Item>,
        context: &'a Context,
        timeouts: &'a dyn CallTimeouts,
    ) -> BoxFuture<'a, Option<FailedCall<I, S::Item>>> {
        if self.pipeline.is_observed() {
            return self.through_runs.call_each(segments, outputs, context, timeouts);
        }
        match &self.call {
            SingleCall::Sync(calls) => Box::pin(async move {
                let AppliedBatch { items, sources, .. } = outputs;
                let (items, sources) = (mem::take(items), sources.take().unwrap_or_default());
                let mut returned = SyncOutputs { items, sources, calls: 0, empty_calls: 0 };
                let result = catch(|| calls(segments.as_slice(), &self.arguments, &mut returned));
                let SyncOutputs { items, sources, calls, empty_calls } = returned;
                let sources = (S::QUANTITY != Some(Quantity::One)).then_some(sources);
                *outputs = AppliedBatch { items, sources, filtered: empty_calls };
                segments.by_ref().take(calls as usize).for_each(drop);
                let outcome = CallOutcome::Failed(result.err()?);
                Some(FailedCall { segment: segments.next()?, outcome, detached: None })
            }),
            SingleCall::Async(call) => Box::pin(async move {
                for (index, segment) in (0..).zip(segments) {
                    let outcome = {
                        let future = pin!(call(&segment.value, &self.arguments));
                        await_with_timeout(catch_async(future), None, segment.origin, timeouts).await
                    };
                    match outcome.into_result() {
                        Ok(value) => outputs.extend(index, segment.origin, S::into_items(value)),
                        Err(outcome) => return Some(FailedCall { segment, outcome, detached: None }),
                    }
                }
                None
            }),
        }
    }
}

//! Calls a plain step or sink on each segment directly, without a run and without a copy of the segment.

use std::pin::pin;
use std::sync::Arc;
use std::vec;

use futures_util::future::BoxFuture;

use super::AppliedBatch;
use super::in_turn::{CallsInTurn, FailedCall};
use super::timeout::{CallOutcome, CallTimeouts, await_with_timeout};
use crate::Context;
use crate::core::shape::Shape;
use crate::core::{DirectArguments, ErasedPipeline, SingleCall, catch, catch_async};
use crate::stream::model::Item;

/// A sync function is called on this many segments at a time, whose results fit the processor's first-level cache.
const SYNC_BLOCK: usize = 256;

/// The direct calls of a component whose values have the shape `S`.
pub(super) struct DirectCalls<I, S: Shape> {
    pub call: SingleCall<I, S::Value>,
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
                let mut called = 0;
                let mut result = Ok(());
                let (mut inputs, mut values) = (Vec::new(), Vec::new());
                for block in segments.as_slice().chunks(SYNC_BLOCK) {
                    inputs.clear();
                    inputs.extend(block.iter().map(|segment| &segment.value));
                    result = catch(|| calls(&inputs, &self.arguments, &mut values));
                    let first_index = called as u32;
                    called += values.len();
                    outputs.add_values::<I, S>(first_index, block, &mut values);
                    if result.is_err() {
                        break;
                    }
                }
                segments.by_ref().take(called).for_each(drop);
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

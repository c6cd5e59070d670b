//! The function that a task applies to its *segments*, which are its records.
//!
//! A [`TaskFunction`] is the identity, a closure or query that takes a whole batch at once, or a [`ComponentFunction`].
//! Steps, sinks and pipelines all become a [`TaskPipeline`] (`pipeline`), and then such a function, which can be called
//! in three ways:
//!
//! - Its [`SegmentCall`] starts one call, and returns the call's future with its [`DetachedWork`] (`detached`).
//! - Its `in_turn` calls it on one segment after another for as long as the calls succeed, with nothing allocated for
//!   each. A plain step is then called `direct`ly, without a run.
//! - Its `in_batches` calls a plain batched step on many segments, also without runs (`direct_batch`).
//!
//! Otherwise each call is one of the pipeline's `runs`. Either way, `timeout` limits a call that has to wait.

mod detached;
mod direct;
mod direct_batch;
mod in_turn;
mod pipeline;
mod runs;
mod timeout;

use std::sync::Arc;

pub(crate) use detached::DetachedWork;
use direct_batch::CallsInBatches;
use futures_util::future::{self, BoxFuture};
pub(crate) use in_turn::{CallsInTurn, FailedCall};
pub use pipeline::TaskOutput;
pub(crate) use pipeline::{Gathering, States, TaskPipeline};
pub(crate) use runs::ResultSource;
pub(crate) use timeout::{CallOutcome, CallTimeouts, await_with_timeout};

use crate::core::ErasedPipeline;
use crate::stream::model::{Item, SegmentError};
use crate::{Context, Error};

/// Starts a call on one segment.
pub(crate) type SegmentCall<I, O> = Arc<dyn Fn(&I, Context) -> StartedCall<O> + Send + Sync>;
/// A function of a whole batch.
type ApplyToBatch<I, O> = Box<dyn Fn(Vec<Item<I>>) -> Result<AppliedBatch<O>, SegmentError> + Send + Sync>;

/// A call that has not been polled yet.
pub(crate) struct StartedCall<O> {
    /// Gives the call's outputs.
    pub future: BoxFuture<'static, Result<Vec<O>, Error>>,
    /// The handle on the call's work that goes on if the future is dropped. It is `None` if there can be none.
    pub detached: Option<DetachedWork>,
}

impl<O: Send + 'static> StartedCall<O> {
    pub fn failed(error: Error) -> Self {
        Self { future: Box::pin(future::err(error)), detached: None }
    }
}

/// A step, a sink or a pipeline, as the function of a task.
pub(crate) struct ComponentFunction<I, O> {
    pub call: SegmentCall<I, O>,
    /// The quick way through a batch. A function with batched components has none, since its calls have to overlap.
    pub in_turn: Option<Arc<dyn CallsInTurn<I, O>>>,
    /// The quick way for a lone batched step that has no option that needs a run.
    pub in_batches: Option<Arc<dyn CallsInBatches<I, O>>>,
    /// The pipeline, if all segments that are started together reach its first batched component at once. Its batches
    /// can then be closed without a wait.
    pub flushed: Option<ErasedPipeline>,
}

impl<I, O> Clone for ComponentFunction<I, O> {
    fn clone(&self) -> Self {
        let Self { call, in_turn, in_batches, flushed } = self;
        Self { call: call.clone(), in_turn: in_turn.clone(), in_batches: in_batches.clone(), flushed: flushed.clone() }
    }
}

impl<I, O: Send + 'static> ComponentFunction<I, O> {
    /// Stands in for a function with a mistake, so that the rest of the workflow can be checked.
    pub fn failing() -> Self {
        let call = Arc::new(|_: &I, _| StartedCall::failed("this function has a mistake".into()));
        Self { call, in_turn: None, in_batches: None, flushed: None }
    }
}

/// Says why the step with that id, which returns values, cannot be a task's bulk function.
pub(crate) fn bulk_results_problem(id: &str) -> String {
    format!(
        "`{id}` returns values, which `bulk` would throw away; to get them, take `#[input] Batch<'_, T>`, return a `Vec` \
         with an answer for each segment, and leave `bulk` out"
    )
}

/// The outputs of a function that took a whole batch.
pub(crate) struct AppliedBatch<O> {
    pub items: Vec<Item<O>>,
    /// For each output, the index of its segment. It is `None` if the two are one to one.
    pub sources: Option<Vec<u32>>,
    /// How many segments had no output.
    pub filtered: usize,
}

/// A task's function, by the way in which it is called.
pub(crate) enum TaskFunction<I, O> {
    /// Passes segments on. The function pointer proves that `I` and `O` are the same type.
    Identity(fn(Vec<Item<I>>) -> Vec<Item<O>>),
    /// A closure or a query, applied to a whole batch.
    WholeBatch(ApplyToBatch<I, O>),
    /// A step, a sink or a pipeline, called for each segment.
    Call(ComponentFunction<I, O>),
}

impl<I, O> TaskFunction<I, O> {
    pub fn map(map: impl Fn(I) -> O + Send + Sync + 'static) -> Self {
        Self::whole_batch(move |batch| {
            let items = batch.into_iter().map(|Item { origin, value }| Item { origin, value: map(value) }).collect();
            Ok(AppliedBatch { items, sources: None, filtered: 0 })
        })
    }

    pub fn whole_batch(
        apply: impl Fn(Vec<Item<I>>) -> Result<AppliedBatch<O>, SegmentError> + Send + Sync + 'static,
    ) -> Self {
        Self::WholeBatch(Box::new(apply))
    }
}

impl<T> TaskFunction<T, T> {
    pub const IDENTITY: Self = Self::Identity(|batch| batch);

    pub fn filter(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self::whole_batch(move |batch| retain(batch, |segment| Ok(test(segment))))
    }
}

/// Keeps the segments that pass the test. The loop has no branch on the result, which a processor could not predict.
#[inline]
pub(crate) fn retain<T>(
    mut items: Vec<Item<T>>,
    test: impl Fn(&T) -> Result<bool, Error>,
) -> Result<AppliedBatch<T>, SegmentError> {
    let len = items.len();
    let mut sources = vec![0; len];
    let mut kept = 0;
    for index in 0..len {
        let is_kept = test(&items[index].value).map_err(|error| (Some(items[index].origin), error))?;
        items.swap(kept, index);
        sources[kept] = index as u32;
        kept += usize::from(is_kept);
    }
    items.truncate(kept);
    sources.truncate(kept);
    Ok(AppliedBatch { items, sources: Some(sources), filtered: len - kept })
}

/// Calls `each` on every segment in turn, to add that segment's outputs, and records which segment each came from.
#[inline]
pub(crate) fn flat_map<I, O>(
    batch: Vec<Item<I>>,
    mut each: impl FnMut(Item<I>, &mut Vec<Item<O>>) -> Result<(), Error>,
) -> Result<AppliedBatch<O>, SegmentError> {
    let mut items = Vec::with_capacity(batch.len());
    let mut sources = Vec::with_capacity(batch.len());
    let mut filtered = 0;
    for (index, item) in (0..).zip(batch) {
        let origin = item.origin;
        each(item, &mut items).map_err(|error| (Some(origin), error))?;
        filtered += usize::from(items.len() == sources.len());
        sources.resize(items.len(), index);
    }
    Ok(AppliedBatch { items, sources: Some(sources), filtered })
}

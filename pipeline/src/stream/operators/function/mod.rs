//! The function that a task applies to its segments.
//!
//! A [`TaskFunction`] is the identity, a closure or query that takes a whole batch at once, or a [`SegmentCall`] that
//! is awaited for each segment. Steps, sinks and pipelines all become a [`TaskPipeline`], and then such a call. The
//! runtime begins a call with [`start`], which also returns the call's [`DetachedWork`].

mod detached;

use std::any::Any;
use std::sync::Arc;

pub(crate) use detached::{DetachedWork, start};
use futures_util::future::BoxFuture;

use crate::core::{AnyValue, ComponentSpec, ErasedPipeline, InputAccessor, PipelineOwner};
use crate::stream::model::{Item, SegmentError};
use crate::{Context, Error, Family, Pipeline, Source, Type};

/// An async function from one segment to its outputs.
pub(crate) type SegmentCall<I, O> = Arc<dyn Fn(&I, Context) -> BoxFuture<'static, Result<Vec<O>, Error>> + Send + Sync>;
/// A function of a whole batch. Its second argument says whether [`AppliedBatch::sources`] is wanted.
type ApplyToBatch<I, O> = Box<dyn Fn(Vec<Item<I>>, bool) -> Result<AppliedBatch<O>, SegmentError> + Send + Sync>;

/// The outputs of a function that took a whole batch.
pub(crate) struct AppliedBatch<O> {
    pub items: Vec<Item<O>>,
    /// For each output, the index of its segment. It is `None` if that is not wanted, or the two are one to one.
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
    Call(SegmentCall<I, O>),
}

impl<I, O> TaskFunction<I, O> {
    pub fn map(map: impl Fn(I) -> O + Send + Sync + 'static) -> Self {
        Self::whole_batch(move |batch, _| {
            let items = batch.into_iter().map(|Item { origin, value }| Item { origin, value: map(value) }).collect();
            Ok(AppliedBatch { items, sources: None, filtered: 0 })
        })
    }

    pub fn whole_batch(
        apply: impl Fn(Vec<Item<I>>, bool) -> Result<AppliedBatch<O>, SegmentError> + Send + Sync + 'static,
    ) -> Self {
        Self::WholeBatch(Box::new(apply))
    }
}

impl<T> TaskFunction<T, T> {
    pub const IDENTITY: Self = Self::Identity(|batch| batch);

    pub fn filter(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self::whole_batch(move |mut items, wants_sources| {
            let len = items.len();
            let mut sources = wants_sources.then(|| Vec::with_capacity(len));
            if let Some(sources) = &mut sources {
                let mut index = 0;
                items.retain(|item| {
                    let is_kept = test(&item.value);
                    if is_kept {
                        sources.push(index);
                    }
                    index += 1;
                    is_kept
                });
            } else {
                items.retain(|item| test(&item.value));
            }
            Ok(AppliedBatch { filtered: len - items.len(), items, sources })
        })
    }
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

/// The values of `#[state]` arguments.
pub(crate) type States = Vec<(Type, Arc<AnyValue>)>;

/// Converts a pipeline's result to a task's output.
type ResultReader<O> = fn(&AnyValue) -> Result<O, Error>;

/// A pipeline that runs for each segment.
pub(crate) struct TaskPipeline<P>(PipelineOwner<P>);

impl<P: Any + Send + Sync> TaskPipeline<P> {
    pub fn new(pipeline: Pipeline<P>) -> Self {
        Self(pipeline.into_owned())
    }

    /// Builds a pipeline of one component, or says why the component cannot be a task's function.
    pub fn from_component(
        spec: Box<ComponentSpec>,
        input_accessors: fn(&mut Vec<InputAccessor>),
        states: &States,
    ) -> Result<Self, String> {
        let id = spec.id().to_owned();
        if let Some(result) = spec.reads().find(|read| matches!(read.source, Source::Current(_) | Source::Latest(_))) {
            return Err(format!(
                "`{id}` takes `{result}`, but results never cross tasks: a task gets its segment as `#[input]`. Steps that \
                 share results go in one pipeline"
            ));
        }
        let built = Pipeline::builder(id).with_states(states).with_component(spec, input_accessors).build();
        built.map(Self::new).map_err(|error| crate::core::join_with_commas(error.mistakes()))
    }

    pub fn erased(&self) -> ErasedPipeline {
        self.0.erased()
    }

    /// Checks that the results of the last step are of type `O`. If `O` is `()`, the results are ignored.
    pub fn check_result_type<O: Any>(self) -> Result<Self, String> {
        match last_products(self.0.plan()) {
            products if products == [Type::of::<O>()] || Type::of::<O>() == Type::of::<()>() => Ok(self),
            products => Err(format!(
                "the pipeline's last step makes [{}], not `{}`",
                crate::core::join_with_commas(products),
                Type::of::<O>()
            )),
        }
    }

    pub fn has_sinks(&self) -> bool {
        !self.0.plan().sinks().is_empty()
    }

    /// Returns a call that runs the pipeline on what `prepare` makes of a segment. Without `read`, it has no outputs.
    pub fn into_call<I, O: Send + 'static>(
        self,
        prepare: fn(&I) -> Result<P, Error>,
        read: Option<ResultReader<O>>,
    ) -> SegmentCall<I, O>
    where
        I: 'static,
    {
        Arc::new(move |segment, context| {
            let run = prepare(segment).map(|input| self.0.start(input, context)).inspect(detached::register);
            Box::pin(async move {
                let output = match run?.finish().await {
                    Ok(output) => output,
                    // The sinks have outlasted the pipeline's deadline, so their outcome is the segment's.
                    Err(failure) if failure.sinks_go_on() => failure.into_output(),
                    Err(failure) => return Err(failure.error().clone()),
                };
                // The segment is pending until they have written it.
                if output.tracker.is_some() {
                    for sink in output.background().await {
                        sink.result?;
                    }
                }
                read.map_or(Ok(Vec::new()), |read| output.frame().last_results().into_iter().map(read).collect())
            })
        })
    }
}

/// Returns the result types of the last step, looking inside it if it is a nested pipeline.
fn last_products(plan: &crate::core::Plan) -> Vec<Type> {
    let Some(last) = plan.nodes.iter().rfind(|node| node.spec.signature.family == Family::Step) else {
        return Vec::new();
    };
    match last.spec.nested_pipeline() {
        Some(inner) => last_products(inner.plan()),
        None => last.spec.signature.products.iter().map(|product| product.ty).collect(),
    }
}

/// Returns a reader that clones the results of a typed pipeline, or `None` if they are `()`.
pub(crate) fn cloning_reader<O: Any + Clone>() -> Option<ResultReader<O>> {
    let read = |result: &AnyValue| {
        result.downcast_ref().cloned().ok_or_else(|| format!("a result is no `{}`", Type::of::<O>()).into())
    };
    (Type::of::<O>() != Type::of::<()>()).then_some(read)
}

/// Stands in for a function with a mistake, so that the rest of the workflow can be checked.
pub(crate) fn failing_call<I, O>() -> SegmentCall<I, O> {
    Arc::new(|_, _| Box::pin(async { Err("this function has a mistake".into()) }))
}

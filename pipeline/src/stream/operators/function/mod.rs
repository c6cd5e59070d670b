//! What a task does with a segment. A step, a sink and a pipeline are all run as a pipeline.

mod detached;

use std::any::Any;
use std::sync::Arc;

pub(crate) use detached::{DetachedWork, start};
use futures_util::future::BoxFuture;

use crate::core::{AnyValue, ComponentSpec, ErasedPipeline, InputAccessor, PipelineOwner};
use crate::stream::model::{Item, SegmentError};
use crate::{Context, Error, Family, Pipeline, Source, Type};

pub(crate) type Call<I, O> = Arc<dyn Fn(&I, Context) -> BoxFuture<'static, Result<Vec<O>, Error>> + Send + Sync>;
/// Given whether the outputs' sources are wanted.
type Apply<I, O> = Box<dyn Fn(Vec<Item<I>>, bool) -> Result<Applied<O>, SegmentError> + Send + Sync>;

pub(crate) struct Applied<O> {
    pub items: Vec<Item<O>>,
    /// Which segment each came of, if that is wanted and they are not one to one.
    pub sources: Option<Vec<u32>>,
    pub filtered: usize,
}

pub(crate) enum Function<I, O> {
    /// The identity, which shows that the two types are one.
    Same(fn(Vec<Item<I>>) -> Vec<Item<O>>),
    /// A closure or a query, applied to a whole batch.
    Plain(Apply<I, O>),
    Call(Call<I, O>),
}

impl<I, O> Function<I, O> {
    pub fn map(map: impl Fn(I) -> O + Send + Sync + 'static) -> Self {
        Self::plain(move |batch, _| {
            let items = batch.into_iter().map(|Item { origin, value }| Item { origin, value: map(value) }).collect();
            Ok(Applied { items, sources: None, filtered: 0 })
        })
    }

    pub fn plain(
        apply: impl Fn(Vec<Item<I>>, bool) -> Result<Applied<O>, SegmentError> + Send + Sync + 'static,
    ) -> Self {
        Self::Plain(Box::new(apply))
    }
}

impl<T> Function<T, T> {
    pub const IDENTITY: Self = Self::Same(|batch| batch);

    pub fn filter(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self::plain(move |mut items, wants_sources| {
            let (len, mut sources) = (items.len(), wants_sources.then(|| Vec::with_capacity(items.len())));
            match (&mut sources, &mut (0..)) {
                (Some(sources), indexes) => items.retain(|item| {
                    indexes.next().filter(|_| test(&item.value)).map(|index| sources.push(index)).is_some()
                }),
                (None, _) => items.retain(|item| test(&item.value)),
            }
            Ok(Applied { filtered: len - items.len(), items, sources })
        })
    }
}

/// Has `each` add the outputs of one segment after another.
#[inline]
pub(crate) fn flat_map<I, O>(
    batch: Vec<Item<I>>,
    mut each: impl FnMut(Item<I>, &mut Vec<Item<O>>) -> Result<(), Error>,
) -> Result<Applied<O>, SegmentError> {
    let (mut items, mut sources, mut filtered) = (Vec::with_capacity(batch.len()), Vec::with_capacity(batch.len()), 0);
    for (index, item) in (0..).zip(batch) {
        let origin = item.origin;
        each(item, &mut items).map_err(|error| (Some(origin), error))?;
        filtered += usize::from(items.len() == sources.len());
        sources.resize(items.len(), index);
    }
    Ok(Applied { items, sources: Some(sources), filtered })
}

/// The values of `#[state]` arguments.
pub(crate) type States = Vec<(Type, Arc<AnyValue>)>;

/// Makes an output of a pipeline's result.
type Read<O> = fn(&AnyValue) -> Result<O, Error>;

/// A pipeline that runs for each segment.
pub(crate) struct Runnable<P>(PipelineOwner<P>);

impl<P: Any + Send + Sync> Runnable<P> {
    pub fn new(pipeline: Pipeline<P>) -> Self {
        Self(pipeline.into_owned())
    }

    /// The pipeline of one component.
    pub fn of(spec: Box<ComponentSpec>, lenses: fn(&mut Vec<InputAccessor>), states: &States) -> Result<Self, String> {
        let id = spec.id().to_owned();
        if let Some(result) = spec.reads().find(|read| matches!(read.source, Source::Current(_) | Source::Latest(_))) {
            return Err(format!(
                "`{id}` takes `{result}`, but results never cross tasks: a task gets its segment as `#[input]`. Steps that \
                 share results go in one pipeline"
            ));
        }
        let built = Pipeline::builder(id).with_states(states).with_component(spec, lenses).build();
        built.map(Self::new).map_err(|error| crate::core::listed(error.mistakes()))
    }

    pub fn inner(&self) -> ErasedPipeline {
        self.0.inner()
    }

    /// Checks the type of its last step's results, unless they are to be ignored.
    pub fn giving<O: Any>(self) -> Result<Self, String> {
        match last_products(self.0.plan()) {
            made if made == [Type::of::<O>()] || Type::of::<O>() == Type::of::<()>() => Ok(self),
            made => Err(format!(
                "the pipeline's last step makes [{}], not `{}`",
                crate::core::listed(made),
                Type::of::<O>()
            )),
        }
    }

    pub fn has_sinks(&self) -> bool {
        !self.0.plan().sinks().is_empty()
    }

    /// Without `read`, its results are ignored.
    pub fn into_call<I, O: Send + 'static>(
        self,
        prepare: fn(&I) -> Result<P, Error>,
        read: Option<Read<O>>,
    ) -> Call<I, O>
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
                output.background().await.into_iter().try_for_each(|sink| sink.result)?;
                read.map_or(Ok(Vec::new()), |read| output.frame().last_results().into_iter().map(read).collect())
            })
        })
    }
}

fn last_products(plan: &crate::core::Plan) -> Vec<Type> {
    let Some(last) = plan.nodes.iter().rfind(|node| node.spec.signature.family == Family::Step) else {
        return Vec::new();
    };
    let own = || last.spec.signature.products.iter().map(|product| product.ty).collect();
    last.spec.inner().map_or_else(own, |inner| last_products(inner.plan()))
}

/// How the results of a typed pipeline are read. Nobody wants a `()`.
pub(crate) fn cloned<O: Any + Clone>() -> Option<Read<O>> {
    let read = |result: &AnyValue| {
        result.downcast_ref().cloned().ok_or_else(|| format!("a result is no `{}`", Type::of::<O>()).into())
    };
    (Type::of::<O>() != Type::of::<()>()).then_some(read)
}

/// Stands in for a function with a mistake, so that the rest of the workflow can be checked.
pub(crate) fn never<I, O>() -> Call<I, O> {
    Arc::new(|_, _| Box::pin(async { Err("this function has a mistake".into()) }))
}

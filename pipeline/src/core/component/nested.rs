//! A built pipeline as a step of another.

use std::any::Any;
use std::sync::Arc;

use super::configure::via;
use super::family::Step;
use super::shape::{Nothing, One};
use super::{
    AsyncBody, Body, Component, ComponentSpec, Family, IntoComponent, Invocation, InvokeAsync, Origin, Outcome,
    Parameter, Quantity, Signature, Source, Type,
};
use crate::core::argument::{fetch, types};
use crate::core::results::{SharedFrame, new_slot};
use crate::core::run::{ErasedPipeline, PipelineOwner};
use crate::{Call, Pipeline, Results};

/// The inner pipeline gets a clone of the outer one's input and its context, and sees its results as `#[latest]`.
/// The inner results become the outer run's own.
#[diagnostic::do_not_recommend]
impl<I: Any + Clone + Send + Sync> IntoComponent<via::Itself> for Pipeline<I> {
    type Family = Step;
    type Shape = Nothing;
    type Arguments = (types::Input<I>, ());

    fn into_component(self) -> Component<Step, Nothing, Self::Arguments> {
        self.fed_by(Source::Input)
    }
}

type Fed<I> = Component<Step, Nothing, (types::Fetched<One<I>>, ())>;

impl<I: Any + Clone + Send + Sync> Pipeline<I> {
    /// This pipeline as a step whose input is a clone of the outer run's newest result of type `I`.
    pub fn fed_by_result(self) -> Fed<I> {
        self.fed_by(Source::Current(None))
    }

    /// This pipeline as a step that runs for each object of type `I`, with a clone of it as its input.
    pub fn fed_by_object(self) -> Fed<I> {
        self.fed_by(Source::Object)
    }

    fn fed_by<A>(self, source: Source) -> Component<Step, Nothing, A> {
        let plan = self.plan();
        let parameter = |name, source, ty| Parameter { name, source, quantity: Quantity::One, ty };
        let mut parameters = vec![parameter("input", source, Type::of::<I>())];
        if plan.reads_inherited() {
            parameters.push(parameter("inherited", Source::Run { reads_results: true }, Type::of::<Results>()));
        }
        let signature = Signature {
            id: self.name().to_owned().into(),
            family: Family::Step,
            is_async: true,
            parameters,
            products: plan.products(),
            location: plan.location,
        };
        let body = Body::Async(AsyncBody::Object(Arc::new(Nested { pipeline: self.into_owned(), source })));
        Component::from_spec(ComponentSpec::new(signature, body, new_slot::<One<SharedFrame>>, Origin::Pipeline))
    }
}

struct Nested<I> {
    pipeline: PipelineOwner<I>,
    source: Source,
}

impl<I: Any + Clone + Send + Sync> InvokeAsync for Nested<I> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        Box::pin(async move {
            let input: &I = match self.source {
                Source::Input => fetch::input(call, 0)?,
                _ => fetch::required(call, 0)?,
            };
            let context = call.run.context_for_inner(call.results());
            let scope = call.frame().job_scope().map(|scope| scope.nested(call));
            // The outer run keeps what comes back, so that must not point at the outer run in turn.
            match self.pipeline.run_within(input.clone(), context, call.run, Some(call.node.position), scope).await {
                Ok(output) => Ok(Outcome::new(output.into_frame())),
                Err(error) => Err(error.disowned().into()),
            }
        })
    }

    fn inner(&self) -> Option<ErasedPipeline> {
        Some(self.pipeline.inner())
    }
}

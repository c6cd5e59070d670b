//! A built pipeline as a step of another.

use std::any::Any;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::argument::fetch;
use super::argument::types::{Fetched, Input};
use super::configure::{Component, IntoComponent};
use crate::core::base::Type;
use crate::core::execute::{
    AsyncBody, Call, ComponentBody, ComponentOrigin, ComponentSpec, ErasedPipeline, Invocation, InvokeAsync, Pipeline,
    PipelineOwner, Returns, Run, inline_or_box,
};
use crate::core::results::{Error, Fault, JobScope, Output, Results, SharedFrame};
use crate::core::signature::family::Step;
use crate::core::signature::shape::{Nothing, One};
use crate::core::signature::{Family, Parameter, Signature, Source};

/// The inner pipeline gets a clone of the outer one's input and its context, and sees its results as `#[latest]`.
/// The inner results become the outer run's own.
#[diagnostic::do_not_recommend]
impl<I: Any + Clone + Send + Sync, R> IntoComponent<super::configure::via::Itself> for Pipeline<I, R> {
    type Family = Step;
    type Shape = Nothing;
    type Arguments = (Input<I>, ());

    fn into_component(self) -> Component<Step, Nothing, Self::Arguments> {
        self.into_step(Source::Input)
    }
}

/// A pipeline with input `I` as a step that fetches that input from the outer run.
type NestedStep<I> = Component<Step, Nothing, (Fetched<One<I>>, ())>;

impl<I: Any + Clone + Send + Sync, R> Pipeline<I, R> {
    /// Turns this pipeline into a step whose input is a clone of the outer run's newest result of type `I`.
    pub fn fed_by_result(self) -> NestedStep<I> {
        self.into_step(Source::Current(None))
    }

    /// Turns this pipeline into a step that runs for each object of type `I`, with a clone of the object as its input.
    pub fn fed_by_object(self) -> NestedStep<I> {
        self.into_step(Source::Object)
    }

    /// Turns this pipeline into a step that takes its input from `source`.
    fn into_step<A>(self, source: Source) -> Component<Step, Nothing, A> {
        let plan = self.plan();
        let mut parameters = vec![Parameter::single("input", source, Type::of::<I>())];
        if plan.reads_inherited() {
            parameters.push(Parameter::single("inherited", Source::Run { reads_results: true }, Type::of::<Results>()));
        }
        let signature = Signature {
            id: self.name().to_owned().into(),
            family: Family::Step,
            is_async: true,
            parameters,
            products: plan.products(),
            location: plan.location,
        };
        let body =
            ComponentBody::Async(AsyncBody::Object(Arc::new(NestedBody { pipeline: self.into_owned(), source })));
        Component::from_spec(ComponentSpec::new(
            signature,
            body,
            Returns::of::<One<SharedFrame>>(),
            ComponentOrigin::Pipeline,
        ))
    }
}

/// The function of such a step. Its outcome is the inner run's whole frame, which searches then look into.
struct NestedBody<I> {
    pipeline: PipelineOwner<I>,
    source: Source,
}

impl<I: Any + Clone + Send + Sync> NestedBody<I> {
    /// Sets up the inner run of a call.
    #[inline]
    fn inner_run(&self, call: &Call<'_>) -> Result<Run, Error> {
        let input: &I = match self.source {
            Source::Input => fetch::input(call, 0)?,
            _ => fetch::required(call, 0)?,
        };
        let context = call.run.nested_context(call.results());
        let scope = call.frame().job_scope().map(|outer| nested_scope(call, outer));
        Ok(self.pipeline.start_within(input.clone(), context, call.run, Some(call.node.position), scope))
    }
}

/// Returns the scope of the inner run of a call in a job.
fn nested_scope(call: &Call<'_>, outer: &JobScope) -> JobScope {
    #[cfg(feature = "__queue")]
    if let Some(resumer) = call.run.resumer() {
        return resumer.nested_scope(call, outer);
    }
    outer.nested(call.id(), call.frame().coordinates_of(call.layout(), call.row.index))
}

impl<I: Any + Clone + Send + Sync> InvokeAsync for NestedBody<I> {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        inline_or_box(async move {
            let mut run = self.inner_run(call)?;
            #[cfg(feature = "__queue")]
            let _waiting = call.run.resumer().map(|resumer| resumer.count_as(crate::core::WorkState::WaitingForCalls));
            // If this call is cancelled, the inner run may go on with its sinks or its undo. The outer undo waits for
            // it.
            let late_answer = (call.node.can_be_undone && !run.is_resumable()).then(|| {
                let (sender, receiver) = oneshot::channel();
                run.send_late_answer_to(sender);
                call.expect_answer(receiver)
            });
            let after_failure = run.execute().await;
            let result = run.into_result(after_failure);
            if let Some(late_answer) = late_answer
                && !result.as_ref().is_err_and(|error| error.fault() == Some(&Fault::DeadlineExceeded))
            {
                late_answer.settle();
            }
            // The outer run keeps what comes back, so that must not point at the outer run in turn.
            let returned = result.map(Output::into_frame).map_err(|error| Error::from(error.unlinked()));
            fetch::deliver::<One<SharedFrame>, Error>(call, returned)
        })
    }

    fn nested_pipeline(&self) -> Option<ErasedPipeline> {
        Some(self.pipeline.erased())
    }

    #[cfg(feature = "__queue")]
    fn nested_run(&self, call: &Call<'_>) -> Option<Result<Run, Error>> {
        Some(self.inner_run(call))
    }
}

//! Makes a task's function of a pipeline, by running it for each segment. A lone step or sink gets a pipeline of its own.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::ComponentFunction;
use super::direct::DirectCalls;
use super::direct_batch::DirectBatches;
use super::runs::{MovedInput, OutputReader, ResultSource, RunCalls};
use crate::core::shape::Shape;
use crate::core::types::Accepts;
use crate::core::{
    AnyValue, ComponentSpec, DirectArguments, DirectCall, ErasedPipeline, InputAccessor, PipelineOwner, Plan, PlanNode,
    join_with_commas,
};
use crate::stream::model::Segment;
use crate::{Error, Family, Output, Pipeline, Source, Type, Untyped};

/// How long the batch of a lone component stays open. Its task closes the batch itself, so this only has to be longer
/// than starting the batch's calls takes.
const LONE_BATCH_TIMEOUT: Duration = Duration::from_millis(100);

/// The values of `#[state]` arguments.
pub(crate) type States = Vec<(Type, Arc<AnyValue>)>;

/// Holds if a pipeline with this result type can be a task whose outputs are `O`s: the type is `O`, or the pipeline has
/// no result type.
#[diagnostic::on_unimplemented(
    message = "a pipeline that returns `{Self}` cannot be a task with outputs of type `{O}`",
    note = "the outputs are the pipeline's results, which must implement `serde::Serialize`"
)]
pub trait TaskOutput<O> {
    #[doc(hidden)]
    const SOURCE: ResultSource;
}

impl<O> TaskOutput<O> for Untyped {
    const SOURCE: ResultSource = ResultSource::LastStep;
}

impl<R: Serialize> TaskOutput<R> for R {
    const SOURCE: ResultSource = ResultSource::Returned;
}

/// How a task gathers segments for a batched component.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gathering {
    /// The most members in one of the component's batches.
    pub size: usize,
    /// How long the first segment waits for others.
    pub timeout: Duration,
    /// Whether the segments are split by a key, and the calls for one key may overlap. The task then gathers more than
    /// one batch, so that each key's can fill.
    pub gathers_many: bool,
}

/// A pipeline that runs for each segment.
pub(crate) struct TaskPipeline<P> {
    owner: PipelineOwner<P>,
    source: ResultSource,
    /// How to gather segments, if the pipeline has a batched component.
    pub gathering: Option<Gathering>,
}

impl<P: Any + Send + Sync> TaskPipeline<P> {
    /// Takes a pipeline whose outputs are `O`s, or says why it cannot make those. If `O` is `()`, it has no outputs.
    pub fn new<O: Any, R: TaskOutput<O>>(pipeline: Pipeline<P, R>) -> Result<Self, String> {
        let owner = pipeline.into_owned();
        match R::SOURCE {
            _ if Type::of::<O>() == Type::of::<()>() => {}
            ResultSource::Returned => owner.plan().check_can_make(Type::of::<O>())?,
            ResultSource::LastStep => check_last_step(owner.plan(), Type::of::<O>())?,
        }
        Ok(Self { gathering: gathering_for(owner.plan()), owner, source: R::SOURCE })
    }

    /// Builds a pipeline of one component, or says why the component cannot be a task's function.
    pub fn from_component(
        mut spec: Box<ComponentSpec>,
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
        if spec.returns.parts.is_some() {
            return Err(format!(
                "`{id}` returns a `Spread`, but a task has one type of output; return the plain tuple"
            ));
        }
        let timeout = spec.merged_options().batch.timeout();
        if spec.is_batched() && spec.options.handoff.is_none() {
            spec.options.batch.timeout = Some(LONE_BATCH_TIMEOUT);
            // A segment waits for its sink in any case, and only a foreground call joins its batch at once.
            spec.keep_in_foreground();
        }
        let built = Pipeline::builder(id).with_states(states).with_component(spec, input_accessors).build();
        let owner = built.map_err(|error| join_with_commas(error.mistakes()))?.into_owned();
        let gathering = gathering_for(owner.plan()).map(|gathering| Gathering { timeout, ..gathering });
        Ok(Self { owner, source: ResultSource::LastStep, gathering })
    }

    pub fn erased(&self) -> ErasedPipeline {
        self.owner.erased()
    }

    pub fn has_sinks(&self) -> bool {
        !self.owner.plan().sinks().is_empty()
    }

    /// Returns the function that runs the pipeline on what `convert` makes of a segment, and has what `read` finds in
    /// each run as its outputs.
    pub fn into_function<I: Send + Sync + 'static, O: Send + 'static>(
        self,
        convert: fn(&I) -> Result<P, Error>,
        read: OutputReader<O>,
    ) -> ComponentFunction<I, O> {
        self.into_function_with(convert, None, read)
    }

    fn into_function_with<I: Send + Sync + 'static, O: Send + 'static>(
        self,
        convert: fn(&I) -> Result<P, Error>,
        moves: Option<MovedInput<I, P>>,
        read: OutputReader<O>,
    ) -> ComponentFunction<I, O> {
        let flushed = reaches_batch_at_once(self.owner.plan()).then(|| self.erased());
        let has_batches = self.owner.plan().has_batches();
        let runs = Arc::new(RunCalls { pipeline: self.owner, convert, moves, source: self.source, read });
        let in_turn = (!has_batches).then(|| runs.clone() as _);
        let call = Arc::new(move |segment: &I, context| runs.start(segment, context));
        ComponentFunction { call, in_turn, in_batches: None, flushed }
    }
}

impl<I: Segment> TaskPipeline<I> {
    /// Returns the function of a pipeline that takes the segments as they are, and whose results are the outputs.
    pub fn into_typed_function<O: Segment>(self) -> ComponentFunction<I, O> {
        // Getting a moved segment back takes a second handle on its run's frame, which would keep an output hook from
        // taking results. A pipeline with such a hook therefore runs on a clone.
        let can_move = self.owner.plan().hooks.on_output.is_empty();
        let moves = can_move.then_some(MovedInput { into_input: |segment| segment, copy_back: I::clone });
        self.into_function_with(|segment| Ok(segment.clone()), moves, move_outputs)
    }

    /// Like [`Self::into_typed_function`], for a lone component with the shape `S` and the parameters `A`. If the
    /// component has no option that needs a run, it is called directly.
    pub fn into_component_function<S: Shape<Item: Segment>, A: Accepts<I>>(self) -> ComponentFunction<I, S::Item> {
        let pipeline = self.erased();
        let mut function = self.into_typed_function();
        let [node] = &pipeline.plan().nodes[..] else { return function };
        let Some(direct) = node.spec.direct.as_ref().filter(|_| node.is_bare()) else { return function };
        let arguments = DirectArguments::of(node);
        let batch_size = node.spec.options.batch.size();
        match (A::direct_call(&*direct.function), function.in_turn.clone()) {
            (Some(DirectCall::Batched(call)), _) => {
                function.in_batches = Some(Arc::new(DirectBatches::<I, S> { call, arguments, pipeline, batch_size }));
            }
            (Some(DirectCall::Single(call)), Some(through_runs)) => {
                function.in_turn = Some(Arc::new(DirectCalls::<I, S> { call, arguments, pipeline, through_runs }));
            }
            _ => {}
        }
        function
    }
}

/// Checks that the results of the pipeline's last step are of that type, looking inside it if it is a nested pipeline.
fn check_last_step(plan: &Plan, wanted: Type) -> Result<(), String> {
    let last = plan.steps().last().filter(|node| node.spec.signature.family == Family::Step);
    if last.is_some_and(|last| last.arm.is_some()) {
        return Err(format!(
            "the pipeline ends in a switch, so it has no last step; give it `.returning::<{wanted}>()`"
        ));
    }
    if let Some(inner) = last.and_then(|last| last.spec.nested_pipeline()) {
        return check_last_step(inner.plan(), wanted);
    }
    let made: Vec<_> = last.iter().flat_map(|last| &last.spec.signature.products).map(|product| product.ty).collect();
    if made == [wanted] {
        return Ok(());
    }
    Err(format!("the pipeline's last step makes [{}], not `{wanted}`", join_with_commas(made)))
}

/// Returns how to gather segments for the pipeline's first batched component, if it has one in the foreground.
fn gathering_for(plan: &Plan) -> Option<Gathering> {
    let node = plan.nodes.iter().find(|node| is_batched_in_foreground(node))?;
    let options = &node.spec.options.batch;
    let gathers_many = node.batcher.as_ref()?.has_keys() && node.spec.signature.family == Family::Step;
    Some(Gathering { size: options.size(), timeout: options.timeout(), gathers_many })
}

/// Returns whether a run reaches the pipeline's first batched component without a wait.
fn reaches_batch_at_once(plan: &Plan) -> bool {
    plan.nodes.iter().find(|node| !node.runs_inline).is_some_and(is_batched_in_foreground)
}

fn is_batched_in_foreground(node: &PlanNode) -> bool {
    node.batcher.is_some() && !node.is_background() && node.undoes.is_none()
}

/// Moves a run's outputs out of it, or clones them if something else can read them.
fn move_outputs<O: Segment>(output: &mut Output, source: ResultSource, outputs: &mut Vec<O>) -> Result<(), Error> {
    if Type::of::<O>() == Type::of::<()>() {
        return Ok(());
    }
    match source {
        ResultSource::Returned => match output.take_or_clone() {
            Some(result) => outputs.push(result),
            None => output.check_no_result_promised(Type::of::<O>())?,
        },
        ResultSource::LastStep => output.take_or_clone_last_results(outputs),
    }
    Ok(())
}

//! The errors of `build()`, and their messages.

use std::fmt;

use crate::core::base::{Location, Type};

/// All the mistakes that were found in a pipeline by `build()`, or in a workflow by its check.
#[derive(Clone)]
pub struct BuildError {
    target: BuildTarget,
    mistakes: Vec<Mistake>,
}

/// What was being built.
#[derive(Clone)]
enum BuildTarget {
    Pipeline {
        name: String,
    },
    #[cfg(feature = "stream")]
    Workflow,
}

impl BuildError {
    pub(super) fn of_pipeline(name: String, mistakes: Vec<Mistake>) -> Self {
        Self { target: BuildTarget::Pipeline { name }, mistakes }
    }

    /// Sorts a workflow's mistakes by their locations, and drops those that are repeated.
    #[cfg(feature = "stream")]
    pub(crate) fn of_workflow(mut mistakes: Vec<Mistake>) -> Self {
        mistakes.sort_by_cached_key(|mistake| (mistake.location, mistake.problem.to_string()));
        mistakes.dedup_by(|a, b| a.location == b.location && a.problem == b.problem);
        Self { target: BuildTarget::Workflow, mistakes }
    }

    /// Returns the mistakes, of which there is at least one.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.mistakes
    }
}

/// One mistake in a pipeline or a workflow.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Mistake {
    /// The id of the pipeline's component that is at fault, if the mistake is in one.
    pub component: Option<String>,
    /// The call on the builder, or the line of the workflow file.
    pub location: Location,
    /// Where the component's function is defined.
    pub defined_at: Option<Location>,
    /// What is wrong.
    pub problem: Problem,
}

impl Mistake {
    /// Makes a mistake that belongs to no component.
    pub(super) fn in_setting(location: Location, problem: Problem) -> Self {
        Self { component: None, location, defined_at: None, problem }
    }

    #[cfg(feature = "stream")]
    pub(crate) fn in_workflow(location: Location, description: impl Into<String>) -> Self {
        Self::in_setting(location, Problem::InWorkflow { description: description.into() })
    }
}

/// What is wrong with the wiring. A `hint` is empty, or starts with its own separator.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Problem {
    /// A parameter asks for a result that no earlier step makes.
    #[error("needs `{parameter}`, but no earlier step makes that{hint}")]
    NoProducer { parameter: String, hint: String },
    /// A parameter asks for a named result whose type is another.
    #[error("needs `{parameter}`, but `{producer}` gives that name to a `{found:#}`")]
    NameHasOtherType { parameter: String, producer: String, found: Type },
    /// A parameter takes one result from a step that returns `Many`.
    #[error(
        "takes a single `{parameter}`, but `{producer}` makes many; take `All<'_, {ty}>`, or take each as `#[object]` \
         after `.for_each::<{ty}>()`"
    )]
    SingleOfMany { parameter: String, producer: String, ty: Type },
    /// Two parameters of one component would get the same result.
    #[error(
        "takes `{first}` and `{second}`, which would both get the same result; give each meaning a type of its own, or \
         name the steps' results with `.named(..)` and take each with `#[current(name = \"..\")]`"
    )]
    SameResult { first: String, second: String },
    /// An `All` parameter asks for the items of a collection, which is one result.
    #[error(
        "takes `{parameter}`, which would always be empty, because the `{collection}` that `{producer}` makes is one \
         result; return `Many<{ty}>` there, or take `&{collection}`"
    )]
    AllOfCollection { parameter: String, producer: String, ty: Type, collection: Type },
    /// A `#[state]` parameter has a type that was not given to the builder.
    #[error("needs `{parameter}`, but no `.state(..)` has that type{hint}")]
    NoState { parameter: String, hint: String },
    /// A `#[payload]` parameter has no payload of its type.
    #[error("needs `{parameter}`, but {reason}")]
    NoPayload { parameter: String, reason: String },
    /// A parameter asks for objects that no earlier indexer picks.
    #[error("needs `{parameter}`, but no indexer picks such objects before it{hint}")]
    NoObjects { parameter: String, hint: String },
    /// A component needs objects of two different types at once.
    #[error("mixes what belongs to each `{first}` with what belongs to each `{second}`; a call has one object")]
    MixedObjects { first: Type, second: Type },
    /// Two components have the same id.
    #[error("has the id of the component at {first}; give one of them another with `.with_id(..)`")]
    DuplicateId { first: Location },
    /// A wrapper such as a timeout is on a sync function, which it cannot interrupt.
    #[error("is sync, so its `{wrapper}` cannot interrupt it; make it `.blocking()` or async")]
    CannotInterrupt { wrapper: String },
    /// A wrapper such as a timeout is on a nested pipeline that it cannot end.
    #[error("is a pipeline with sinks or only sync steps, so its `{wrapper}` cannot end it; give it a `.deadline(..)`")]
    CannotInterruptPipeline { wrapper: String },
    /// An async function is marked as blocking.
    #[error("is async, and `.blocking()` is for sync functions")]
    BlockingAsync,
    /// A wrapper's own check has failed.
    #[error("has a wrong `{wrapper}`: {reason}")]
    InvalidWrapper { wrapper: String, reason: String },
    /// A component that has no result of its own is given a result name.
    #[error("has the name {name:?}, but no result of its own to give it to")]
    NothingToName { name: String },
    /// An option for objects is on a component that does not run per object.
    #[error("has `{option}`, but does not run per object")]
    NotPerObject { option: &'static str },
    /// A closure returns an `Option` or `Many` that would be taken for a single result.
    #[error("is a closure that returns `{ty}`; add `.flatten()` to register what is inside")]
    Unflattened { ty: Type },
    /// A closure returns a `Result` inside its `Ok`.
    #[error("is a closure that returns `Ok({ty})`; use `?`, so that the error is not taken for a result")]
    NestedResult { ty: Type },
    /// A sink cannot be made durable.
    #[error("cannot be durable: {reason}")]
    NotDurable { reason: String },
    /// The pipeline has two initializers.
    #[error("is a second initializer; the first is at {first}")]
    SecondInitializer { first: Location },
    /// An indexer takes a type that is neither the payload nor the input.
    #[error("an indexer takes `&{from}`, which is neither the payload nor the input")]
    NothingToIndex { from: Type },
    /// Two state values have the same type.
    #[error("state of type `{ty}` is given twice; wrap one in a type of its own")]
    DuplicateState { ty: Type },
    /// A setting that must be positive is zero.
    #[error("`{setting}` must be at least 1")]
    Zero { setting: &'static str },
    /// No component has the id that is to be replaced.
    #[error("there is no component `{id}` to replace{hint}")]
    NothingToReplace { id: String, hint: String },
    /// A replacement differs from its original in family or return type.
    #[error("`{replacement}` cannot replace `{original}`: it must be of the same family and return the same")]
    UnlikeReplacement { original: String, replacement: String },
    /// A workflow has a mistake, which the description explains.
    #[error("{description}")]
    InWorkflow { description: String },
    /// A condition tests a value that the run cannot have.
    #[error("has `{method}` on `{ty}`, but {reason}")]
    InvalidCondition { method: &'static str, ty: Type, reason: String },
    /// A run could complete without the pipeline's result.
    #[error("the pipeline is to return `{ty}`, but {reason}")]
    NoResult { ty: Type, reason: String },
    /// A parameter needs a result that some way through a switch does not make.
    #[error("needs `{parameter}`, but {reason}; make it on every way through the switch, or take an `Option`")]
    NotInEveryArm { parameter: String, reason: String },
    /// A switch has no case, or more than one `otherwise`.
    #[error("{reason}")]
    InvalidSwitch { reason: &'static str },
    /// A `for_each` cannot turn results into objects.
    #[error("`for_each::<{ty}>()` has nothing to do: {reason}")]
    InvalidForEach { ty: Type, reason: String },
    /// The closure of a key or a case takes a type that the run cannot give it.
    #[error("has a {closure} that takes `&{ty}`, but {reason}")]
    InvalidLookup { closure: &'static str, ty: Type, reason: String },
    /// An option for batches is on a component that is not batched.
    #[error("has `{option}`, but is not batched; take its arguments as `Batch<'_, T>`, and return a `Vec` of answers")]
    NotBatched { option: &'static str },
    /// A `Spread` has an element that cannot be a result of its own.
    #[error("returns a `Spread` with {reason}")]
    InvalidSpread { reason: String },
    /// An undo would run for each object, although its step runs once.
    #[error("would run for each `{object}`, but it undoes `{step}`, which runs once")]
    UndoPerObject { step: String, object: Type },
    /// A step of a resumable pipeline returns something that cannot be saved.
    #[error(
        "makes a `{ty}`, which a resumable run cannot save; {advice}, or mark it `.rerun()` if it is safe to repeat"
    )]
    Unsavable { ty: Type, advice: &'static str },
    /// Something else keeps a component from being part of a resumable pipeline.
    #[error("cannot be resumed: {reason}")]
    NotResumable { reason: String },
    /// A replacement brings an undo of its own.
    #[error("a replacement keeps the undo of its original; to swap the undo, replace it by its own id")]
    UndoInReplacement,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.location)?;
        if let Some(id) = &self.component {
            write!(f, "`{id}` ")?;
        }
        if let Some(definition) = self.defined_at.filter(|&definition| definition != self.location) {
            write!(f, "({definition}) ")?;
        }
        self.problem.fmt(f)
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = match &self.target {
            BuildTarget::Pipeline { name } => {
                write!(f, "pipeline `{name}` cannot be built:")?;
                "  "
            }
            // Editors find a workflow file's mistakes by the `FILE:LINE:` at the start of a line.
            #[cfg(feature = "stream")]
            BuildTarget::Workflow => {
                write!(f, "the workflow has {} mistake(s):", self.mistakes.len())?;
                ""
            }
        };
        for mistake in &self.mistakes {
            write!(f, "\n{indent}{mistake}")?;
        }
        Ok(())
    }
}

/// Like `Display`, because `main` and `unwrap` print this.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for BuildError {}

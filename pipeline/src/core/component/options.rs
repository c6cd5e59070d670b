//! The options of a component, with their types erased.

use std::borrow::Cow;
use std::sync::Arc;

use super::shape::Shape;
use super::{AsyncBody, Body, Handoff, Outcome, Parameter, Quantity, Signature};
use crate::core::argument::InputAccessor;
use crate::core::error::catch;
use crate::core::results::NewSlot;
use crate::core::run::ErasedPipeline;
use crate::core::wrappers::DynWrapper;
use crate::{Call, Error};

/// What an [evaluator](crate::IntoComponent::evaluate) decides about the rest of the run, from mildest to gravest.
///
/// | Strategy | Keeps the result | Later steps | Pinned steps | Sinks |
/// |---|---|---|---|---|
/// | `Continue` | yes | yes | yes | yes |
/// | `Skip` | no | yes | yes | yes |
/// | `Discard` | yes | not for this object | yes | yes |
/// | `Stop` | yes | no | yes | yes |
/// | `Abort` | yes | no | no | yes |
/// | `Exit` | yes | no | no | no |
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Strategy {
    /// Go on.
    #[default]
    Continue,
    /// Drop this result and go on.
    Skip,
    /// Leave this object out of later steps and sinks. In a step that has no object, it means `Stop`.
    Discard,
    /// Run only the pinned steps and the sinks.
    Stop,
    /// Run only the sinks.
    Abort,
    /// End the run here.
    Exit,
}

/// A component as the builder holds it.
#[derive(Clone)]
pub(crate) struct ComponentSpec {
    pub signature: Signature,
    pub body: Body,
    pub new_slot: NewSlot,
    pub origin: Origin,
    /// One for each `#[input]`, known once the component meets its pipeline.
    pub lenses: Vec<InputAccessor>,
    /// The attribute's options.
    pub defaults: Options,
    pub options: Options,
}

impl ComponentSpec {
    pub fn new(signature: Signature, body: Body, new_slot: NewSlot, origin: Origin) -> Box<Self> {
        let (defaults, options) = Default::default();
        Box::new(Self { signature, body, new_slot, origin, lenses: Vec::new(), defaults, options })
    }

    #[cfg(feature = "stream")]
    pub fn id(&self) -> &str {
        self.options.id.as_ref().or(self.defaults.id.as_ref()).unwrap_or(&self.signature.id)
    }

    /// The pipeline that it is, if it is one.
    pub fn inner(&self) -> Option<ErasedPipeline> {
        match &self.body {
            Body::Async(AsyncBody::Object(object)) => object.inner(),
            _ => None,
        }
    }

    /// Its parameters, and then what its conditions look at.
    pub fn reads(&self) -> impl Iterator<Item = &Parameter> {
        self.signature.parameters.iter().chain(self.options.conditions.iter().flat_map(|condition| &condition.reads))
    }

    /// Whether each call makes a result, unless the run is cut short.
    pub fn always_yields(&self) -> bool {
        self.options.conditions.is_empty()
            && self.options.evaluator.is_none()
            && self.signature.products.iter().all(|product| product.quantity == Quantity::One)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Attribute,
    Closure,
    Pipeline,
    /// Its arguments are [given](super::HandoffArguments).
    HandedOff,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub id: Option<Cow<'static, str>>,
    pub name: Option<Cow<'static, str>>,
    pub conditions: Vec<Condition>,
    /// Innermost first.
    pub wrappers: Vec<Arc<dyn DynWrapper>>,
    pub handlers: Vec<Handler>,
    pub evaluator: Option<Evaluator>,
    pub handoff: Option<Arc<dyn Handoff>>,
    /// Called when its pipeline has closed, before the on-close handlers.
    pub on_close: Option<Arc<dyn Fn() + Send + Sync>>,
    pub pinned: Option<bool>,
    pub background: Option<bool>,
    pub side_by_side: Option<usize>,
    pub in_order: bool,
    pub blocking: bool,
    pub discard_on_error: bool,
}

type Judge = dyn Fn(&mut Outcome, &Call<'_>) -> Strategy + Send + Sync;
type Test = dyn Fn(&Call<'_>) -> bool + Send + Sync;
type Recover = dyn Fn(Error, &Call<'_>) -> Result<Outcome, Error> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Condition {
    /// What the test looks at, so that it is wired like an argument.
    pub reads: Option<Parameter>,
    pub test: Arc<Test>,
}

#[derive(Clone)]
pub(crate) struct Handler {
    pub sees_run: bool,
    pub recover: Arc<Recover>,
}

#[derive(Clone)]
pub(crate) struct Evaluator {
    pub sees_run: bool,
    pub judge: Arc<Judge>,
}

impl Evaluator {
    pub fn new<S: Shape>(
        sees_run: bool,
        judge: impl Fn(&S::Item, &Call<'_>) -> Strategy + Send + Sync + 'static,
    ) -> Self {
        Self { sees_run, judge: Arc::new(move |outcome, call| S::evaluate(outcome, |item| judge(item, call))) }
    }
}

impl Handler {
    /// Passes the error from one handler to the next, until one recovers.
    pub fn chain(handlers: &[Self], mut error: Error, call: &Call<'_>) -> Result<Outcome, Error> {
        for handler in handlers {
            match catch(|| (handler.recover)(error, call)) {
                Ok(outcome) => return Ok(outcome),
                Err(next) => error = next,
            }
        }
        Err(error)
    }

    pub fn new<T: Send + Sync + 'static>(
        sees_run: bool,
        recover: impl Fn(Error, &Call<'_>) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Self {
        Self { sees_run, recover: Arc::new(move |error, call| recover(error, call).map(Outcome::new)) }
    }
}

impl Options {
    /// These options, with `weaker` filling in what they leave unset.
    pub fn over(self, weaker: Self) -> Self {
        fn either<T>(first: Vec<T>, second: Vec<T>) -> Vec<T> {
            if first.is_empty() { second } else { first }
        }
        // A condition replaces only one that tests the same thing.
        let subject = |condition: &Condition| condition.reads.map(|reads| (reads.source, reads.ty));
        let mut kept = weaker.conditions;
        kept.retain(|weaker| self.conditions.iter().all(|own| subject(own) != subject(weaker)));
        Self {
            id: self.id.or(weaker.id),
            name: self.name.or(weaker.name),
            conditions: kept.into_iter().chain(self.conditions).collect(),
            wrappers: either(self.wrappers, weaker.wrappers),
            handlers: either(self.handlers, weaker.handlers),
            evaluator: self.evaluator.or(weaker.evaluator),
            handoff: self.handoff.or(weaker.handoff),
            on_close: self.on_close.or(weaker.on_close),
            pinned: self.pinned.or(weaker.pinned),
            background: self.background.or(weaker.background),
            side_by_side: self.side_by_side.or(weaker.side_by_side),
            in_order: self.in_order || weaker.in_order,
            blocking: self.blocking || weaker.blocking,
            discard_on_error: self.discard_on_error || weaker.discard_on_error,
        }
    }
}

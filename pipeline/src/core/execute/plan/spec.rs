//! A component with its types erased, which is how builders and plans hold it.

use super::binding::InputAccessor;
use super::body::{AsyncBody, ComponentBody};
use super::options::ComponentOptions;
use crate::core::execute::pipeline::ErasedPipeline;
use crate::core::results::NewSlot;
use crate::core::signature::{Parameter, Quantity, Signature};

/// A component as the builder holds it.
#[derive(Clone)]
pub(crate) struct ComponentSpec {
    pub signature: Signature,
    pub body: ComponentBody,
    pub new_slot: NewSlot,
    pub origin: ComponentOrigin,
    /// One accessor for each `#[input]`. They are known once the component is added to a pipeline.
    pub input_accessors: Vec<InputAccessor>,
    /// The options that the attribute sets.
    pub defaults: ComponentOptions,
    /// The options that were set in code. `build()` merges `defaults` into these.
    pub options: ComponentOptions,
}

impl ComponentSpec {
    pub fn new(signature: Signature, body: ComponentBody, new_slot: NewSlot, origin: ComponentOrigin) -> Box<Self> {
        Box::new(Self {
            signature,
            body,
            new_slot,
            origin,
            input_accessors: Vec::new(),
            defaults: ComponentOptions::default(),
            options: ComponentOptions::default(),
        })
    }

    #[cfg(feature = "stream")]
    pub fn id(&self) -> &str {
        self.options.id.as_ref().or(self.defaults.id.as_ref()).unwrap_or(&self.signature.id)
    }

    /// Returns the pipeline that this component runs, if it is a nested pipeline.
    pub fn nested_pipeline(&self) -> Option<ErasedPipeline> {
        match &self.body {
            ComponentBody::Async(AsyncBody::Object(object)) => object.nested_pipeline(),
            _ => None,
        }
    }

    /// Returns the component's parameters, and then the values that its conditions test.
    pub fn reads(&self) -> impl Iterator<Item = &Parameter> {
        self.signature.parameters.iter().chain(self.options.conditions.iter().flat_map(|condition| &condition.reads))
    }

    /// Returns whether each call makes a result, unless the run is cut short.
    pub fn always_yields(&self) -> bool {
        self.options.conditions.is_empty()
            && self.options.evaluator.is_none()
            && self.signature.products.iter().all(|product| product.quantity == Quantity::One)
    }
}

/// What a component was made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ComponentOrigin {
    Attribute,
    Closure,
    Pipeline,
    /// A sink that was moved to a pipeline of its own, and finds its arguments in a
    /// [`HandoffArguments`](super::HandoffArguments).
    HandedOff,
}

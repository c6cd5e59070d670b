//! A component with its types erased, which is how builders and plans hold it.

use std::borrow::Cow;
use std::mem;

use super::binding::InputAccessor;
use super::body::{AsyncBody, ComponentBody};
use super::options::ComponentOptions;
use crate::core::base::Type;
use crate::core::execute::pipeline::ErasedPipeline;
use crate::core::results::{NewSlots, new_slots};
use crate::core::signature::shape::{Shape, SpreadParts};
use crate::core::signature::{Parameter, Product, Quantity, Signature, SpreadElements};

/// A component as the builder holds it.
#[derive(Clone)]
pub(crate) struct ComponentSpec {
    pub signature: Signature,
    pub body: ComponentBody,
    #[cfg(feature = "stream")]
    pub direct: Option<super::body::DirectBody>,
    pub returns: Returns,
    pub origin: ComponentOrigin,
    /// One accessor for each `#[input]`. They are known once the component is added to a pipeline.
    pub input_accessors: Vec<InputAccessor>,
    /// The values that the component's keys, or a switch's cases, are given. `build()` finds them by their types.
    pub looked_up: Vec<Parameter>,
    /// Whether the component has the pipeline's default handlers, which recover without a value.
    pub may_recover_without_result: bool,
    /// The options that the attribute sets.
    pub defaults: ComponentOptions,
    /// The options that were set in code. `build()` merges `defaults` into these.
    pub options: ComponentOptions,
}

/// What a component returns, and how to store that.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Returns {
    /// The type of the whole value, such as `Option<T>`. For a batched component, it is that of one member's answer.
    pub(crate) value: Type,
    /// The type of one result, such as `T`.
    pub(crate) item: Type,
    pub(crate) quantity: Option<Quantity>,
    pub(crate) parts: Option<SpreadParts>,
    pub(crate) new_slots: NewSlots,
}

impl Returns {
    pub const fn of<S: Shape>() -> Self {
        Self {
            value: Type::of::<S::Value>(),
            item: Type::of::<S::Item>(),
            quantity: S::QUANTITY,
            parts: S::PARTS,
            new_slots: if S::PARTS.is_some() { new_slots::<SpreadElements> } else { new_slots::<S> },
        }
    }

    /// Returns the kinds of result that such a value registers, each with that name.
    pub(crate) fn products(&self, name: Option<Cow<'static, str>>) -> Vec<Product> {
        match (self.parts, self.quantity) {
            (Some(parts), _) => {
                parts.types.iter().map(|&ty| Product { ty, quantity: Quantity::One, name: None }).collect()
            }
            (None, Some(quantity)) if self.item != Type::of::<()>() => vec![Product { ty: self.item, quantity, name }],
            _ => Vec::new(),
        }
    }
}

impl ComponentSpec {
    pub fn new(signature: Signature, body: ComponentBody, returns: Returns, origin: ComponentOrigin) -> Box<Self> {
        Box::new(Self {
            signature,
            body,
            #[cfg(feature = "stream")]
            direct: None,
            returns,
            origin,
            input_accessors: Vec::new(),
            looked_up: Vec::new(),
            may_recover_without_result: false,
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

    /// Returns the component's parameters, and then the values that its conditions, keys and cases look at.
    pub fn reads(&self) -> impl Iterator<Item = &Parameter> {
        let tested = self.options.conditions.iter().flat_map(|condition| &condition.reads);
        self.signature.parameters.iter().chain(tested).chain(&self.looked_up)
    }

    /// Merges the attribute's options into those that were set in code, and returns the result.
    pub fn merged_options(&mut self) -> &ComponentOptions {
        self.options = mem::take(&mut self.options).over(mem::take(&mut self.defaults));
        &self.options
    }

    /// Makes a background sink a foreground one. A sync function stays on a blocking thread.
    pub fn keep_in_foreground(&mut self) {
        if self.options.background.take() == Some(true) {
            self.options.blocking = !self.signature.is_async;
            self.options.in_order = false;
        }
    }

    pub fn is_batched(&self) -> bool {
        matches!(self.body, ComponentBody::Batched(_))
    }

    /// Returns whether the function returns an `Option`.
    pub fn may_return_none(&self) -> bool {
        self.returns.quantity == Some(Quantity::Optional)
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
    /// The step that chooses the arm of a switch.
    Switch,
    /// A step that waits for a time, a signal or child jobs, and that a resumable run leaves its worker for.
    #[cfg_attr(not(feature = "__queue"), allow(dead_code))]
    Wait,
    /// A sink that was moved to a pipeline of its own, and finds its arguments in a
    /// [`HandoffArguments`](super::HandoffArguments).
    HandedOff,
}

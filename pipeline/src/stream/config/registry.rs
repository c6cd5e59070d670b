//! What a workflow file can name.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::adapt::{Json, JsonArguments, Offer, Recipe, recipe};
use super::plugins::{self, Input, Output, Settings};
use super::windows::{self, AggregationArguments, Attach};
use crate::core::shape::Shape;
use crate::core::types::Accepts;
use crate::core::{listed, misspelt};
use crate::query::Operators;
use crate::records::Value;
use crate::stream::connectors::{InputPlugin, OutputPlugin};
use crate::stream::operators::{Aggregation, DynLifecycle, Lifecycle, Runnable, States};
use crate::{Error, Family, IntoComponent, Pipeline, Type};

type Named<T> = BTreeMap<String, Arc<T>>;
type NewPlugin<P> = dyn Fn(&mut Settings<'_>) -> Result<P, Error> + Send + Sync;
type NewAggregation = dyn Fn(AggregationArguments<'_>) -> Result<Attach, Error> + Send + Sync;

/// What a workflow file can name.
///
/// Each `#[step]` and `#[sink]` function of the program is there by its id, if its `#[input]` is `Deserialize` and its result
/// `Serialize`. So are the built-in plugins and aggregations. Anything else is added here.
#[derive(Clone)]
pub struct Registry {
    functions: BTreeMap<String, Recipe>,
    states: States,
    pub(super) lifecycles: Named<dyn DynLifecycle>,
    pub(super) aggregations: Named<NewAggregation>,
    pub(super) inputs: Named<NewPlugin<Input>>,
    pub(super) outputs: Named<NewPlugin<Output>>,
    pub(crate) operators: Operators,
}

impl Default for Registry {
    fn default() -> Self {
        let (functions, states, lifecycles, aggregations, inputs, outputs, operators) = Default::default();
        windows::add_built_in(plugins::add_built_in(Self {
            functions,
            states,
            lifecycles,
            aggregations,
            inputs,
            outputs,
            operators,
        }))
    }
}

impl Registry {
    /// Adds a step or sink by its id: one that has state, options or a closure.
    pub fn component<M, C>(mut self, component: C) -> Self
    where
        C: IntoComponent<M, Shape: Shape<Item: Serialize>, Arguments: JsonArguments>,
        C::Arguments: Accepts<<C::Arguments as JsonArguments>::Input>,
    {
        let component = component.into_component();
        self.functions.insert(component.spec.id().into(), recipe(&component));
        self
    }

    /// Adds a pipeline by its name. `O` is the type of its last step's results, or `()` to ignore them.
    pub fn pipeline<O: Serialize + Any>(
        mut self,
        pipeline: Pipeline<impl DeserializeOwned + Any + Send + Sync>,
    ) -> Self {
        let name = pipeline.name().to_owned();
        let json = Runnable::new(pipeline).giving::<O>().map(Json::of::<_, O>);
        self.functions.insert(name, Arc::new(move |_| json.clone()));
        self
    }

    /// A value for the `#[state]` arguments of steps and sinks.
    pub fn state<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.states.push((Type::of::<T>(), Arc::new(value)));
        self
    }

    /// Adds what a lifecycle's `calls` can name.
    pub fn lifecycle(mut self, name: &str, lifecycle: impl Lifecycle) -> Self {
        self.lifecycles.insert(name.into(), Arc::new(lifecycle));
        self
    }

    /// Adds an aggregation, which is made for each window that names it.
    pub fn aggregation<A: Aggregation<Value>>(
        mut self,
        name: &str,
        new: impl Fn(AggregationArguments<'_>) -> Result<A, Error> + Send + Sync + 'static,
    ) -> Self {
        self.aggregations.insert(name.into(), Arc::new(move |arguments| new(arguments).map(windows::attach)));
        self
    }

    /// Adds an input plugin, which is made from a task's further keys. That must not read or change anything yet.
    pub fn input<P: InputPlugin<Segment = Value>>(
        mut self,
        name: &str,
        new: impl Fn(&mut Settings<'_>) -> Result<P, Error> + Send + Sync + 'static,
    ) -> Self {
        self.inputs.insert(
            name.into(),
            Arc::new(move |settings| new(settings).map(|plugin| (plugin.about(), Box::new(plugin) as _))),
        );
        self
    }

    /// Likewise an output plugin.
    pub fn output<P: OutputPlugin<Value>>(
        mut self,
        name: &str,
        new: impl Fn(&mut Settings<'_>) -> Result<P, Error> + Send + Sync + 'static,
    ) -> Self {
        self.outputs.insert(
            name.into(),
            Arc::new(move |settings| new(settings).map(|plugin| (plugin.about(), Box::new(plugin) as _))),
        );
        self
    }

    /// The operators that its queries and predicates can use.
    pub fn operators(self, operators: Operators) -> Self {
        Self { operators, ..self }
    }

    pub(super) fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str).chain(offers().map(|offer| offer.declaration.id))
    }

    pub(super) fn function(&self, name: &str) -> Result<Json, String> {
        let offers = Vec::from_iter(offers().filter(|offer| offer.declaration.id == name));
        let recipe = match (self.functions.get(name), &offers[..]) {
            (Some(recipe), _) => recipe.clone(),
            (None, [offer]) => (offer.recipe)().ok_or_else(|| {
                format!(
                    "`{name}` ({}) needs an `#[input]` that is `Deserialize` and a result that is `Serialize`",
                    offer.declaration.location
                )
            })?,
            (None, [])
                if crate::components()
                    .iter()
                    .any(|component| component.id == name && component.family != Family::Initializer) =>
            {
                return Err(format!(
                    "`{name}` has state, so `main` has to make one and add it with `Registry::component`"
                ));
            }
            (None, []) => return Err(unknown("function", name, self.function_names().chain(["identity"]))),
            (None, _) => {
                let places = listed(offers.iter().map(|offer| offer.declaration.location));
                return Err(format!("several functions are called `{name}` ({places}); give one another `id`"));
            }
        };
        recipe(&self.states)
    }
}

fn offers() -> impl Iterator<Item = &'static Offer> {
    inventory::iter::<Offer>().filter(|offer| offer.declaration.family != Family::Initializer)
}

pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(known);
    let hint = match misspelt(name, known.iter().copied()) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None if (1..=10).contains(&known.len()) => {
            format!("; there is {}", listed(known.iter().map(|name| format!("`{name}`"))))
        }
        None => String::new(),
    };
    format!("there is no {what} `{}`{hint}", name.escape_debug())
}

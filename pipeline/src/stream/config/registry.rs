//! The functions, plugins, aggregations and lifecycles that a workflow file can name.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::aggregation::{AggregationArguments, JsonAggregation, Registered};
use super::function::{FunctionEntry, FunctionFactory, JsonArguments, JsonFunction, factory};
use super::settings::Settings;
use crate::core::shape::Shape;
use crate::core::types::Accepts;
use crate::core::{join_with_commas, misspelt};
use crate::query::Operators;
use crate::records::Value;
use crate::stream::connectors::{About, DynInput, DynOutput, InputPlugin, OutputPlugin};
use crate::stream::operators::{Aggregation, DynLifecycle, Lifecycle, States, TaskOutput, TaskPipeline};
use crate::{Error, Family, IntoComponent, Pipeline, Type};

type ConfiguredInput = (About, Box<dyn DynInput<Value>>);
type ConfiguredOutput = (About, Box<dyn DynOutput<Value>>);
type ByName<T> = BTreeMap<String, Arc<T>>;
/// Creates a plugin from the keys of its task.
type PluginFactory<P> = dyn Fn(&mut Settings<'_>) -> Result<P, Error> + Send + Sync;
/// Creates the aggregation of one window.
type AggregationFactory = dyn Fn(AggregationArguments<'_>) -> Result<Box<dyn JsonAggregation>, Error> + Send + Sync;

/// The functions, plugins, aggregations and lifecycles that a workflow file can name.
///
/// The default registry has each `#[step]` and `#[sink]` function of the program under its id, if its `#[input]` is
/// `Deserialize` and its result is `Serialize`. It also has the built-in plugins and aggregations. Add anything else
/// with the methods below.
#[derive(Clone)]
pub struct Registry {
    functions: BTreeMap<String, FunctionFactory>,
    states: States,
    pub(super) lifecycles: ByName<dyn DynLifecycle>,
    pub(super) aggregations: ByName<AggregationFactory>,
    pub(super) inputs: ByName<PluginFactory<ConfiguredInput>>,
    pub(super) outputs: ByName<PluginFactory<ConfiguredOutput>>,
    pub(crate) operators: Operators,
}

impl Registry {
    /// Returns a registry without the built-in plugins and aggregations.
    pub(super) fn empty() -> Self {
        Self {
            functions: BTreeMap::new(),
            states: States::new(),
            lifecycles: BTreeMap::new(),
            aggregations: BTreeMap::new(),
            inputs: BTreeMap::new(),
            outputs: BTreeMap::new(),
            operators: Operators::default(),
        }
    }

    /// Adds a step or sink under its id. This is needed for one that has state or options, or is a closure.
    pub fn component<M, C>(mut self, component: C) -> Self
    where
        C: IntoComponent<M, Shape: Shape<Item: Serialize>, Arguments: JsonArguments>,
        C::Arguments: Accepts<<C::Arguments as JsonArguments>::Input>,
    {
        let component = component.into_component();
        self.functions.insert(component.spec.id().into(), factory(&component));
        self
    }

    /// Adds a pipeline under its name. `O` is the type that it is [`returning`](crate::Builder::returning). For a pipeline
    /// without a result type, it is that of its last step's results, or `()` to ignore them.
    pub fn pipeline<O: Serialize + Any>(
        mut self,
        pipeline: Pipeline<impl DeserializeOwned + Any + Send + Sync, impl TaskOutput<O>>,
    ) -> Self {
        let name = pipeline.name().to_owned();
        let json = TaskPipeline::new(pipeline).map(JsonFunction::new::<_, O>);
        self.functions.insert(name, Arc::new(move |_| json.clone()));
        self
    }

    /// Adds a value for the `#[state]` arguments of steps and sinks.
    pub fn state<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.states.push((Type::of::<T>(), Arc::new(value)));
        self
    }

    /// Adds a lifecycle, which the key `calls` can then name.
    pub fn lifecycle(mut self, name: &str, lifecycle: impl Lifecycle) -> Self {
        self.lifecycles.insert(name.into(), Arc::new(lifecycle));
        self
    }

    /// Adds an aggregation. `new` is called for each window that names it, and its error is reported as a mistake.
    ///
    /// In a table of several aggregations, its field is null until it has taken a segment.
    pub fn aggregation<A: Aggregation<Value>>(
        self,
        name: &str,
        new: impl Fn(AggregationArguments<'_>) -> Result<A, Error> + Send + Sync + 'static,
    ) -> Self {
        self.json_aggregation(name, move |arguments| {
            arguments.expect_no_parameter()?;
            Ok(Box::new(Registered(new(arguments)?)))
        })
    }

    /// Adds an aggregation whose type is already erased.
    pub(super) fn json_aggregation(
        mut self,
        name: &str,
        new: impl Fn(AggregationArguments<'_>) -> Result<Box<dyn JsonAggregation>, Error> + Send + Sync + 'static,
    ) -> Self {
        self.aggregations.insert(name.into(), Arc::new(new));
        self
    }

    /// Adds an input plugin. `new` creates the plugin from a task's further keys, and must not read or change anything
    /// yet, because it also runs when a file is only checked.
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

    /// Adds an output plugin. `new` creates the plugin from a task's further keys, and must not read or change anything
    /// yet, because it also runs when a file is only checked.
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

    /// Sets the operators that queries and predicates can use. The default is the built-in operators.
    pub fn operators(self, operators: Operators) -> Self {
        Self { operators, ..self }
    }

    pub(super) fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.keys().map(String::as_str).chain(annotated_functions().map(|entry| entry.declaration.id))
    }

    /// Builds the function with this id, or says why it cannot. An added function hides an annotated one.
    pub(super) fn function(&self, name: &str) -> Result<JsonFunction, String> {
        if let Some(factory) = self.functions.get(name) {
            return factory(&self.states);
        }
        let entries: Vec<_> = annotated_functions().filter(|entry| entry.declaration.id == name).collect();
        match entries[..] {
            [entry] => match (entry.factory)() {
                Some(factory) => factory(&self.states),
                None => Err(format!(
                    "`{name}` ({}) needs an `#[input]` that is `Deserialize` and a result that is `Serialize`",
                    entry.declaration.location
                )),
            },
            [] if is_declared(name) => {
                Err(format!("`{name}` has state, so `main` has to make one and add it with `Registry::component`"))
            }
            [] => Err(unknown("function", name, self.function_names().chain(["identity"]))),
            _ => {
                let places = join_with_commas(entries.iter().map(|entry| entry.declaration.location));
                Err(format!("several functions are called `{name}` ({places}); give one another `id`"))
            }
        }
    }
}

/// Whether the program declares a step or sink with this id.
fn is_declared(id: &str) -> bool {
    crate::components().iter().any(|component| component.id == id && component.family != Family::Initializer)
}

/// Returns the program's `#[step]` and `#[sink]` functions.
fn annotated_functions() -> impl Iterator<Item = &'static FunctionEntry> {
    inventory::iter::<FunctionEntry>().filter(|entry| entry.declaration.family != Family::Initializer)
}

/// Returns the message for an unknown name. It suggests a similar name, or lists the known ones if they are few.
pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.collect();
    let hint = match misspelt(name, known.iter().copied()) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None if (1..=10).contains(&known.len()) => {
            format!("; there is {}", join_with_commas(known.iter().map(|name| format!("`{name}`"))))
        }
        None => String::new(),
    };
    format!("there is no {what} `{}`{hint}", name.escape_debug())
}

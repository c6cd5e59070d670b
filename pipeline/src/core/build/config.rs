//! Everything that a [`Builder`](crate::Builder) has collected, without its input type.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::entries::ComponentEntry;
use super::steps::ComponentList;
use crate::core::base::{AnyValue, Location, Type};
use crate::core::execute::{ErrorHandler, Evaluator, Hooks, Indexer, LazyExecutor};
use crate::core::lineage::UidGenerator;
use crate::core::results::{Error, NewSlots};
use crate::core::signature::Quantity;

/// How many background calls may be outstanding, unless the builder says otherwise or batches need more.
pub(super) const DEFAULT_BACKGROUND_CAPACITY: usize = 1024;

/// The components and settings of a pipeline that is not built yet. It is not generic, so that the checks are compiled
/// only once.
pub(super) struct PipelineConfig {
    pub name: Arc<str>,
    pub location: Location,
    pub input: Type,
    pub new_input: NewSlots,
    /// The type of the pipeline's result, and where it was set.
    pub result: Option<(Type, Location)>,
    pub components: ComponentList,
    /// Each replacement, with the id of the component that it replaces.
    pub replacements: Vec<(String, ComponentEntry)>,
    pub for_each: Vec<ForEachEntry>,
    pub indexers: Vec<Indexer>,
    pub states: Vec<StateEntry>,
    /// The handlers for steps that have none of their own.
    pub step_handlers: Vec<ErrorHandler>,
    pub sink_handlers: Vec<ErrorHandler>,
    pub evaluators: Vec<DefaultEvaluator>,
    pub side_by_side: usize,
    pub discard_on_error: bool,
    pub uids: UidGenerator,
    pub hooks: Hooks,
    pub deadline: Option<Duration>,
    pub executor: Option<LazyExecutor>,
    pub background_capacity: Option<usize>,
    pub close_timeout: Duration,
    pub on_close: Vec<BoxFuture<'static, Result<(), Error>>>,
    #[cfg(feature = "__queue")]
    pub resumability: crate::core::execute::Resumability,
}

impl PipelineConfig {
    pub fn new(name: String, location: Location, input: Type, new_input: NewSlots) -> Self {
        Self {
            name: name.into(),
            location,
            input,
            new_input,
            result: None,
            components: ComponentList::default(),
            replacements: Vec::new(),
            for_each: Vec::new(),
            indexers: Vec::new(),
            states: Vec::new(),
            step_handlers: Vec::new(),
            sink_handlers: Vec::new(),
            evaluators: Vec::new(),
            side_by_side: 1,
            discard_on_error: false,
            uids: UidGenerator::default(),
            hooks: Hooks::default(),
            deadline: None,
            executor: None,
            background_capacity: None,
            close_timeout: Duration::from_secs(15),
            on_close: Vec::new(),
            #[cfg(feature = "__queue")]
            resumability: Default::default(),
        }
    }
}

/// One call of `Builder::for_each`.
pub(super) struct ForEachEntry {
    pub ty: Type,
    /// The position of the first step that can take the objects. Until `build()`, it leaves out the initializer.
    pub before: usize,
    pub added_at: Location,
}

/// A value that was given to `Builder::state`.
#[derive(Clone)]
pub(super) struct StateEntry {
    pub ty: Type,
    pub value: Arc<AnyValue>,
    pub added_at: Location,
}

/// An evaluator for the steps that make results of this type in this quantity, and have no evaluator of their own.
pub(super) struct DefaultEvaluator {
    pub ty: Type,
    pub quantity: Quantity,
    pub evaluator: Evaluator,
}

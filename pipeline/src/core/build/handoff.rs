//! Builds the pipeline through which a [`Handoff`] makes a sink's calls.

use std::mem;
use std::sync::Arc;

use super::config::PipelineConfig;
use super::entries::ComponentEntry;
use super::mistake::{Mistake, Problem};
use crate::core::base::Type;
use crate::core::execute::{
    Call, ComponentBody, ComponentOptions, ComponentOrigin, ComponentSpec, ErrorHandler, Handoff, HandoffArguments,
    HandoffBinding, Pipeline,
};
use crate::core::results::{Error, new_slots};
use crate::core::signature::shape::One;

impl PipelineConfig {
    /// If the sink has a [`Handoff`], moves it into a pipeline of its own. A stand-in with only the sink's conditions
    /// takes its place.
    pub(super) fn hand_off(&mut self, entry: &mut ComponentEntry) -> Result<(), Box<Mistake>> {
        let Some(handoff) = entry.spec.options.handoff.take() else { return Ok(()) };
        let conditions = mem::take(&mut entry.spec.options.conditions);
        let options =
            mem::replace(&mut entry.spec.options, ComponentOptions { conditions, ..ComponentOptions::default() });
        let options = ComponentOptions {
            id: Some(entry.id.clone().into()),
            handlers: vec![after_last_attempt(options.handlers)],
            blocking: !entry.spec.signature.is_async,
            background: None,
            ..options
        };
        let spec = ComponentSpec {
            options,
            origin: ComponentOrigin::HandedOff,
            input_accessors: handoff.input_accessors(),
            looked_up: Vec::new(),
            ..entry.spec.clone()
        };

        let name = format!("{}/{}", self.name, entry.id);
        let mut config =
            Self::new(name.clone(), self.location, Type::of::<HandoffArguments>(), new_slots::<One<HandoffArguments>>);
        config.components.push(ComponentEntry::new(Box::new(spec), |_| {}));
        config.states = self.states.clone();
        config.uids = self.uids.clone();
        config.hooks.observers.clone_from(&self.hooks.observers);
        let started = config
            .assemble()
            .map_err(Error::from)
            .and_then(|plan| handoff.start(name, Pipeline::<_>::new(plan).into_owned(), self.close_timeout));
        let HandoffBinding { stand_in, close } =
            started.map_err(|error| entry.mistake(Problem::NotDurable { reason: error.to_string() }))?;
        entry.spec.body = ComponentBody::Async(stand_in);
        entry.spec.signature.is_async = true;
        #[cfg(feature = "stream")]
        {
            entry.spec.direct = None;
        }
        // The workers stop before the user's on-close handlers run, as those may close what the sink still uses.
        self.on_close.insert(0, close);
        Ok(())
    }
}

/// The sinks of one pipeline that are handed off.
pub(super) struct HandedOffSinks {
    ids: Vec<String>,
    /// One of the sinks' handoffs for each connection to a store.
    handoffs: Vec<Arc<dyn Handoff>>,
}

impl HandedOffSinks {
    pub fn among(entries: &[ComponentEntry]) -> Self {
        let mut sinks = Self { ids: Vec::new(), handoffs: Vec::new() };
        for entry in entries {
            let Some(handoff) = &entry.spec.options.handoff else { continue };
            sinks.ids.push(entry.id.clone());
            if sinks.handoffs.iter().all(|known| known.connection_id() != handoff.connection_id()) {
                sinks.handoffs.push(handoff.clone());
            }
        }
        sinks
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Warns of stored calls of this pipeline that are for none of these sinks.
    pub fn warn_of_stranded_calls(&self, pipeline: &str) {
        for handoff in &self.handoffs {
            handoff.warn_of_stranded_calls(pipeline, &self.ids);
        }
    }
}

/// Returns a handler that passes the error to the sink's own handlers only if no other attempt follows.
fn after_last_attempt(handlers: Vec<ErrorHandler>) -> ErrorHandler {
    let recover = move |error: Error, call: &Call<'_>| {
        let Some(scope) = call.frame().job_scope() else { return Err(error) };
        if handlers.is_empty() || scope.will_retry(&error) {
            return Err(error);
        }
        match ErrorHandler::chain(&handlers, error.clone(), call) {
            Ok(outcome) => {
                scope.attempt.record_recovered(&error);
                Ok(outcome)
            }
            Err(replacement) => {
                if !replacement.is_clone_of(&error) {
                    scope.attempt.record_replaced(&error);
                }
                Err(Error::permanent(replacement))
            }
        }
    };
    ErrorHandler { reads_run: true, recover: Arc::new(recover) }
}

//! Builds the pipeline through which a [`Handoff`] makes a sink's calls.

use std::mem;
use std::sync::Arc;

use super::builder::Draft;
use super::roster::Entrant;
use super::{Mistake, Problem};
use crate::core::component::shape::One;
use crate::core::component::{
    Body, ComponentSpec, Handler, Handoff, HandoffArguments, HandoffBinding, Options, Origin,
};
use crate::core::results::new_slot;
use crate::{Call, Error, Pipeline, Type};

impl Draft {
    /// Moves the sink into a pipeline of its own, and leaves a stand-in with only its conditions.
    pub(super) fn hand_off(&mut self, entrant: &mut Entrant) -> Result<(), Box<Mistake>> {
        let Some(handoff) = entrant.spec.options.handoff.take() else { return Ok(()) };
        let conditions = mem::take(&mut entrant.spec.options.conditions);
        let options = mem::replace(&mut entrant.spec.options, Options { conditions, ..Options::default() });
        let options = Options {
            id: Some(entrant.id.clone().into()),
            handlers: vec![when_final(options.handlers)],
            blocking: !entrant.spec.signature.is_async,
            background: None,
            ..options
        };
        let spec =
            ComponentSpec { options, origin: Origin::HandedOff, lenses: handoff.lenses(), ..entrant.spec.clone() };

        let name = format!("{}/{}", self.name, entrant.id);
        let mut draft =
            Self::new(name.clone(), self.location, Type::of::<HandoffArguments>(), new_slot::<One<HandoffArguments>>);
        draft.entrants.push(Entrant::new(Box::new(spec), |_| {}));
        (draft.states, draft.uids) = (self.states.clone(), self.uids.clone());
        draft.hooks.observers.clone_from(&self.hooks.observers);
        let engaged = draft
            .assemble()
            .map_err(Error::from)
            .and_then(|plan| handoff.engage(name, Pipeline::new(plan).into_owned(), self.close_timeout));
        let HandoffBinding { stand_in, close } =
            engaged.map_err(|error| entrant.mistake(Problem::NotDurable { reason: error.to_string() }))?;
        (entrant.spec.body, entrant.spec.signature.is_async) = (Body::Async(stand_in), true);
        // Before the user's handlers, which may close what the sink still uses.
        self.on_close.insert(0, close);
        Ok(())
    }
}

/// The sinks of one pipeline that are handed off.
pub(super) struct HandedOffSinks {
    ids: Vec<String>,
    /// One of them for each connection to a store.
    handoffs: Vec<Arc<dyn Handoff>>,
}

impl HandedOffSinks {
    pub fn among(entrants: &[Entrant]) -> Self {
        let mut sinks = Self { ids: Vec::new(), handoffs: Vec::new() };
        for entrant in entrants {
            let Some(handoff) = &entrant.spec.options.handoff else { continue };
            sinks.ids.push(entrant.id.clone());
            if sinks.handoffs.iter().all(|known| known.connection_id() != handoff.connection_id()) {
                sinks.handoffs.push(handoff.clone());
            }
        }
        sinks
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn warn_of_stranded_calls(&self, pipeline: &str) {
        for handoff in &self.handoffs {
            handoff.warn_of_stranded_calls(pipeline, &self.ids);
        }
    }
}

/// A handler that passes the error to the sink's own handlers only if no attempt follows.
fn when_final(handlers: Vec<Handler>) -> Handler {
    let recover = move |error: Error, call: &Call<'_>| {
        let Some(scope) = call.frame().job_scope() else { return Err(error) };
        if handlers.is_empty() || scope.will_retry(&error) {
            return Err(error);
        }
        match Handler::chain(&handlers, error.clone(), call) {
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
    Handler { sees_run: true, recover: Arc::new(recover) }
}

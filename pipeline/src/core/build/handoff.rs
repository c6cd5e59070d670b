//! Lets a part above the core take a sink's calls away, and make them later or elsewhere.
#![cfg_attr(not(feature = "jobs"), allow(dead_code))]

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::builder::Draft;
use super::roster::Entrant;
use super::{Mistake, Problem};
use crate::core::argument::Lens;
use crate::core::component::shape::One;
use crate::core::component::{AsyncBody, Body, Handler, Options, Origin, Spec};

use crate::core::results::{AnyValue, new_slot};
use crate::core::run::Owned;
use crate::{Call, Error, Pipeline, Type};

pub(crate) trait Handoff: Send + Sync {
    /// Starts whatever makes the calls, by running `sink`. `name` is `PIPELINE/SINK_ID`.
    fn engage(&self, name: String, sink: Owned<Given>, close_timeout: Duration) -> Result<Engaged, Error>;

    /// For each `#[input]`, the way to find it among what is given.
    fn lenses(&self) -> Vec<Lens>;

    /// Whether no attempt follows this failure, so that the sink's handlers get it.
    fn is_final(&self, error: &Error, call: &Call<'_>) -> bool;
}

pub(crate) struct Engaged {
    /// What runs call in place of the sink.
    pub stand_in: AsyncBody,
    pub close: BoxFuture<'static, Result<(), Error>>,
}

/// The input of a pipeline that has one sink and no steps: that sink's arguments.
#[derive(Default)]
pub(crate) struct Given {
    pub inputs: Vec<Box<AnyValue>>,
    /// By parameter, its results, payload or object.
    pub values: Vec<Vec<Box<AnyValue>>>,
}

impl Draft {
    /// Moves the sink into a pipeline of its own, and leaves a stand-in with only its conditions.
    pub(super) fn hand_off(&mut self, entrant: &mut Entrant) -> Result<(), Box<Mistake>> {
        let Some(handoff) = entrant.spec.options.handoff.take() else { return Ok(()) };
        let conditions = mem::take(&mut entrant.spec.options.conditions);
        let options = mem::replace(&mut entrant.spec.options, Options { conditions, ..Options::default() });
        let options = Options {
            id: Some(entrant.id.clone().into()),
            handlers: vec![when_final(handoff.clone(), options.handlers)],
            blocking: !entrant.spec.signature.is_async,
            background: None,
            ..options
        };
        let spec = Spec { options, origin: Origin::HandedOff, lenses: handoff.lenses(), ..entrant.spec.clone() };

        let name = format!("{}/{}", self.name, entrant.id);
        let mut draft = Self::new(name.clone(), self.location, Type::of::<Given>(), new_slot::<One<Given>>);
        draft.entrants.push(Entrant::new(Box::new(spec), |_| {}));
        (draft.states, draft.uids) = (self.states.clone(), self.uids.clone());
        draft.hooks.observers.clone_from(&self.hooks.observers);
        let engaged = draft
            .assemble()
            .map_err(Error::from)
            .and_then(|plan| handoff.engage(name, Pipeline::new(plan).into_owned(), self.close_timeout));
        let Engaged { stand_in, close } =
            engaged.map_err(|error| entrant.mistake(Problem::NotDurable { reason: error.to_string() }))?;
        (entrant.spec.body, entrant.spec.signature.is_async) = (Body::Async(stand_in), true);
        // Before the user's handlers, which may close what the sink still uses.
        self.on_close.insert(0, close);
        Ok(())
    }
}

fn when_final(handoff: Arc<dyn Handoff>, handlers: Vec<Handler>) -> Handler {
    let recover = move |error: Error, call: &Call<'_>| {
        if handlers.is_empty() || !handoff.is_final(&error, call) {
            return Err(error);
        }
        Handler::chain(&handlers, error, call).map_err(Error::permanent)
    };
    Handler { sees_run: true, recover: Arc::new(recover) }
}

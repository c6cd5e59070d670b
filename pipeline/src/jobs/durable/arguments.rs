//! How each kind of parameter is stored, and given back to the sink.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::core::shape::{Maybe, One, Several};
use crate::core::types::{ContextEntry, Fetched, Input, State, Supplied};
use crate::core::{HandoffArguments, InputAccessor, fetch};
use crate::jobs::definition::{decode, encode};
use crate::jobs::{Job, JobError};
use crate::{Call, ComponentTag, Context, ContextValue, Error, Parameter, PipelineTag, Quantity, Source, UidGenerator};

/// A type that a durable sink can take by reference: any that is `Serialize` and `DeserializeOwned`, and the borrowed
/// forms `str`, `[T]` and `Path`.
#[diagnostic::on_unimplemented(
    message = "a durable sink cannot store its `&{Self}`",
    label = "its arguments are stored as JSON",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it, or make it `#[state]`"
)]
pub trait Storable: Serialize + 'static {
    /// What it comes back as.
    type PipelineOwner: DeserializeOwned + Borrow<Self> + Any + Send + Sync;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Any + Send + Sync> Storable for T {
    type PipelineOwner = T;
}

#[diagnostic::do_not_recommend]
impl Storable for str {
    type PipelineOwner = String;
}

#[diagnostic::do_not_recommend]
impl Storable for Path {
    type PipelineOwner = PathBuf;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Any + Send + Sync> Storable for [T] {
    type PipelineOwner = Vec<T>;
}

/// A [`FromRun`](crate::FromRun) type that needs nothing of the run but its tags, its job and the pipeline's state, so
/// that a durable sink can take it.
#[diagnostic::on_unimplemented(
    message = "a durable sink cannot take `&{Self}`",
    label = "the run is gone when the sink is called",
    note = "take the results and context entries that it needs one by one, so that they are stored"
)]
pub trait Restorable {}

#[diagnostic::do_not_recommend]
impl Restorable for PipelineTag {}
#[diagnostic::do_not_recommend]
impl Restorable for ComponentTag {}
#[diagnostic::do_not_recommend]
impl Restorable for UidGenerator {}
#[diagnostic::do_not_recommend]
impl Restorable for Job {}

type Arguments = BTreeMap<String, Box<RawValue>>;

#[derive(Default)]
pub struct Restored {
    pub(super) given: HandoffArguments,
    pub(super) context: Context,
}

/// Holds for the parameters of a sink that can be [durable](super::Durable).
pub trait StorableArguments: 'static {
    #[doc(hidden)]
    fn store(_: &Call<'_>, _: &[Parameter], _: usize, _: &mut Arguments) -> Result<(), Error> {
        Ok(())
    }

    #[doc(hidden)]
    fn restore(_: &Arguments, _: &[Parameter], _: usize, _: &mut Restored) -> Result<(), JobError> {
        Ok(())
    }

    #[doc(hidden)]
    fn given_lenses() -> Vec<InputAccessor> {
        Vec::new()
    }
}

impl StorableArguments for () {}

impl<First: Argument, Rest: StorableArguments> StorableArguments for (First, Rest) {
    fn store(call: &Call<'_>, parameters: &[Parameter], index: usize, arguments: &mut Arguments) -> Result<(), Error> {
        let key = key(parameters, index);
        let stored = First::store(call, &parameters[index], index).map_err(|error| match error.downcast_ref() {
            Some(JobError::Json { problem, .. }) => {
                JobError::Json { what: "the argument", problem: format!("`{key}` {problem}") }.into()
            }
            _ => error,
        });
        arguments.extend(stored?.map(|json| (key, json)));
        Rest::store(call, parameters, index + 1, arguments)
    }

    fn restore(
        arguments: &Arguments,
        parameters: &[Parameter],
        index: usize,
        restored: &mut Restored,
    ) -> Result<(), JobError> {
        let (parameter, key) = (&parameters[index], key(parameters, index));
        let is_required =
            parameter.quantity == Quantity::One && !matches!(parameter.source, Source::State | Source::Run { .. });
        restored.given.values.push(Vec::new());
        let problem = match arguments.get(&key) {
            Some(json) => {
                First::restore(json.get(), parameter, restored).err().map(|error| format!("`{key}`: {error}"))
            }
            None => is_required.then(|| format!("`{key}` was not stored")),
        };
        match problem {
            Some(problem) => Err(JobError::Json { what: "the argument", problem }),
            None => Rest::restore(arguments, parameters, index + 1, restored),
        }
    }

    fn given_lenses() -> Vec<InputAccessor> {
        First::lens().into_iter().chain(Rest::given_lenses()).collect()
    }
}

/// The parameter's name, less a leading underscore, and with its place if an earlier one has that name too.
fn key(parameters: &[Parameter], index: usize) -> String {
    let name = |index: usize| parameters[index].name.trim_start_matches('_');
    if (0..index).any(|earlier| name(earlier) == name(index)) {
        format!("{}#{index}", name(index))
    } else {
        name(index).to_owned()
    }
}

type Stored = Result<Option<Box<RawValue>>, Error>;

/// The defaults are for a parameter that is not stored.
pub trait Argument: 'static {
    fn store(_: &Call<'_>, _: &Parameter, _: usize) -> Stored {
        Ok(None)
    }

    fn restore(_: &str, _: &Parameter, _: &mut Restored) -> Result<(), JobError> {
        Ok(())
    }

    fn lens() -> Option<InputAccessor> {
        None
    }
}

fn json<T: Serialize + ?Sized>(value: Option<&T>) -> Stored {
    Ok(value.map(|value| encode("an argument", value)).transpose()?)
}

impl Restored {
    fn give<T: Any + Send + Sync>(&mut self, values: impl IntoIterator<Item = T>) {
        self.given.values.pop();
        self.given.values.push(values.into_iter().map(|value| Box::new(value) as _).collect());
    }
}

impl<T: ?Sized + 'static> Argument for State<T> {}
impl<T: Restorable + 'static> Argument for Supplied<One<T>> {}
impl<T: Restorable + 'static> Argument for Supplied<Maybe<T>> {}

impl<T: Storable + ?Sized> Argument for Input<T> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> Stored {
        json(Some(fetch::input::<T>(call, index)?))
    }

    fn restore(json: &str, _: &Parameter, restored: &mut Restored) -> Result<(), JobError> {
        decode::<T::PipelineOwner>("it", json).map(|input| restored.given.inputs.push(Box::new(input)))
    }

    fn lens() -> Option<InputAccessor> {
        Some(InputAccessor::new::<T>(|frame| {
            frame
                .input::<HandoffArguments>()?
                .inputs
                .iter()
                .find_map(|input| input.downcast_ref::<T::PipelineOwner>())
                .map(Borrow::borrow)
        }))
    }
}

impl<T: Storable> Argument for Fetched<One<T>> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> Stored {
        json(Some(fetch::required::<T>(call, index)?))
    }

    fn restore(json: &str, _: &Parameter, restored: &mut Restored) -> Result<(), JobError> {
        decode::<T::PipelineOwner>("it", json).map(|value| restored.give([value]))
    }
}

impl<T: Storable> Argument for Fetched<Maybe<T>> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> Stored {
        json(fetch::optional::<T>(call, index)?)
    }

    fn restore(json: &str, parameter: &Parameter, restored: &mut Restored) -> Result<(), JobError> {
        Fetched::<One<T>>::restore(json, parameter, restored)
    }
}

impl<T: Storable> Argument for Fetched<Several<T>> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> Stored {
        json(Some(&Vec::from_iter(fetch::all::<T>(call, index)?)))
    }

    fn restore(json: &str, _: &Parameter, restored: &mut Restored) -> Result<(), JobError> {
        decode::<Vec<T::PipelineOwner>>("it", json).map(|values| restored.give(values))
    }
}

impl<T: Storable + ContextValue + ?Sized> Argument for ContextEntry<T> {
    fn store(call: &Call<'_>, parameter: &Parameter, index: usize) -> Stored {
        let Source::Context(key) = parameter.source else { return Ok(None) };
        match fetch::context::<T>(call, index, key)? {
            entry if parameter.quantity == Quantity::One => json(Some(fetch::present(call, index, entry)?)),
            entry => json(entry),
        }
    }

    fn restore(json: &str, parameter: &Parameter, restored: &mut Restored) -> Result<(), JobError> {
        let Source::Context(key) = parameter.source else { return Ok(()) };
        decode::<T::PipelineOwner>("it", json).map(|entry| restored.context.insert(key, entry))
    }
}

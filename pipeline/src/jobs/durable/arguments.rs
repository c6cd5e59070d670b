//! How each kind of parameter is stored, and given back to the sink.

use std::any::Any;
use std::borrow::Borrow;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::core::shape::{Maybe, One, Several};
use crate::core::types::{ContextEntry, Fetched, Input, State, Supplied};
use crate::core::{HandoffArguments, InputAccessor, fetch};
use crate::jobs::client::Job;
use crate::jobs::model::{JobError, StoredArguments, decode, encode};
use crate::{Call, ComponentTag, Context, ContextValue, Error, Parameter, PipelineTag, Quantity, Source, UidGenerator};

/// A type that a durable sink can take by reference: any that is `Serialize` and `DeserializeOwned`, and the borrowed
/// forms `str`, `[T]` and `Path`.
#[diagnostic::on_unimplemented(
    message = "a durable sink cannot store its `&{Self}`",
    label = "its arguments are stored as JSON",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it, or make it `#[state]`"
)]
pub trait Storable: Serialize + Send + Sync + 'static {
    /// The owned type into which the stored value is decoded.
    type Owned: DeserializeOwned + Borrow<Self> + Any + Send + Sync;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Any + Send + Sync> Storable for T {
    type Owned = T;
}

#[diagnostic::do_not_recommend]
impl Storable for str {
    type Owned = String;
}

#[diagnostic::do_not_recommend]
impl Storable for Path {
    type Owned = PathBuf;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Any + Send + Sync> Storable for [T] {
    type Owned = Vec<T>;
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

/// The decoded arguments of a stored call, in the form in which the sink's run takes them.
#[derive(Default)]
pub struct RestoredArguments {
    pub(super) handoff: HandoffArguments,
    pub(super) context: Context,
}

/// The parameter types of a sink that can be [durable](crate::jobs::Durable). They form a list of the shape `(First,
/// (Second, ()))`.
pub trait StorableArguments: 'static {
    /// Encodes the arguments from the parameter with that index on.
    #[doc(hidden)]
    fn store(_: &Call<'_>, _: &[Parameter], _: usize, _: &mut StoredArguments) -> Result<(), Error> {
        Ok(())
    }

    /// Decodes the arguments from the parameter with that index on.
    #[doc(hidden)]
    fn restore(_: &StoredArguments, _: &[Parameter], _: usize, _: &mut RestoredArguments) -> Result<(), JobError> {
        Ok(())
    }

    /// Returns, for each `#[input]` parameter, the way to find its value among the restored arguments.
    #[doc(hidden)]
    fn input_accessors() -> Vec<InputAccessor> {
        Vec::new()
    }
}

impl StorableArguments for () {}

impl<First: Argument, Rest: StorableArguments> StorableArguments for (First, Rest) {
    fn store(
        call: &Call<'_>,
        parameters: &[Parameter],
        index: usize,
        arguments: &mut StoredArguments,
    ) -> Result<(), Error> {
        let key = storage_key(parameters, index);
        let stored = First::store(call, &parameters[index], index).map_err(|error| match error.downcast_ref() {
            Some(JobError::Json { problem, .. }) => {
                JobError::Json { what: "the argument", problem: format!("`{key}` {problem}") }.into()
            }
            _ => error,
        });
        if let Some(json) = stored? {
            arguments.insert(key, json);
        }
        Rest::store(call, parameters, index + 1, arguments)
    }

    fn restore(
        arguments: &StoredArguments,
        parameters: &[Parameter],
        index: usize,
        restored: &mut RestoredArguments,
    ) -> Result<(), JobError> {
        let parameter = &parameters[index];
        let key = storage_key(parameters, index);
        let is_required =
            parameter.quantity == Quantity::One && !matches!(parameter.source, Source::State | Source::Run { .. });
        restored.handoff.values.push(Vec::new());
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

    fn input_accessors() -> Vec<InputAccessor> {
        First::input_accessor().into_iter().chain(Rest::input_accessors()).collect()
    }
}

/// Returns the key under which an argument is stored: the parameter's name without leading underscores, and with its
/// index if an earlier parameter has that name too.
fn storage_key(parameters: &[Parameter], index: usize) -> String {
    let name = |index: usize| parameters[index].name.trim_start_matches('_');
    if (0..index).any(|earlier| name(earlier) == name(index)) {
        format!("{}#{index}", name(index))
    } else {
        name(index).to_owned()
    }
}

/// An argument's JSON, or `None` if there is nothing to store.
type EncodedArgument = Result<Option<Box<RawValue>>, Error>;

/// One kind of parameter of a durable sink. The default methods are for a parameter that is not stored.
pub trait Argument: 'static {
    fn store(_: &Call<'_>, _: &Parameter, _: usize) -> EncodedArgument {
        Ok(None)
    }

    fn restore(_: &str, _: &Parameter, _: &mut RestoredArguments) -> Result<(), JobError> {
        Ok(())
    }

    fn input_accessor() -> Option<InputAccessor> {
        None
    }
}

fn encode_argument<T: Serialize + ?Sized>(value: Option<&T>) -> EncodedArgument {
    Ok(value.map(|value| encode("an argument", value)).transpose()?)
}

impl RestoredArguments {
    /// Sets the values of the parameter that is being restored, which is the last in the list.
    fn set_values<T: Any + Send + Sync>(&mut self, values: impl IntoIterator<Item = T>) {
        self.handoff.values.pop();
        self.handoff.values.push(values.into_iter().map(|value| Box::new(value) as _).collect());
    }
}

impl<T: ?Sized + 'static> Argument for State<T> {}
impl<T: Restorable + 'static> Argument for Supplied<One<T>> {}
impl<T: Restorable + 'static> Argument for Supplied<Maybe<T>> {}

impl<T: Storable + ?Sized> Argument for Input<T> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> EncodedArgument {
        encode_argument(Some(fetch::input::<T>(call, index)?))
    }

    fn restore(json: &str, _: &Parameter, restored: &mut RestoredArguments) -> Result<(), JobError> {
        let input = decode::<T::Owned>("it", json)?;
        restored.handoff.inputs.push(Box::new(input));
        Ok(())
    }

    fn input_accessor() -> Option<InputAccessor> {
        Some(InputAccessor::new::<T>(|frame| {
            frame
                .input::<HandoffArguments>()?
                .inputs
                .iter()
                .find_map(|input| input.downcast_ref::<T::Owned>())
                .map(Borrow::borrow)
        }))
    }
}

impl<T: Storable> Argument for Fetched<One<T>> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> EncodedArgument {
        encode_argument(Some(fetch::required::<T>(call, index)?))
    }

    fn restore(json: &str, _: &Parameter, restored: &mut RestoredArguments) -> Result<(), JobError> {
        let value = decode::<T::Owned>("it", json)?;
        restored.set_values([value]);
        Ok(())
    }
}

impl<T: Storable> Argument for Fetched<Maybe<T>> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> EncodedArgument {
        encode_argument(fetch::optional::<T>(call, index)?)
    }

    fn restore(json: &str, parameter: &Parameter, restored: &mut RestoredArguments) -> Result<(), JobError> {
        Fetched::<One<T>>::restore(json, parameter, restored)
    }
}

impl<T: Storable> Argument for Fetched<Several<T>> {
    fn store(call: &Call<'_>, _: &Parameter, index: usize) -> EncodedArgument {
        encode_argument(Some(&fetch::all::<T>(call, index)?.collect::<Vec<_>>()))
    }

    fn restore(json: &str, _: &Parameter, restored: &mut RestoredArguments) -> Result<(), JobError> {
        let values = decode::<Vec<T::Owned>>("it", json)?;
        restored.set_values(values);
        Ok(())
    }
}

impl<T: Storable + ContextValue + ?Sized> Argument for ContextEntry<T> {
    fn store(call: &Call<'_>, parameter: &Parameter, index: usize) -> EncodedArgument {
        let Source::Context(key) = parameter.source else { return Ok(None) };
        match fetch::context::<T>(call, index, key)? {
            entry if parameter.quantity == Quantity::One => encode_argument(Some(fetch::present(call, index, entry)?)),
            entry => encode_argument(entry),
        }
    }

    fn restore(json: &str, parameter: &Parameter, restored: &mut RestoredArguments) -> Result<(), JobError> {
        let Source::Context(key) = parameter.source else { return Ok(()) };
        let entry = decode::<T::Owned>("it", json)?;
        restored.context.insert(key, entry);
        Ok(())
    }
}

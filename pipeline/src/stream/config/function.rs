//! Turns a component or a pipeline, whose types serde can convert, into a function of JSON values.

use std::any::Any;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::shape::Shape;
use crate::core::types::{Accepts, ContextEntry, Fetched, Input, State, Supplied, Undo};
use crate::core::{Declaration, ErasedPipeline};
use crate::records::Value;
use crate::stream::model::{decode, encode};
use crate::stream::operators::{ComponentFunction, Gathering, ResultSource, States, TaskPipeline};
use crate::{Component, Context, Error, Output, Type};

/// What an `#[input]` can borrow from a JSON segment: any `Deserialize` type, `str` and slices.
#[diagnostic::on_unimplemented(
    message = "a workflow file cannot give a `&{Self}`",
    note = "derive `serde::Deserialize` for it"
)]
pub trait FromSegment {
    /// What the segment is deserialized as.
    type Owned: DeserializeOwned + Any + Send + Sync;
}

impl<T: DeserializeOwned + Any + Send + Sync> FromSegment for T {
    type Owned = T;
}

impl FromSegment for str {
    type Owned = String;
}

impl<T: DeserializeOwned + Any + Send + Sync> FromSegment for [T] {
    type Owned = Vec<T>;
}

/// Implemented for the parameter lists of the components that a workflow file can call.
pub trait JsonArguments {
    /// The type that the component's first `#[input]` takes, or [`Value`] if it has none.
    type Input: DeserializeOwned + Any + Send + Sync;
}

impl JsonArguments for () {
    type Input = Value;
}

impl<T: FromSegment + ?Sized, Rest> JsonArguments for (Input<T>, Rest) {
    type Input = T::Owned;
}

/// Implements [`JsonArguments`] for lists that start with an argument other than `#[input]`, by looking further.
macro_rules! skip_argument {
    ($($argument:ident<T $(: ?$sized:ident)?>),*) => {$(
        impl<T $(: ?$sized)?, Rest: JsonArguments> JsonArguments for ($argument<T>, Rest) {
            type Input = Rest::Input;
        }
    )*};
}

skip_argument!(Undo<T>, Fetched<T>, Supplied<T>, ContextEntry<T: ?Sized>, State<T: ?Sized>);

/// A function that a workflow file can name.
#[derive(Clone)]
pub struct JsonFunction {
    pub(super) function: ComponentFunction<Value, Value>,
    pub(super) gathering: Option<Gathering>,
    /// The pipeline that the call runs.
    pub(super) inner: ErasedPipeline,
    pub(super) has_results: bool,
    pub(super) has_sinks: bool,
}

/// Builds a function from the values of its `#[state]` arguments, or says why it cannot.
pub(super) type FunctionFactory = Arc<dyn Fn(&States) -> Result<JsonFunction, String> + Send + Sync>;

impl JsonFunction {
    /// Wraps a pipeline that takes `I` and whose outputs are `O`s.
    pub(super) fn new<I: DeserializeOwned + Any + Send + Sync, O: Serialize + Any>(pipeline: TaskPipeline<I>) -> Self {
        let inner = pipeline.erased();
        let has_sinks = pipeline.has_sinks();
        let has_results = Type::of::<O>() != Type::of::<()>();
        let gathering = pipeline.gathering;
        let function = pipeline.into_function(|segment| decode(segment).map_err(Error::permanent), encode_outputs::<O>);
        Self { function, gathering, inner, has_results, has_sinks }
    }

    /// Starts a call, and returns its future.
    pub(super) fn call(&self, segment: &Value, context: Context) -> BoxFuture<'static, Result<Vec<Value>, Error>> {
        (self.function.call)(segment, context).future
    }

    /// Whether any component is async, blocking or batched, so that a call may have to wait.
    pub(super) fn is_async(&self) -> bool {
        self.inner.plan().nodes.iter().any(|node| node.spec.signature.is_async || node.counts_own_calls())
    }

    /// Calls a function that is not async, and returns its results at once.
    pub(super) fn call_now(&self, segment: &Value, context: Context) -> Result<Vec<Value>, Error> {
        let result = tokio::task::unconstrained(self.call(segment, context)).now_or_never();
        result.unwrap_or_else(|| {
            Err(format!("`{}` is called where it cannot wait", self.inner.plan().layout.name).into())
        })
    }

    /// Whether any result of [`Self::call_now`] counts as true.
    pub(super) fn holds(&self, segment: &Value, context: Context) -> Result<bool, Error> {
        Ok(self.call_now(segment, context)?.iter().any(Value::is_true))
    }
}

/// Encodes the outputs in a run, which are `O`s.
fn encode_outputs<O: Serialize + Any>(
    output: &mut Output,
    source: ResultSource,
    values: &mut Vec<Value>,
) -> Result<(), Error> {
    match source {
        _ if Type::of::<O>() == Type::of::<()>() => {}
        ResultSource::Returned => match output.results().current::<O>() {
            Some(result) => values.push(encode(result)?),
            None => output.check_no_result_promised(Type::of::<O>())?,
        },
        ResultSource::LastStep => {
            for result in output.frame().last_results() {
                values.push(encode::<O>(
                    result.downcast_ref().ok_or_else(|| format!("a result is no `{}`", Type::of::<O>()))?,
                )?);
            }
        }
    }
    Ok(())
}

/// Returns the factory of a component.
pub(super) fn factory<F, S, A>(component: &Component<F, S, A>) -> FunctionFactory
where
    S: Shape<Item: Serialize>,
    A: JsonArguments + Accepts<A::Input>,
{
    let spec = component.spec.clone();
    let input_accessors = A::input_accessors as fn(&mut _);
    let wrap = JsonFunction::new::<A::Input, S::Item> as fn(_) -> _;
    erased_factory(spec, input_accessors, wrap)
}

/// The part of [`factory`] that is compiled once for each input type, and not for each component.
fn erased_factory<I: Any + Send + Sync>(
    spec: Box<crate::core::ComponentSpec>,
    input_accessors: fn(&mut Vec<crate::core::InputAccessor>),
    wrap: fn(TaskPipeline<I>) -> JsonFunction,
) -> FunctionFactory {
    Arc::new(move |states| TaskPipeline::from_component(spec.clone(), input_accessors, states).map(wrap))
}

/// An annotated function, which the attributes enter in the program's inventory.
#[doc(hidden)]
pub struct FunctionEntry {
    pub declaration: &'static Declaration,
    /// Returns `None` if serde cannot convert the function's types.
    pub factory: fn() -> Option<FunctionFactory>,
}

inventory::collect!(FunctionEntry);

/// Finds out at compile time whether a component's types suit JSON. A call of `factory` on a reference to the probe
/// resolves to [`JsonCompatible`] if they do, and otherwise to [`NotJsonCompatible`].
pub struct JsonProbe<F, S, A>(pub Component<F, S, A>);

/// The method that a [`JsonProbe`] has if serde can convert the component's types.
#[doc(hidden)]
pub trait JsonCompatible {
    fn factory(&self) -> Option<FunctionFactory>;
}

impl<F, S: Shape<Item: Serialize>, A: JsonArguments + Accepts<A::Input>> JsonCompatible for JsonProbe<F, S, A> {
    fn factory(&self) -> Option<FunctionFactory> {
        Some(factory(&self.0))
    }
}

/// The fallback for a [`JsonProbe`] of any other component.
#[doc(hidden)]
pub trait NotJsonCompatible {
    fn factory(&self) -> Option<FunctionFactory> {
        None
    }
}

impl<F, S, A> NotJsonCompatible for &JsonProbe<F, S, A> {}

/// Enters an annotated function in the inventory. The entry names the function, so that it is not dead code when a
/// workflow file is its only user.
#[doc(hidden)]
#[macro_export]
macro_rules! __offer {
    ($function:ident, $ty:ty) => {
        $crate::__private::inventory::submit!($crate::stream::file::FunctionEntry {
            declaration: <$ty as $crate::__private::Declare<_, _, _>>::DECLARATION,
            factory: || {
                #[allow(unused_imports)]
                use $crate::stream::file::{JsonCompatible as _, NotJsonCompatible as _};
                #[allow(deprecated)]
                let component = $crate::__private::Declare::declare($function());
                (&$crate::stream::file::JsonProbe(component)).factory()
            },
        });
    };
}

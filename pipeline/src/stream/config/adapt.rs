//! Makes a function of JSON values of a component or pipeline whose types serde can convert.

use std::any::Any;
use std::sync::Arc;

use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::shape::Shape;
use crate::core::types::{Accepts, ContextEntry, Fetched, Input, State, Supplied};
use crate::core::{AnyValue, Declaration, ErasedPipeline};
use crate::records::Value;
use crate::stream::model::{decode, encode};
use crate::stream::operators::{Call, Runnable, States};
use crate::{Component, Context, Error, Type};

/// What an `#[input]` can borrow from a JSON segment: any `Deserialize` type, `str` and slices.
#[diagnostic::on_unimplemented(
    message = "a workflow file cannot give a `&{Self}`",
    note = "derive `serde::Deserialize` for it"
)]
pub trait FromSegment {
    /// What the segment is deserialized as.
    type PipelineOwner: DeserializeOwned + Any + Send + Sync;
}

impl<T: DeserializeOwned + Any + Send + Sync> FromSegment for T {
    type PipelineOwner = T;
}

impl FromSegment for str {
    type PipelineOwner = String;
}

impl<T: DeserializeOwned + Any + Send + Sync> FromSegment for [T] {
    type PipelineOwner = Vec<T>;
}

/// Holds for the parameters of a component that a workflow file can call.
pub trait JsonArguments {
    /// What its first `#[input]` takes, or else a [`Value`].
    type Input: DeserializeOwned + Any + Send + Sync;
}

impl JsonArguments for () {
    type Input = Value;
}

impl<T: FromSegment + ?Sized, Rest> JsonArguments for (Input<T>, Rest) {
    type Input = T::PipelineOwner;
}

macro_rules! not_the_input {
    ($($argument:ident<T $(: ?$sized:ident)?>),*) => {$(
        impl<T $(: ?$sized)?, Rest: JsonArguments> JsonArguments for ($argument<T>, Rest) {
            type Input = Rest::Input;
        }
    )*};
}

not_the_input!(Fetched<T>, Supplied<T>, ContextEntry<T: ?Sized>, State<T: ?Sized>);

/// A function that a workflow file can name.
#[derive(Clone)]
pub struct Json {
    pub(super) call: Call<Value, Value>,
    pub(super) inner: ErasedPipeline,
    pub(super) has_results: bool,
    pub(super) has_sinks: bool,
}

pub(super) type Recipe = Arc<dyn Fn(&States) -> Result<Json, String> + Send + Sync>;

impl Json {
    pub(super) fn of<I: DeserializeOwned + Any + Send + Sync, O: Serialize + Any>(runnable: Runnable<I>) -> Self {
        let read = |result: &AnyValue| {
            Ok(encode::<O>(result.downcast_ref().ok_or_else(|| format!("a result is no `{}`", Type::of::<O>()))?)?)
        };
        let (inner, has_sinks, has_results) =
            (runnable.inner(), runnable.has_sinks(), Type::of::<O>() != Type::of::<()>());
        let call = runnable.into_call(|segment| decode(segment).map_err(Error::permanent), has_results.then_some(read));
        Self { call, inner, has_results, has_sinks }
    }

    pub(super) fn is_async(&self) -> bool {
        self.inner.plan().nodes.iter().any(|node| node.spec.signature.is_async || node.blocks())
    }

    /// For a function that decides something, and is not async.
    pub(super) fn call_now(&self, segment: &Value, context: Context) -> Result<Vec<Value>, Error> {
        let result = tokio::task::unconstrained((self.call)(segment, context)).now_or_never();
        result.unwrap_or_else(|| {
            Err(format!("`{}` is called where it cannot wait", self.inner.plan().layout.name).into())
        })
    }

    pub(super) fn holds(&self, segment: &Value, context: Context) -> Result<bool, Error> {
        Ok(self.call_now(segment, context)?.iter().any(Value::is_true))
    }
}

pub(super) fn recipe<F, S, A>(component: &Component<F, S, A>) -> Recipe
where
    S: Shape<Item: Serialize>,
    A: JsonArguments + Accepts<A::Input>,
{
    let (spec, lenses) = (component.spec.clone(), A::lenses as fn(&mut _));
    let of = Json::of::<A::Input, S::Item> as fn(_) -> _;
    erased(spec, lenses, of)
}

fn erased<I: Any + Send + Sync>(
    spec: Box<crate::core::ComponentSpec>,
    lenses: fn(&mut Vec<crate::core::InputAccessor>),
    of: fn(Runnable<I>) -> Json,
) -> Recipe {
    Arc::new(move |states| Runnable::of(spec.clone(), lenses, states).map(of))
}

/// An annotated function, which the attributes enter in the program's inventory.
#[doc(hidden)]
pub struct Offer {
    pub declaration: &'static Declaration,
    pub recipe: fn() -> Option<Recipe>,
}

inventory::collect!(Offer);

/// A method call on a reference to this finds [`ViaJson`] if the component's types allow, and else [`Unsuited`].
pub struct Offered<F, S, A>(pub Component<F, S, A>);

#[doc(hidden)]
pub trait ViaJson {
    fn recipe(&self) -> Option<Recipe>;
}

impl<F, S: Shape<Item: Serialize>, A: JsonArguments + Accepts<A::Input>> ViaJson for Offered<F, S, A> {
    fn recipe(&self) -> Option<Recipe> {
        Some(recipe(&self.0))
    }
}

#[doc(hidden)]
pub trait Unsuited {
    fn recipe(&self) -> Option<Recipe> {
        None
    }
}

impl<F, S, A> Unsuited for &Offered<F, S, A> {}

/// It names the function, which is then no dead code: a workflow file may be its only user.
#[doc(hidden)]
#[macro_export]
macro_rules! __offer {
    ($function:ident, $ty:ty) => {
        $crate::__private::inventory::submit!($crate::stream::file::Offer {
            declaration: <$ty as $crate::__private::Declare<_, _, _>>::DECLARATION,
            recipe: || {
                #[allow(unused_imports)]
                use $crate::stream::file::{Unsuited as _, ViaJson as _};
                #[allow(deprecated)]
                let component = $crate::__private::Declare::declare($function());
                (&$crate::stream::file::Offered(component)).recipe()
            },
        });
    };
}

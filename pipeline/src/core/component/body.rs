//! A component's function with its types erased.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Strategy;
use crate::core::results::AnyValue;
use crate::core::run::ErasedPipeline;
use crate::{Call, Error};

#[doc(hidden)]
#[derive(Clone)]
pub enum Body {
    Sync(SyncBody),
    Async(AsyncBody),
}

/// A function is a plain pointer, which is less for the compiler to generate than an object.
#[doc(hidden)]
#[derive(Clone)]
pub enum SyncBody {
    Function(fn(&Call<'_>) -> Result<Outcome, Error>),
    Object(Arc<dyn Invoke>),
}

#[doc(hidden)]
#[derive(Clone)]
pub enum AsyncBody {
    Function(for<'a> fn(&'a Call<'a>) -> Invocation<'a>),
    Object(Arc<dyn InvokeAsync>),
}

#[doc(hidden)]
pub type Invocation<'a> = BoxFuture<'a, Result<Outcome, Error>>;

#[doc(hidden)]
pub trait Invoke: Send + Sync + 'static {
    fn invoke(&self, call: &Call<'_>) -> Result<Outcome, Error>;
}

#[doc(hidden)]
pub trait InvokeAsync: Send + Sync + 'static {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a>;

    /// The pipeline inside, if it is one.
    fn inner(&self) -> Option<ErasedPipeline> {
        None
    }
}

impl SyncBody {
    #[inline]
    pub(crate) fn invoke(&self, call: &Call<'_>) -> Result<Outcome, Error> {
        match self {
            Self::Function(function) => function(call),
            Self::Object(object) => object.invoke(call),
        }
    }
}

impl AsyncBody {
    #[inline]
    pub(crate) fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a> {
        match self {
            Self::Function(function) => function(call),
            Self::Object(object) => object.invoke(call),
        }
    }
}

/// What a call returned, on its way out through the wrappers.
///
/// It holds the function's value without the `Result` around it: a `T`, an `Option<T>` or a `Many<T>`.
#[derive(Default)]
pub struct Outcome(pub(crate) Option<Box<Returned>>);

/// An `Option` of the value, for a slot to move it out of. It is boxed again to be one word, so that a
/// `Result<Outcome, Error>` is returned in registers.
pub(crate) struct Returned(pub Box<AnyValue>);

impl Outcome {
    /// An outcome in place of the component's own, as a cache or a fallback gives. `value` must have the type that
    /// the component returns.
    pub fn new<T: Any + Send + Sync>(value: T) -> Self {
        if TypeId::of::<T>() == TypeId::of::<()>() { Self::empty() } else { Self::boxed(Box::new(Some(value))) }
    }

    pub(crate) fn boxed(value: Box<AnyValue>) -> Self {
        Self(Some(Box::new(Returned(value))))
    }

    /// An outcome that registers nothing, like a sink's.
    #[inline]
    pub fn empty() -> Self {
        Self(None)
    }

    /// The value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.0.downcast_ref::<Option<T>>()?.as_ref()
    }

    /// The value to change, if it is a `T`.
    pub fn get_mut<T: Any>(&mut self) -> Option<&mut T> {
        self.0.as_mut()?.0.downcast_mut::<Option<T>>()?.as_mut()
    }

    pub(crate) fn cleared_by(&mut self, strategy: Strategy) -> Strategy {
        if strategy == Strategy::Skip {
            self.0 = None;
        }
        strategy
    }
}

impl fmt::Debug for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome").field("is_empty", &self.0.is_none()).finish()
    }
}

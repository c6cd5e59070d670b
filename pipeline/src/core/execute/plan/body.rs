//! A component's function with its types erased.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::core::execute::call::Call;
use crate::core::execute::pipeline::ErasedPipeline;
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// A component's function, which fetches its own arguments from the [`Call`].
#[doc(hidden)]
#[derive(Clone)]
pub enum ComponentBody {
    Sync(SyncBody),
    Async(AsyncBody),
}

/// A sync function, or an object with a sync method. A function is a plain pointer, which is less for the compiler to
/// generate than an object.
#[doc(hidden)]
#[derive(Clone)]
pub enum SyncBody {
    Function(fn(&Call<'_>) -> Result<Outcome, Error>),
    Object(Arc<dyn Invoke>),
}

/// Like [`SyncBody`], but for an async function or method.
#[doc(hidden)]
#[derive(Clone)]
pub enum AsyncBody {
    Function(for<'a> fn(&'a Call<'a>) -> Invocation<'a>),
    Object(Arc<dyn InvokeAsync>),
}

/// The future of one attempt at an async component.
#[doc(hidden)]
pub type Invocation<'a> = BoxFuture<'a, Result<Outcome, Error>>;

/// A sync component that has state: an annotated `impl` block or a closure.
#[doc(hidden)]
pub trait Invoke: Send + Sync + 'static {
    fn invoke(&self, call: &Call<'_>) -> Result<Outcome, Error>;
}

/// An async component that has state: an annotated `impl` block, a closure or a nested pipeline.
#[doc(hidden)]
pub trait InvokeAsync: Send + Sync + 'static {
    fn invoke<'a>(&'a self, call: &'a Call<'a>) -> Invocation<'a>;

    /// Returns the pipeline that this component runs, if it is a nested pipeline.
    fn nested_pipeline(&self) -> Option<ErasedPipeline> {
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

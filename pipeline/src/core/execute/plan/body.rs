//! A component's function with its types erased.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use stackfuture::StackFuture;

use crate::core::base::Type;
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
    Batched(Arc<dyn InvokeBatch>),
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

/// A future whose type is erased. It holds a small future in place, and a larger one in a box.
#[doc(hidden)]
pub type InlineFuture<'a, T> = StackFuture<'a, T, 192>;

/// The future of one attempt at an async component.
#[doc(hidden)]
pub type Invocation<'a> = InlineFuture<'a, Result<Outcome, Error>>;

/// What a stream needs to call a component without a run.
#[cfg(feature = "stream")]
#[derive(Clone)]
pub(crate) struct DirectBody {
    /// The component's `DirectFunction`, with its types erased.
    pub function: Arc<crate::core::base::AnyValue>,
    /// The value whose method the function calls.
    pub receiver: Option<Arc<crate::core::base::AnyValue>>,
}

/// Erases the type of a future, and boxes it only if it has more than `SIZE` bytes.
#[doc(hidden)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn inline_or_box<'a, F: Future<Output: 'a> + Send + 'a, const SIZE: usize>(
    future: F,
) -> StackFuture<'a, F::Output, SIZE> {
    // Only the branch that is taken is compiled.
    if const { size_of::<F>() <= SIZE && align_of::<F>() <= align_of::<usize>() } {
        match StackFuture::try_from(future) {
            Ok(inline) => inline,
            Err(_) => unreachable!("the future fits"),
        }
    } else {
        let boxed: BoxFuture<'a, F::Output> = Box::pin(future);
        StackFuture::from(boxed)
    }
}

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

    /// Returns the run that a call of this nested pipeline makes, without starting the run.
    #[cfg(feature = "__queue")]
    #[allow(private_interfaces, reason = "generated code keeps the default")]
    fn nested_run(&self, _call: &Call<'_>) -> Option<Result<crate::core::execute::Run, Error>> {
        None
    }
}

/// A component with [`Batch`](crate::Batch) parameters, whether sync or async.
#[doc(hidden)]
#[allow(clippy::missing_errors_doc, reason = "only generated code names this")]
pub trait InvokeBatch: Send + Sync + 'static {
    /// Checks that one member has all its arguments.
    fn check(&self, member: &Call<'_>) -> Result<(), Error>;

    /// Calls the function for these members, of which there is at least one.
    fn invoke<'a>(&'a self, members: &'a [Call<'a>]) -> Invocation<'a>;

    /// Divides what the function returned into the members' answers. If the outcome holds another type, the error is
    /// the expected one.
    fn answers(&self, outcome: Outcome, members: usize) -> Result<Vec<Result<Outcome, Error>>, Type>;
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

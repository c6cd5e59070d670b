//! The trait for policies around a call.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use stackfuture::StackFuture;

use super::lookup::KeyFn;
use super::next::Next;
use crate::core::base::Type;
use crate::core::execute::plan::{Invocation, inline_or_box};
use crate::core::results::Error;
use crate::core::signature::Outcome;

/// The future of a call's outermost wrapper. It has room for the future of [`Next::run`] and a wrapper's own state, so
/// that the usual wrappers need no allocation.
pub(super) type WrapperFuture<'a> = StackFuture<'a, Result<Outcome, Error>, 640>;

/// A policy around the calls of any component.
///
/// ```
/// # use pipeline::prelude::*;
/// struct Audit;
///
/// impl Wrapper for Audit {
///     async fn around(&self, next: Next<'_>) -> Result<Outcome, pipeline::Error> {
///         let result = next.run().await;
///         println!("{} succeeded: {}", next.tag().id(), result.is_ok());
///         result
///     }
/// }
/// ```
pub trait Wrapper: Send + Sync + 'static {
    /// Serves one call, by running `next` any number of times.
    fn around(&self, next: Next<'_>) -> impl Future<Output = Result<Outcome, Error>> + Send;

    /// Returns the name that [`describe`](crate::Pipeline::describe) and build errors show. The default is the type's
    /// name.
    fn name(&self) -> String {
        Type::of::<Self>().to_string()
    }

    /// Returns whether the wrapper has to cut calls short. `build()` then refuses it around a sync function that is not
    /// `blocking`. The default is `false`.
    fn interrupts(&self) -> bool {
        false
    }

    /// Returns whether the wrapper calls [`Next::results`]. In a `concurrently` group, its step then waits for all
    /// earlier steps. The default is `false`.
    fn reads_results(&self) -> bool {
        false
    }

    /// Returns the present state, if the wrapper is a circuit breaker. The default is `None`.
    fn circuit(&self) -> Option<CircuitState> {
        None
    }

    /// Returns the text of the last error that counted against the wrapper, if it is a circuit breaker. While the
    /// breaker is open, its calls fail without that error. The default is `None`.
    fn circuit_failure(&self) -> Option<String> {
        None
    }

    /// Checks the wrapper's settings. `build()` calls this, and by default it accepts any.
    ///
    /// # Errors
    ///
    /// An error makes `build()` fail, and its message is shown as the reason.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Tells the runtime what it may assume of one of the crate's own wrappers.
    #[doc(hidden)]
    fn profile(&self) -> WrapperProfile {
        WrapperProfile::default()
    }
}

/// What the runtime knows of a wrapper. The default assumes nothing, which suits every wrapper of a user's.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct WrapperProfile {
    /// Whether the wrapper returns the first success unread, so that the value can go straight into its slot.
    pub(crate) passes_success_on: bool,
    /// The limit of a wrapper that does nothing but time a call out.
    pub(crate) time_limit: Option<Duration>,
    /// What a wrapper that does nothing until an attempt has failed does then.
    pub(crate) after_failure: Option<Arc<dyn AfterFailure>>,
    /// The function by which the wrapper keeps calls apart.
    pub(crate) key: Option<KeyFn>,
    /// The type of the values that a cache keeps. A cache stands around each member of a batch, not around the batch.
    pub(crate) cached_type: Option<Type>,
}

impl WrapperProfile {
    /// Returns the profile of a wrapper that only decides whether, when and how often a call is made.
    pub(crate) fn passing_success_on(key: Option<KeyFn>) -> Self {
        Self { passes_success_on: true, key, ..Self::default() }
    }

    /// Returns whether [`Next::run`] does the wrapper's work, without calling it.
    #[inline]
    pub(super) fn is_built_in(&self) -> bool {
        self.time_limit.is_some() || self.after_failure.is_some()
    }
}

/// The rest of a wrapper's work, once its first attempt has failed.
pub(crate) trait AfterFailure: Send + Sync {
    fn after_failure<'a>(&'a self, next: Next<'a>, error: Error) -> BoxFuture<'a, Result<Outcome, Error>>;
}

/// One wrapper of a component.
#[derive(Clone)]
pub(crate) struct WrapperEntry {
    pub wrapper: Arc<dyn DynWrapper>,
    pub profile: WrapperProfile,
}

impl WrapperEntry {
    pub fn new(wrapper: impl Wrapper) -> Self {
        Self { profile: wrapper.profile(), wrapper: Arc::new(wrapper) }
    }
}

impl<W: Wrapper> Wrapper for Arc<W> {
    fn around(&self, next: Next<'_>) -> impl Future<Output = Result<Outcome, Error>> + Send {
        W::around(self, next)
    }

    fn name(&self) -> String {
        W::name(self)
    }

    fn interrupts(&self) -> bool {
        W::interrupts(self)
    }

    fn reads_results(&self) -> bool {
        W::reads_results(self)
    }

    fn circuit(&self) -> Option<CircuitState> {
        W::circuit(self)
    }

    fn circuit_failure(&self) -> Option<String> {
        W::circuit_failure(self)
    }

    fn check(&self) -> Result<(), Error> {
        W::check(self)
    }

    fn profile(&self) -> WrapperProfile {
        W::profile(self)
    }
}

/// [`Wrapper`] in a form that can be a trait object.
pub(crate) trait DynWrapper: Send + Sync {
    fn around_outermost<'a>(&'a self, next: Next<'a>) -> WrapperFuture<'a>;
    /// Starts a wrapper inside another. Its future holds an [`Invocation`], so it cannot fit in one and is boxed.
    fn around_inner<'a>(&'a self, next: Next<'a>) -> Invocation<'a>;
    fn name(&self) -> String;
    fn interrupts(&self) -> bool;
    fn reads_results(&self) -> bool;
    fn circuit(&self) -> Option<CircuitState>;
    fn circuit_failure(&self) -> Option<String>;
    fn check(&self) -> Result<(), Error>;
}

impl<W: Wrapper> DynWrapper for W {
    // The async blocks put a panic of `around` itself where it is caught.
    fn around_outermost<'a>(&'a self, next: Next<'a>) -> WrapperFuture<'a> {
        inline_or_box(async move { self.around(next).await })
    }

    fn around_inner<'a>(&'a self, next: Next<'a>) -> Invocation<'a> {
        inline_or_box(async move { self.around(next).await })
    }

    fn name(&self) -> String {
        Wrapper::name(self)
    }

    fn interrupts(&self) -> bool {
        Wrapper::interrupts(self)
    }

    fn reads_results(&self) -> bool {
        Wrapper::reads_results(self)
    }

    fn circuit(&self) -> Option<CircuitState> {
        Wrapper::circuit(self)
    }

    fn circuit_failure(&self) -> Option<String> {
        Wrapper::circuit_failure(self)
    }

    fn check(&self) -> Result<(), Error> {
        Wrapper::check(self)
    }
}

/// Whether a [`CircuitBreaker`](crate::CircuitBreaker) lets calls through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CircuitState {
    /// Calls go through.
    Closed,
    /// Calls are refused.
    Open,
    /// A few calls go through as probes, to see whether the service has recovered.
    HalfOpen,
}

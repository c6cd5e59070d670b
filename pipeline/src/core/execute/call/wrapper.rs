//! The trait for policies around a call, and the chain through which a call passes its wrappers.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Call;
use super::blocking::BlockingThread;
use crate::core::base::Type;
use crate::core::lineage::ComponentTag;
use crate::core::results::{Context, Error, Results, catch_async};
use crate::core::signature::Outcome;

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

    /// Checks the wrapper's settings. `build()` calls this, and by default it accepts any.
    ///
    /// # Errors
    ///
    /// An error makes `build()` fail, and its message is shown as the reason.
    fn check(&self) -> Result<(), Error> {
        Ok(())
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

    fn check(&self) -> Result<(), Error> {
        W::check(self)
    }
}

/// [`Wrapper`] in a form that can be a trait object, with its future boxed.
pub(crate) trait DynWrapper: Send + Sync {
    fn around<'a>(&'a self, next: Next<'a>) -> BoxFuture<'a, Result<Outcome, Error>>;
    fn name(&self) -> String;
    fn interrupts(&self) -> bool;
    fn reads_results(&self) -> bool;
    fn circuit(&self) -> Option<CircuitState>;
    fn check(&self) -> Result<(), Error>;
}

impl<W: Wrapper> DynWrapper for W {
    fn around<'a>(&'a self, next: Next<'a>) -> BoxFuture<'a, Result<Outcome, Error>> {
        Box::pin(async move { Wrapper::around(self, next).await })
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

    fn check(&self) -> Result<(), Error> {
        Wrapper::check(self)
    }
}

/// The rest of a call as a [`Wrapper`] sees it: the wrappers inside that wrapper, and then the component.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    call: &'a Call<'a>,
    pub(crate) thread: &'a BlockingThread,
    /// How many wrappers are left.
    depth: usize,
}

impl<'a> Next<'a> {
    /// Returns the whole chain of a call's wrappers.
    pub(crate) fn outermost(call: &'a Call<'a>, thread: &'a BlockingThread) -> Self {
        Self { call, thread, depth: call.node.spec.options.wrappers.len() }
    }

    /// Makes one attempt. If an earlier attempt is still on its blocking thread, this waits for it first.
    ///
    /// # Errors
    ///
    /// Returns the error of the component or of an inner wrapper. A panic is returned as
    /// [`Fault::Panicked`](crate::Fault::Panicked).
    pub async fn run(self) -> Result<Outcome, Error> {
        self.thread.wait_until_idle().await;
        match self.depth.checked_sub(1) {
            Some(depth) => {
                catch_async(self.call.node.spec.options.wrappers[depth].around(Self { depth, ..self })).await
            }
            None => match &self.call.run.telemetry {
                Some(telemetry) => Box::pin(telemetry.attempt(self.call, self.call.invoke(self.thread))).await,
                None => self.call.invoke(self.thread).await,
            },
        }
    }

    /// Returns the call's tag, which is the same for all attempts.
    pub fn tag(self) -> &'a ComponentTag {
        self.call.tag()
    }

    /// Returns the run's context.
    pub fn context(self) -> &'a Context {
        self.call.context()
    }

    /// Returns the run's input. `I` is the pipeline's own input type.
    ///
    /// # Errors
    ///
    /// Fails if the input is not an `I`.
    pub fn input<I: Any>(self) -> Result<&'a I, Error> {
        self.call.input()
    }

    /// Returns the object that the call is for.
    ///
    /// # Errors
    ///
    /// Fails if the call has no object, or it is not a `T`.
    pub fn object<T: Any>(self) -> Result<&'a T, Error> {
        self.call.object()
    }

    /// Returns the results so far.
    ///
    /// # Errors
    ///
    /// Fails unless a wrapper of the component says that it [reads results](Wrapper::reads_results).
    pub fn results(self) -> Result<Results, Error> {
        if !self.call.node.has_reading_wrapper() {
            return Err(Error::permanent("a wrapper that reads results must return true from `reads_results`"));
        }
        Ok(self.call.results())
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Next").field(self.tag()).finish()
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

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::core::error::catch_async;
use crate::core::run::Thread;
use crate::{Call, CircuitState, ComponentTag, Context, Error, Outcome, Results, Type};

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

    /// How it appears in [`describe`](crate::Pipeline::describe) and in build errors.
    fn name(&self) -> String {
        Type::of::<Self>().to_string()
    }

    /// Whether it has to cut calls short. `build()` then refuses it around a function that holds the thread.
    fn interrupts(&self) -> bool {
        false
    }

    /// Whether it calls [`Next::results`]. In a `concurrently` group, its step then waits for all earlier ones.
    fn reads_results(&self) -> bool {
        false
    }

    /// Its state now, if it is a circuit breaker.
    fn circuit(&self) -> Option<CircuitState> {
        None
    }

    /// Lets `build()` refuse wrong settings.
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

/// What a [`Wrapper`] stands around: the wrappers inside it, and the component.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    call: &'a Call<'a>,
    pub(super) thread: &'a Thread,
    /// How many wrappers are left.
    depth: usize,
}

impl<'a> Next<'a> {
    pub(crate) fn outermost(call: &'a Call<'a>, thread: &'a Thread) -> Self {
        Self { call, thread, depth: call.node.spec.options.wrappers.len() }
    }

    /// Makes one attempt. If an earlier one is still on its blocking thread, that ends first.
    pub async fn run(self) -> Result<Outcome, Error> {
        self.thread.vacated().await;
        match self.depth.checked_sub(1) {
            Some(depth) => {
                catch_async(self.call.node.spec.options.wrappers[depth].around(Self { depth, ..self })).await
            }
            None => match &self.call.run.watch {
                Some(watch) => Box::pin(watch.attempt(self.call, self.call.invoke(self.thread))).await,
                None => self.call.invoke(self.thread).await,
            },
        }
    }

    /// The call's tag, which is the same for all attempts.
    pub fn tag(self) -> &'a ComponentTag {
        self.call.tag()
    }

    /// The run's context.
    pub fn context(self) -> &'a Context {
        self.call.context()
    }

    /// The run's input. `I` is the pipeline's own input type.
    pub fn input<I: Any>(self) -> Result<&'a I, Error> {
        self.call.input()
    }

    /// The object that the call is for.
    pub fn object<T: Any>(self) -> Result<&'a T, Error> {
        self.call.object()
    }

    /// The results so far. It is an error unless the wrapper says that it [reads them](Wrapper::reads_results).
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

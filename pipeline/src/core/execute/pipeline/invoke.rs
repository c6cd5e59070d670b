//! Runs a pipeline for its typed result.

use std::any::Any;
use std::marker::PhantomData;

use super::Pipeline;
use crate::core::base::Type;
use crate::core::execute::call::runtime;
use crate::core::results::{Context, RunError};

/// The result type of a [`Pipeline`] that has not been given one with [`returning`](crate::Builder::returning).
// The compiler quotes the enum's line, with its comment, in its one error for `invoke`. A trait with `on_unimplemented`
// would be reported three times, because the method is async.
#[derive(Debug)]
pub enum Untyped {} // To call `invoke`, give the pipeline a result type with `.returning::<R>()`.

impl<I, R> Pipeline<I, R> {
    /// Gives a built pipeline a result type. To keep the pipeline as it is too, call this on a clone.
    ///
    /// Prefer [`Builder::returning`](crate::Builder::returning), with which `build()` proves that the result is made.
    /// Here, a worker or a workflow only checks that some step can make it.
    pub fn returning<S: Any + Send + Sync>(self) -> Pipeline<I, S> {
        Pipeline { handle: self.handle, types: PhantomData }
    }
}

impl<I: Any + Send + Sync, R: Any + Clone + Send + Sync> Pipeline<I, R> {
    /// Runs the pipeline as [`run`](Self::run) does, and returns its result: the run's newest `R`.
    ///
    /// The value is moved out of the run. It is cloned only if something else, such as a background sink, can still
    /// read it.
    ///
    /// ```
    /// # use pipeline::prelude::*;
    /// #[derive(Clone)]
    /// struct Words(usize);
    ///
    /// #[step]
    /// fn count(#[input] text: &str) -> Words {
    ///     Words(text.split_whitespace().count())
    /// }
    ///
    /// let pipeline: Pipeline<String, Words> = Pipeline::builder("count").step(count).returning().build()?;
    /// assert_eq!(pipeline.invoke_blocking("to be or not".into())?.0, 4);
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as `run` does, and with [`Fault::NoResult`](crate::Fault::NoResult) if a strategy has ended the run
    /// without an `R`.
    pub async fn invoke(&self, input: I) -> Result<R, RunError> {
        self.invoke_with(input, Context::new()).await
    }

    /// Like [`invoke`](Self::invoke), but with a [`Context`] that the components can read.
    ///
    /// # Errors
    ///
    /// Fails as [`invoke`](Self::invoke) does.
    pub async fn invoke_with(&self, input: I, context: Context) -> Result<R, RunError> {
        let mut output = self.run_with(input, context).await?;
        // Every run has the result `()`, although no step registers one.
        match output.take_or_clone().or_else(|| (&() as &dyn Any).downcast_ref().cloned()) {
            Some(result) => Ok(result),
            None => Err(output.into_missing_result(Type::of::<R>())),
        }
    }

    /// Like [`invoke`](Self::invoke), but for code that is not async.
    ///
    /// # Panics
    ///
    /// In an async task, where it would block the runtime.
    ///
    /// # Errors
    ///
    /// Fails as [`invoke`](Self::invoke) does.
    pub fn invoke_blocking(&self, input: I) -> Result<R, RunError> {
        runtime().block_on(self.invoke(input))
    }
}

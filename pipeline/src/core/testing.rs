//! Lets a user's test run one component on made-up results.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Mutex;

use crate::core::base::lock;
use crate::core::build::Builder;
use crate::core::component::argument::types::Accepts;
use crate::core::component::{Component, IntoComponent, step_fn};
use crate::core::execute::Pipeline;
use crate::core::results::{Context, Error, Output, RunError};
use crate::core::signature::Family;
use crate::core::signature::family::{Initializer, IsInitializer, IsSink, IsStep, Step};
use crate::core::signature::shape::One;

/// Runs one component, with its options and wrappers, on made-up results.
///
/// ```
/// # use pipeline::{Trial, prelude::*};
/// struct Price(u32);
/// struct Total(u32);
///
/// #[step]
/// fn total(#[current] prices: All<'_, Price>, #[context("tax")] tax: &u32) -> Total {
///     Total(prices.map(|price| price.0).sum::<u32>() + tax)
/// }
///
/// # tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
/// let trial = Trial::new(()).current(Price(3)).current(Price(4)).context("tax", 1_u32);
/// let output = trial.step(total).await.unwrap();
/// assert_eq!(output.results().current::<Total>().unwrap().0, 8);
/// # });
/// ```
///
/// The methods that run the component panic if it needs a value that the trial was not given.
#[must_use = "a trial does nothing until it is given a component"]
#[derive(Debug)]
pub struct Trial<I> {
    input: I,
    context: Context,
    this_run: Builder<I>,
    /// The pipeline that makes the inherited results.
    earlier_run: Builder<()>,
    /// How many steps have been added to make results. It numbers their ids.
    stub_count: usize,
}

impl<I: Any + Send + Sync> Trial<I> {
    /// Starts a trial whose run has this input.
    #[track_caller]
    pub fn new(input: I) -> Self {
        let this_run = Pipeline::builder("trial");
        let earlier_run = Pipeline::builder("earlier trial");
        Self { input, context: Context::new(), this_run, earlier_run, stub_count: 0 }
    }

    /// Adds a result of this run.
    pub fn current(mut self, result: impl Any + Send + Sync) -> Self {
        let step = self.step_returning(result);
        Self { this_run: self.this_run.step(step), ..self }
    }

    /// Adds a named result of this run.
    pub fn current_named(mut self, name: &'static str, result: impl Any + Send + Sync) -> Self {
        let step = self.step_returning(result).named(name);
        Self { this_run: self.this_run.step(step), ..self }
    }

    /// Adds a result of an earlier run.
    pub fn inherited(mut self, result: impl Any + Send + Sync) -> Self {
        let step = self.step_returning(result);
        Self { earlier_run: self.earlier_run.step(step), ..self }
    }

    /// Adds a named result of an earlier run.
    pub fn inherited_named(mut self, name: &'static str, result: impl Any + Send + Sync) -> Self {
        let step = self.step_returning(result).named(name);
        Self { earlier_run: self.earlier_run.step(step), ..self }
    }

    /// Adds a context entry.
    pub fn context(self, key: impl Into<Cow<'static, str>>, value: impl Any + Send + Sync) -> Self {
        Self { context: self.context.with(key, value), ..self }
    }

    /// Adds a value for `#[state]`.
    pub fn state(self, value: impl Any + Send + Sync) -> Self {
        Self { this_run: self.this_run.state(value), ..self }
    }

    /// Sets the payload.
    pub fn payload<P: Any + Send + Sync>(mut self, payload: P) -> Self {
        let mut spec = self.step_returning(payload).spec;
        spec.signature.family = Family::Initializer;
        Self { this_run: self.this_run.initializer(Component::<Initializer, One<P>, ()>::from_spec(spec)), ..self }
    }

    /// Adds an object.
    pub fn object(self, object: impl Any + Send + Sync) -> Self {
        let object = Mutex::new(Some(object));
        Self { this_run: self.this_run.index_with(move |_: &I| lock(&object).take().into_iter().collect()), ..self }
    }

    /// Runs an initializer.
    ///
    /// # Errors
    ///
    /// Returns a [`RunError`] if the initializer fails and no handler recovers.
    pub async fn initializer<M, C>(self, initializer: C) -> Result<Output, RunError>
    where
        C: IntoComponent<M, Family: IsInitializer, Arguments: Accepts<I>>,
    {
        Self { this_run: self.this_run.initializer(initializer), ..self }.run().await
    }

    /// Runs a step.
    ///
    /// # Errors
    ///
    /// Returns a [`RunError`] if the step fails and no handler recovers.
    pub async fn step<M, C>(self, step: C) -> Result<Output, RunError>
    where
        C: IntoComponent<M, Family: IsStep, Arguments: Accepts<I>>,
    {
        Self { this_run: self.this_run.step(step), ..self }.run().await
    }

    /// Runs a sink in the foreground, even if it is a background one.
    ///
    /// # Errors
    ///
    /// Returns a [`RunError`] if the sink fails and no handler recovers.
    pub async fn sink<M, C>(self, sink: C) -> Result<Output, RunError>
    where
        C: IntoComponent<M, Family: IsSink, Arguments: Accepts<I>>,
    {
        let sink = sink.into_component();
        let sink = if sink.spec.signature.is_async { sink } else { sink.blocking() };
        Self { this_run: self.this_run.sink(sink.foreground()), ..self }.run().await
    }

    async fn run(self) -> Result<Output, RunError> {
        let earlier = self.earlier_run.build().expect("made-up results need nothing").run(()).await?;
        let pipeline = self.this_run.build().expect("the trial makes up all that the component needs");
        pipeline.run_with(self.input, self.context.inherit(&earlier)).await
    }

    /// Returns a step that gives `value` as its result, once.
    fn step_returning<T: Any + Send + Sync>(&mut self, value: T) -> Component<Step, One<T>, ()> {
        let value = Mutex::new(Some(value));
        self.stub_count += 1;
        step_fn(format!("made-up-{}", self.stub_count), move |_| {
            lock(&value).take().ok_or(Error::from("a trial runs once"))
        })
    }
}

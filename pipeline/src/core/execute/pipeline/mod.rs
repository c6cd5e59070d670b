//! The handle through which a pipeline is run and closed.
//!
//! All clones of a [`Pipeline`] point at one `SharedPipeline`, which holds the plan and counts the work in flight
//! (`in_flight`). Each run holds a guard on that count, and `close` waits until no guard is left (`shutdown`). A
//! pipeline that runs inside another pipeline or a worker is held through a [`PipelineOwner`] (`owner`). `invoke`,
//! `run_all` and `service` are further ways to start runs.

mod in_flight;
mod invoke;
mod owner;
mod run_all;
#[cfg(feature = "tower")]
mod service;
mod shutdown;

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

pub(crate) use self::in_flight::InFlightGuard;
use self::in_flight::SharedPipeline;
pub use self::in_flight::Unfinished;
pub use self::invoke::Untyped;
pub use self::owner::ErasedPipeline;
pub(crate) use self::owner::{Ownership, PipelineOwner};
pub use self::run_all::Runs;
pub(crate) use self::shutdown::Shutdown;
pub use self::shutdown::{CloseError, FailedSink};
use super::call::runtime;
use super::plan::Plan;
use super::run::{Observer, Run};
use crate::core::results::{Context, Output, RunError, SharedFrame};

/// Steps and sinks, checked and ready to run on inputs of type `I`.
///
/// `R` is the type of the result that [`invoke`](Self::invoke) gives. It is set with
/// [`returning`](crate::Builder::returning).
///
/// Clones are cheap and share everything, so give one to each task.
pub struct Pipeline<I, R = Untyped> {
    /// The ownership that all the user's clones share. It keeps an enclosing pipeline or worker from closing this one.
    pub(crate) handle: Arc<Ownership>,
    types: PhantomData<fn(I) -> R>,
}

impl<I: Any + Send + Sync, R> Pipeline<I, R> {
    pub(crate) fn new(plan: Plan) -> Self {
        Self { handle: Arc::new(ErasedPipeline::new(plan).claim()), types: PhantomData }
    }

    /// Runs the steps and then the sinks. It does not wait for background sinks.
    ///
    /// Dropping the future cancels the steps. Once the first sink has started, all sinks go on to their end.
    ///
    /// # Errors
    ///
    /// Returns a [`RunError`] if a component or hook fails and nothing recovers, if the deadline passes, or if the
    /// pipeline is closed.
    #[inline]
    pub fn run(&self, input: I) -> impl Future<Output = Result<Output, RunError>> + Send + use<'_, I, R> {
        self.run_with(input, Context::new())
    }

    /// Like [`run`](Self::run), but with a [`Context`] that the components can read.
    ///
    /// # Errors
    ///
    /// Fails as [`run`](Self::run) does.
    #[inline]
    pub fn run_with(
        &self,
        input: I,
        context: Context,
    ) -> impl Future<Output = Result<Output, RunError>> + Send + use<'_, I, R> {
        run_once(&self.handle.shared, input, context)
    }

    /// Like [`Self::run`], but the future borrows nothing. Unlike a clone of the pipeline, the future does not count as
    /// a handle, so it does not keep an owner from closing the pipeline.
    pub(crate) fn run_detached(&self, input: I) -> impl Future<Output = Result<Output, RunError>> + Send + use<I, R> {
        let shared = self.handle.shared.clone();
        // The box keeps this future small, since its callers move it into a task or a box of their own.
        async move { Box::pin(run_once(&shared, input, Context::new())).await }
    }

    /// Like [`run`](Self::run), but for code that is not async. Where there is no tokio runtime, one is started on a
    /// thread of its own, so that background sinks go on between calls.
    ///
    /// # Panics
    ///
    /// In an async task, where it would block the runtime.
    ///
    /// # Errors
    ///
    /// Fails as [`run`](Self::run) does.
    pub fn run_blocking(&self, input: I) -> Result<Output, RunError> {
        self.run_blocking_with(input, Context::new())
    }

    /// Like [`run_blocking`](Self::run_blocking), but with a [`Context`] that the components can read.
    ///
    /// # Panics
    ///
    /// In an async task, where it would block the runtime.
    ///
    /// # Errors
    ///
    /// Fails as [`run`](Self::run) does.
    pub fn run_blocking_with(&self, input: I, context: Context) -> Result<Output, RunError> {
        runtime().block_on(self.run_with(input, context))
    }
}

/// Starts a run and carries it to its end.
async fn run_once<I: Any + Send + Sync>(
    shared: &SharedPipeline,
    input: I,
    context: Context,
) -> Result<Output, RunError> {
    let plan = &*shared.plan;
    let mut run = Run::start(shared.enter(), SharedFrame::start(&plan.layout, input), context);
    let after_failure = match run.can_finish_now().then(|| run.finish_now()) {
        Some(Ok(())) => None,
        Some(Err(failure)) => Some(run.recover(failure).await),
        None => run.execute().await,
    };
    run.into_result(after_failure)
}

impl<I, R> Pipeline<I, R> {
    /// Returns the name that the pipeline was built with.
    pub fn name(&self) -> &str {
        &self.plan().layout.name
    }

    /// Tells `observer` of the runs that start from now on, until the observer is dropped.
    pub fn attach(&self, observer: &Arc<impl Observer>) {
        self.handle.shared.attach(|_| Arc::downgrade(observer) as _);
    }

    /// Like [`Self::attach`], with an observer for each shard, so that runs on different threads share nothing.
    #[cfg(feature = "admin")]
    pub(crate) fn attach_by_shard(&self, observer_of: impl Fn(usize) -> std::sync::Weak<dyn Observer>) {
        self.handle.shared.attach(observer_of);
    }

    /// Refuses new runs, waits for runs and background sinks, and then calls the on-close handlers.
    ///
    /// # Errors
    ///
    /// Returns [`CloseError::TimedOut`] if that takes longer than the [timeout](crate::Builder::close_timeout). It can
    /// then be called again. Returns [`CloseError::Failed`] if an on-close handler failed, or if any background sink
    /// ever failed and no handler recovered.
    pub async fn close(&self) -> Result<(), CloseError> {
        self.handle.shared.close().await
    }

    /// Like [`close`](Self::close), but for code that is not async.
    ///
    /// # Panics
    ///
    /// In an async task, where it would block the runtime.
    ///
    /// # Errors
    ///
    /// Fails as [`close`](Self::close) does.
    pub fn close_blocking(&self) -> Result<(), CloseError> {
        runtime().block_on(self.close())
    }

    /// Returns whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.plan().shutdown.has_begun()
    }

    /// Returns the plan, for an observer that must keep neither this pipeline nor those inside it open.
    #[cfg(feature = "admin")]
    pub(crate) fn weak_plan(&self) -> std::sync::Weak<Plan> {
        Arc::downgrade(&self.handle.shared.plan)
    }

    #[inline]
    pub(crate) fn plan(&self) -> &Plan {
        &self.handle.shared.plan
    }
}

impl<I, R> Clone for Pipeline<I, R> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), types: PhantomData }
    }
}

impl<I, R> fmt::Debug for Pipeline<I, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("name", &self.name()).finish_non_exhaustive()
    }
}

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, PoisonError};

use super::gate::Gate;
use super::{CloseError, ErasedPipeline, Ownership, Plan, Run, RunError, runtime};
use crate::core::results::SharedFrame;
use crate::{Builder, Context, Description, Observer, Output};

/// Steps and sinks, checked and ready to run on inputs of type `I`.
///
/// Clones are cheap and share everything, so give one to each task.
pub struct Pipeline<I> {
    pub(super) handle: Arc<Ownership>,
    input: PhantomData<fn(I)>,
}

impl<I: Any + Send + Sync> Pipeline<I> {
    /// Starts a pipeline of that name.
    #[track_caller]
    pub fn builder(name: impl Into<String>) -> Builder<I> {
        Builder::new(name.into())
    }

    pub(crate) fn new(plan: Plan) -> Self {
        Self { handle: Arc::new(ErasedPipeline::new(plan).claim()), input: PhantomData }
    }

    /// Runs the steps and then the sinks. It does not wait for background sinks.
    ///
    /// Dropping the future cancels the steps. Once the first sink has started, all sinks go on to their end.
    #[inline]
    pub fn run(&self, input: I) -> impl Future<Output = Result<Output, RunError>> + Send + use<'_, I> {
        self.run_with(input, Context::new())
    }

    /// [`run`](Self::run) with a context.
    #[inline]
    pub fn run_with(
        &self,
        input: I,
        context: Context,
    ) -> impl Future<Output = Result<Output, RunError>> + Send + use<'_, I> {
        run_through(&self.handle.gate, input, context)
    }

    /// Like [`Self::run`], but the future borrows nothing. Unlike a clone of the pipeline, the future does not count as
    /// a handle, so it does not keep an owner from closing the pipeline.
    pub(super) fn run_detached(&self, input: I) -> impl Future<Output = Result<Output, RunError>> + Send + use<I> {
        let gate = self.handle.gate.clone();
        async move { run_through(&gate, input, Context::new()).await }
    }

    /// [`run`](Self::run) for code that is not async. Where there is no tokio runtime, one is started on a thread of
    /// its own, so that background sinks go on between calls.
    ///
    /// # Panics
    ///
    /// In an async task, where it would block the runtime.
    pub fn run_blocking(&self, input: I) -> Result<Output, RunError> {
        self.run_blocking_with(input, Context::new())
    }

    /// [`run_blocking`](Self::run_blocking) with a context.
    pub fn run_blocking_with(&self, input: I, context: Context) -> Result<Output, RunError> {
        runtime().block_on(self.run_with(input, context))
    }
}

async fn run_through<I: Any + Send + Sync>(gate: &Gate, input: I, context: Context) -> Result<Output, RunError> {
    let plan = &*gate.plan;
    let run = Run::start(gate.enter(), SharedFrame::start(&plan.layout, input), context);
    if !plan.is_immediate || run.needs_supervision() {
        return run.finish().await;
    }
    // Nothing can wait, so the run need not be moved into a future.
    match run.call_while_sync(&plan.nodes) {
        Ok(_) => Ok(run.output),
        Err(failure) => run.finish_failed(failure).await,
    }
}

impl<I> Pipeline<I> {
    /// The name that it was built with.
    pub fn name(&self) -> &str {
        &self.plan().layout.name
    }

    /// Its components, their wrappers and the data flow between them.
    pub fn describe(&self) -> Description {
        Description::of(self.plan())
    }

    /// Tells `observer` of the runs that start from now on, until it is dropped.
    pub fn attach(&self, observer: &Arc<impl Observer>) {
        let guests = self.plan().hooks.guests.get_or_init(Default::default);
        let mut guests = guests.write().unwrap_or_else(PoisonError::into_inner);
        guests.retain(|guest| guest.strong_count() > 0);
        guests.push(Arc::downgrade(observer) as _);
    }

    /// Refuses new runs, waits for runs and background sinks, and then calls the on-close handlers.
    ///
    /// It fails if that takes longer than the [timeout](Builder::close_timeout), and can then be called again. It also
    /// fails if any background sink ever failed beyond its handlers.
    pub async fn close(&self) -> Result<(), CloseError> {
        self.handle.gate.close().await
    }

    /// [`close`](Self::close) for code that is not async.
    ///
    /// # Panics
    ///
    /// In an async task, where it would block the runtime.
    pub fn close_blocking(&self) -> Result<(), CloseError> {
        runtime().block_on(self.close())
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.plan().shutdown.has_begun()
    }

    /// The plan, for an observer that must keep neither this pipeline nor those inside it open.
    #[cfg(feature = "admin")]
    pub(crate) fn weak_plan(&self) -> std::sync::Weak<Plan> {
        Arc::downgrade(&self.handle.gate.plan)
    }

    #[inline]
    pub(crate) fn plan(&self) -> &Plan {
        &self.handle.gate.plan
    }
}

impl<I> Clone for Pipeline<I> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), input: PhantomData }
    }
}

impl<I> fmt::Debug for Pipeline<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("name", &self.name()).finish_non_exhaustive()
    }
}

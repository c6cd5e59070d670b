//! Pipelines that run inside something else: another pipeline, or a worker.
//!
//! Such a pipeline is closed when its last owner closes, unless the user still has a handle and so can do it.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::Pipeline;
use super::in_flight::SharedPipeline;
use super::shutdown::CloseError;
use crate::core::execute::plan::Plan;
use crate::core::execute::run::Run;
use crate::core::results::{Context, JobScope, SharedFrame};

/// Runs a pipeline on behalf of an outer pipeline or a worker. It does not count as one of the user's handles.
pub(crate) struct PipelineOwner<I> {
    pipeline: ErasedPipeline,
    input: PhantomData<fn(I)>,
}

/// A pipeline without its input type, which can be inspected and claimed but not run.
#[doc(hidden)]
#[derive(Clone)]
pub struct ErasedPipeline(Arc<SharedPipeline>);

/// A claim that keeps a pipeline open: that of an owner, or of all the user's handles together.
pub(crate) struct Ownership {
    pub(crate) shared: Arc<SharedPipeline>,
    is_released: AtomicBool,
}

impl<I, R> Pipeline<I, R> {
    /// Gives up this handle for one that an outer pipeline or a worker holds.
    pub(crate) fn into_owned(self) -> PipelineOwner<I> {
        PipelineOwner { pipeline: ErasedPipeline(self.handle.shared.clone()), input: PhantomData }
    }
}

impl<I> PipelineOwner<I> {
    pub fn erased(&self) -> ErasedPipeline {
        self.pipeline.clone()
    }

    pub fn plan(&self) -> &Plan {
        self.pipeline.plan()
    }
}

impl<I: Any + Send + Sync> PipelineOwner<I> {
    /// Sets up a run, which the caller then drives with [`Run::finish`]. The run has a tracker if any of its work can
    /// outlast that future.
    #[cfg(any(feature = "__queue", feature = "stream"))]
    #[inline]
    pub fn start(&self, input: I, context: Context) -> Run {
        let mut run = Run::start(self.pipeline.0.enter(), SharedFrame::start(&self.plan().layout, input), context);
        if self.plan().can_outlast_run {
            run.tracker();
        }
        run
    }

    /// Like [`Self::start`], but uses `ended` again if it can. That is a run with the same context which has succeeded
    /// through [`Run::finish_now`], and so has changed nothing but its frame.
    #[cfg(feature = "stream")]
    #[inline]
    pub fn start_in_place_of<'a>(&self, ended: &'a mut Option<Run>, input: I, context: &Context) -> &'a mut Run {
        let refused = match ended {
            // A run that is used again keeps its start time, so nothing must be able to ask for that.
            Some(run) if !self.plan().shows_tags => run.output.results.frame.restart(input).err(),
            _ => Some(input),
        };
        match (refused, ended) {
            (Some(input), ended) => ended.insert(self.start(input, context.clone())),
            (None, ended) => ended.as_mut().expect("the run has been restarted"),
        }
    }

    /// Sets up a run on behalf of `outer`, whose `close` and `background` then cover this run's sinks too.
    pub fn start_within(
        &self,
        input: I,
        context: Context,
        outer: &Run,
        position: Option<usize>,
        job_scope: Option<JobScope>,
    ) -> Run {
        let frame = SharedFrame::start(&self.plan().layout, input);
        if let Some(scope) = job_scope {
            frame.enter_job(scope);
        }
        self.pipeline.start_within(frame, context, outer, position)
    }
}

impl ErasedPipeline {
    /// Sets up a run that has this frame, on behalf of `outer`. `position` names the outer run's step, if there is one.
    pub(crate) fn start_within(
        &self,
        frame: SharedFrame,
        context: Context,
        outer: &Run,
        position: Option<usize>,
    ) -> Run {
        let mut run = Run::start(self.0.enter(), frame, context);
        run.in_flight.set_outer(outer.in_flight.fork(position));
        run.output.tracker.clone_from(&outer.output.tracker);
        run
    }

    /// Returns the pipeline whose run made the frame: this one, or one of its recovery pipelines.
    pub(crate) fn maker_of(self, frame: &SharedFrame) -> Option<Self> {
        if Arc::ptr_eq(&self.plan().layout, &frame.layout) {
            return Some(self);
        }
        self.plan().hooks.recovery_pipelines().find_map(|recovery| recovery.erased().maker_of(frame))
    }

    pub(crate) fn new(plan: Plan) -> Self {
        Self(Arc::new(SharedPipeline::new(plan)))
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// Returns whether a run that started now would have a span or an observer.
    #[cfg(feature = "stream")]
    pub(crate) fn is_observed(&self) -> bool {
        self.0.enter().is_observed()
    }

    /// Keeps the pipeline open until the returned claim is closed or dropped.
    pub(crate) fn claim(self) -> Ownership {
        self.0.owners.fetch_add(1, SeqCst);
        Ownership { shared: self.0, is_released: AtomicBool::new(false) }
    }
}

impl Ownership {
    /// Releases the claim, and closes the pipeline if no other claim is left.
    pub async fn close(&self) -> Result<(), CloseError> {
        self.release();
        if self.shared.owners.load(SeqCst) == 0 { self.shared.close().await } else { Ok(()) }
    }

    fn release(&self) {
        if !self.is_released.swap(true, SeqCst) {
            self.shared.owners.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.release();
    }
}

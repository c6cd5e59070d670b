//! Pipelines that run inside something else: another pipeline, or a worker.
//!
//! Such a pipeline is closed when its last owner closes, unless the user still has a handle and so can do it.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::BoxFuture;

use super::gate::Gate;
use super::{CloseError, JobScope, Pipeline, Plan, Run, RunError};
use crate::core::results::SharedFrame;
use crate::{Context, Output};

/// A way to run a pipeline that does not count as the user's handle.
pub(crate) struct PipelineOwner<I>(ErasedPipeline, PhantomData<fn(I)>);

#[doc(hidden)]
#[derive(Clone)]
pub struct ErasedPipeline(Arc<Gate>);

/// A claim that keeps a pipeline open: that of an owner, or of all the user's handles together.
pub(crate) struct Ownership {
    pub(super) gate: Arc<Gate>,
    is_released: AtomicBool,
}

impl<I> Pipeline<I> {
    pub(crate) fn into_owned(self) -> PipelineOwner<I> {
        PipelineOwner(ErasedPipeline(self.handle.gate.clone()), PhantomData)
    }
}

impl<I> PipelineOwner<I> {
    pub fn inner(&self) -> ErasedPipeline {
        self.0.clone()
    }

    pub fn plan(&self) -> &Plan {
        self.0.plan()
    }
}

impl<I: Any + Send + Sync> PipelineOwner<I> {
    pub fn start(&self, input: I, context: Context) -> Run {
        Run::start(self.0.0.enter(), SharedFrame::start(&self.plan().layout, input), context)
    }

    /// Runs on behalf of `outer`, whose `close` and `background` then cover this run's sinks too.
    pub fn run_within(
        &self,
        input: I,
        context: Context,
        outer: &Run,
        position: Option<usize>,
        job_scope: Option<JobScope>,
    ) -> BoxFuture<'static, Result<Output, RunError>> {
        let mut run = self.start(input, context);
        if let Some(scope) = job_scope {
            run.output.frame().enter_job(scope);
        }
        run.ticket.place_within(outer.ticket.fork(position));
        run.output.ledger.clone_from(&outer.output.ledger);
        Box::pin(run.finish())
    }
}

impl ErasedPipeline {
    pub(super) fn new(plan: Plan) -> Self {
        Self(Arc::new(Gate::new(plan)))
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    pub(crate) fn claim(self) -> Ownership {
        self.0.owners.fetch_add(1, SeqCst);
        Ownership { gate: self.0, is_released: AtomicBool::new(false) }
    }
}

impl Ownership {
    /// Gives the claim up, and closes the pipeline if nobody else can.
    pub async fn close(&self) -> Result<(), CloseError> {
        self.release();
        if self.gate.owners.load(SeqCst) == 0 { self.gate.close().await } else { Ok(()) }
    }

    fn release(&self) {
        if !self.is_released.swap(true, SeqCst) {
            self.gate.owners.fetch_sub(1, SeqCst);
        }
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        self.release();
    }
}

//! One run from start to end.
//!
//! A [`Run`] owns the output that is being filled. [`Run::finish`] calls the steps (`steps`, which overlaps calls
//! through `ordered`), the output hooks and the sinks. After a failure it tries the pipeline's handlers and recovery
//! pipelines (`recovery`). If anything observes the run, `telemetry` opens its spans and tells each [`Observer`].

mod observer;
mod ordered;
mod recovery;
mod steps;
mod telemetry;

use std::mem;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

pub use self::observer::{Completion, Observer, RunObserver, Tags};
use self::steps::run_steps;
use self::telemetry::RunTelemetry;
use super::call::Call;
use super::pipeline::InFlightGuard;
use super::plan::{Plan, PlanNode};
use super::sinks::{any_sink_started, run_sinks};
use crate::core::results::{
    Context, Ending, Error, Fault, Output, PendingTask, ResultView, Results, RunError, RunFailure, SharedFrame, Status,
    catch,
};

/// One run in progress.
pub(crate) struct Run {
    pub output: Output,
    pub deadline: Option<Instant>,
    /// The run's span and observers, if anything observes it.
    pub telemetry: Option<Arc<RunTelemetry>>,
    /// Keeps `close` waiting. This field is last, so that `close` also waits for the results to be dropped.
    pub in_flight: InFlightGuard,
}

/// A handle on a run for work that may outlast its caller.
pub(crate) struct ForkedRun {
    run: Run,
    /// Keeps `Output::background` waiting. This field is last, so that whoever waits finds the results unshared.
    _pending: Option<PendingTask>,
}

impl Deref for ForkedRun {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

impl Run {
    /// Sets up a run. Its deadline is the sooner of the pipeline's and the context's.
    #[inline]
    pub fn start(in_flight: InFlightGuard, frame: SharedFrame, mut context: Context) -> Self {
        let plan = in_flight.plan();
        let deadline = match plan.deadline.and_then(|limit| Instant::now().checked_add(limit)) {
            Some(own) => Some(context.deadline.take().map_or(own, |callers| callers.min(own))),
            None => context.deadline.take(),
        };
        let results = Results { frame, ancestry: mem::take(&mut context.ancestry), view: ResultView::WHOLE };
        let tracker = plan.can_outlast_run.then(Arc::default);
        let output = Output { results, context, ending: Ending::Completed, error: None, tracker };
        Self { output, deadline, telemetry: None, in_flight }
    }

    /// Carries the run to its end.
    ///
    /// An `async fn` is compiled into each crate that awaits it. So this one holds only the common path, and gets the
    /// rest as boxed futures from functions that are compiled once.
    pub async fn finish(mut self) -> Result<Output, RunError> {
        if self.needs_supervision() {
            return self.finish_supervised().await;
        }
        match self.run_phases().await {
            Ok(()) => Ok(self.output),
            Err(failure) => self.finish_failed(failure).await,
        }
    }

    /// Returns whether the run needs [`Self::supervise`]: the pipeline is closed, or the run has a deadline, an author
    /// resolver or an observer.
    #[inline]
    pub fn needs_supervision(&self) -> bool {
        let plan = self.plan();
        plan.shutdown.has_begun()
            || self.deadline.is_some()
            || plan.hooks.author.is_some()
            || RunTelemetry::is_wanted(plan)
    }

    /// Boxes [`Self::supervise`], so that it is compiled once rather than into each caller.
    fn finish_supervised(self) -> BoxFuture<'static, Result<Output, RunError>> {
        Box::pin(self.supervise())
    }

    /// Ends a run that has failed, by trying the pipeline's recoveries.
    pub fn finish_failed(self, failure: Box<RunFailure>) -> BoxFuture<'static, Result<Output, RunError>> {
        Box::pin(self.recover(failure))
    }

    /// Like [`Self::finish`], but also refuses a closed pipeline, resolves the author, starts the telemetry and
    /// enforces the deadline. Most runs need none of that, and do not pay for it.
    async fn supervise(mut self) -> Result<Output, RunError> {
        if self.plan().shutdown.has_begun() {
            return Err(RunError::new(*RunFailure::of_run(Fault::Closed), self.output));
        }
        let prepared = catch(|| {
            let frame = self.output.frame();
            let context = &self.output.context;
            if let Some(author) = self.plan().hooks.author.as_ref().and_then(|author| author(frame, context)) {
                frame.tag().set_author(author);
            }
            Ok(RunTelemetry::begin(self.plan(), &self.output))
        });
        self.telemetry = prepared.clone().ok().flatten();
        let telemetry = self.telemetry.clone();
        let run = async {
            let result = match (prepared, self.deadline) {
                (Err(error), _) => Err(RunFailure::of_run(error)),
                (Ok(_), None) => self.run_phases().await,
                (Ok(_), Some(deadline)) => tokio::time::timeout_at(deadline, self.run_phases())
                    .await
                    .unwrap_or_else(|_| Err(self.deadline_failure())),
            };
            match result {
                Ok(()) => Ok(self.output),
                Err(failure) => self.recover(failure).await,
            }
        };
        match telemetry {
            Some(telemetry) => telemetry.run(run).await,
            None => run.await,
        }
    }

    /// Calls the steps, the output hooks and the sinks.
    async fn run_phases(&mut self) -> Result<(), Box<RunFailure>> {
        self.output.ending = run_steps(self).await?;
        for hook in &self.in_flight.plan().hooks.on_output {
            catch(|| {
                hook(&mut self.output);
                Ok(())
            })
            .map_err(RunFailure::of_run)?;
        }
        if self.output.ending == Ending::Exited {
            return Ok(());
        }
        self.check_deadline()?;
        if self.plan().sinks_are_immediate && self.telemetry.is_none() {
            self.call_while_sync(self.plan().sinks()).map(drop)
        } else {
            run_sinks(self).await
        }
    }

    /// Returns whether the run has no observer and no deadline, so that nothing needs to know when each call starts.
    #[inline]
    pub fn is_unsupervised(&self) -> bool {
        self.telemetry.is_none() && self.deadline.is_none()
    }

    /// Fails if the deadline has passed. Sync steps never yield to the timer, so the run asks this between calls.
    #[inline]
    pub fn check_deadline(&self) -> Result<(), Box<RunFailure>> {
        if self.is_overdue() { Err(RunFailure::of_run(Fault::DeadlineExceeded)) } else { Ok(()) }
    }

    #[inline]
    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Returns the failure for a passed deadline, which names the first call that was running.
    fn deadline_failure(&self) -> Box<RunFailure> {
        let foreground = self.plan().nodes.iter().filter(|node| !node.is_background());
        let mut running =
            foreground.flat_map(|node| self.calls(node)).filter(|call| call.cell().status() == Status::Running);
        let sinks_go_on = any_sink_started(self);
        // If the sinks go on, the error is permanent, because another attempt would run beside them.
        let error =
            if sinks_go_on { Error::permanent(Fault::DeadlineExceeded) } else { Fault::DeadlineExceeded.into() };
        let mut failure = match running.next() {
            Some(call) => RunFailure::of(&call, error),
            None => RunFailure::of_run(error),
        };
        failure.sinks_go_on = sinks_go_on;
        failure
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        self.in_flight.plan()
    }

    /// Returns the call of `node` for row number `index` of its kind.
    #[inline]
    pub fn call<'a>(&'a self, node: &'a PlanNode, index: usize) -> Call<'a> {
        Call { run: self, node, row: &self.output.frame().rows(node.kind)[index], index, earlier: &[] }
    }

    /// Returns how many calls `node` has in this run, live or not.
    pub fn row_count(&self, node: &PlanNode) -> usize {
        self.output.frame().rows(node.kind).len()
    }

    /// Returns every call of `node` in this run, including those for discarded objects.
    pub fn calls<'a>(&'a self, node: &'a PlanNode) -> impl Iterator<Item = Call<'a>> {
        (0..self.row_count(node)).map(move |index| self.call(node, index))
    }

    /// Returns an owned handle on this run. If the handle is for one call, `position` names the component, so that
    /// `close` can report it as unfinished.
    pub fn fork(&self, position: Option<usize>) -> ForkedRun {
        let output = self.output.share();
        let telemetry = self.telemetry.clone();
        let pending = output.tracker.as_ref().map(PendingTask::new);
        ForkedRun {
            run: Self { output, deadline: self.deadline, telemetry, in_flight: self.in_flight.fork(position) },
            _pending: pending,
        }
    }

    /// Returns the context for a nested pipeline's run, which inherits `results` and this run's deadline.
    pub fn nested_context(&self, results: Results) -> Context {
        let mut context = self.output.context.clone();
        context.ancestry = results.ancestry_with_self();
        context.deadline = self.deadline;
        context
    }
}

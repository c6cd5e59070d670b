//! One run from start to end.
//!
//! A [`Run`] owns the output that is being filled. [`Run::finish`] takes it through its `phases`: the `steps`, the
//! output hooks and the sinks. `group` overlaps different steps, and `ordered` the calls of one step for many objects.
//! After a failure, `undo` takes back the steps that finished or whose answers come `late`, and `recovery` tries the
//! pipeline's handlers and recovery pipelines.
//!
//! In a resumable run, a `resumer` takes over the calls, the undo and the recovery.
//!
//! If anything observes the run, `telemetry` opens its spans and tells each [`Observer`].
//!
//! Work that can outlast the caller holds a *fork*, which is an owned handle on the run. `recycle` holds the futures of
//! runs without an allocation for each.

mod group;
#[cfg(feature = "__queue")]
mod held_failure;
mod late;
mod observer;
mod ordered;
mod phases;
mod recovery;
mod recycle;
#[cfg(feature = "__queue")]
mod resumer;
mod steps;
mod telemetry;
mod undo;
#[cfg(any(feature = "__queue", feature = "stream"))]
mod undo_handle;

use std::mem;
use std::ops::Deref;
use std::sync::Arc;

use tokio::time::Instant;

use self::late::LateAnswers;
pub use self::observer::{Completion, Observer, RunObserver, Tags};
pub(crate) use self::ordered::run_ordered;
pub(super) use self::recycle::{FuturePool, RecycledFuture};
#[cfg(feature = "__queue")]
pub(crate) use self::resumer::{Resumer, WorkState};
use self::telemetry::RunTelemetry;
pub(super) use self::telemetry::{CompletionGuard, in_span, observe_attempt};
#[cfg(feature = "stream")]
pub(crate) use self::undo_handle::UndoHandle;
use super::call::Call;
use super::pipeline::InFlightGuard;
use super::plan::{Plan, PlanNode};
use crate::core::results::{
    Context, Ending, Output, PendingTask, ResultView, Results, SharedFrame, TaskTracker, WorkKind,
};

/// One run in progress.
pub(crate) struct Run {
    pub output: Output,
    pub deadline: Option<Instant>,
    /// The run's span and observers, if anything observes it.
    pub telemetry: Option<Arc<RunTelemetry>>,
    /// The answers of cancelled calls that go on, if any step can be undone.
    late_answers: Option<Arc<LateAnswers>>,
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
    /// Sets up a run with the caller's deadline. The pipeline's own is added when the run is first polled.
    #[inline]
    pub fn start(in_flight: InFlightGuard, frame: SharedFrame, mut context: Context) -> Self {
        let plan = in_flight.plan();
        let deadline = context.deadline.take();
        let results = Results { frame, ancestry: mem::take(&mut context.ancestry), view: ResultView::WHOLE };
        let tracker = plan.needs_tracker.then(Arc::default);
        let late_answers = plan.can_undo.then(Arc::default);
        let output = Output { results, context, ending: Ending::Completed, error: None, tracker };
        Self { output, deadline, telemetry: None, late_answers, in_flight }
    }

    /// Returns the tracker of the work that outlasts the caller, and makes it if the run has none yet.
    pub fn tracker(&mut self) -> &Arc<TaskTracker> {
        self.output.tracker.get_or_insert_default()
    }

    /// Returns whether a resumer has taken over the run's calls.
    #[inline]
    pub fn is_resumable(&self) -> bool {
        #[cfg(feature = "__queue")]
        return self.resumer().is_some();
        #[cfg(not(feature = "__queue"))]
        false
    }

    pub fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        self.in_flight.plan()
    }

    /// Returns the call of `node` for row number `index` of its kind.
    #[inline]
    pub fn call<'a>(&'a self, node: &'a PlanNode, index: usize) -> Call<'a> {
        Call { run: self, node, row: self.output.frame().row(node.kind, index), earlier: &[] }
    }

    /// Returns how many calls `node` has in this run, live or not.
    #[inline]
    pub fn row_count(&self, node: &PlanNode) -> usize {
        self.output.frame().row_count(node.kind)
    }

    /// Returns every call of `node` in this run, including those for discarded objects.
    pub fn calls<'a>(&'a self, node: &'a PlanNode) -> impl DoubleEndedIterator<Item = Call<'a>> {
        (0..self.row_count(node)).map(move |index| self.call(node, index))
    }

    /// Returns an owned handle on this run. If the handle is for one call, `position` names the component, so that
    /// `close` can report it as unfinished.
    pub fn fork(&self, position: Option<usize>, kind: WorkKind) -> ForkedRun {
        let pending = self.output.tracker.as_ref().map(|tracker| PendingTask::new(tracker, kind));
        ForkedRun { run: self.share_with(self.in_flight.fork(position)), _pending: pending }
    }

    /// Like [`Self::fork`], but cheaper, because nothing waits for the handle. If the work outlasts the caller, it must
    /// be given a fork at that moment.
    #[inline]
    pub fn share(&self) -> Self {
        self.share_with(self.in_flight.uncounted())
    }

    #[inline]
    fn share_with(&self, in_flight: InFlightGuard) -> Self {
        let Self { output, deadline, telemetry, late_answers, .. } = self;
        Self {
            output: output.share(),
            deadline: *deadline,
            telemetry: telemetry.clone(),
            late_answers: late_answers.clone(),
            in_flight,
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

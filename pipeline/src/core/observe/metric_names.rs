//! The one definition of the metrics of runs and components: their names, labels, help texts and what they count.
//!
//! The feature `metrics` reports these to the application's recorder, and the dashboard serves them at `/metrics`.

use std::ops::ControlFlow;

use crate::core::results::{ResultKey, ResultView, SearchRange, SharedFrame};
use crate::core::signature::Product;
use crate::{Call, Family, Quantity, Status};

/// The label that holds the pipeline's name.
pub(crate) const PIPELINE_LABEL: &str = "pipeline";
/// The label that holds the component's id.
pub(crate) const COMPONENT_LABEL: &str = "component";
/// The label of [`MetricSubject::errors`], which holds [`Error::label`](crate::Error::label).
pub(crate) const ERROR_LABEL: &str = "error";
/// The label of [`MetricName::step_results`], which holds a [`result_label`].
pub(crate) const RESULT_LABEL: &str = "result";

/// The [`ERROR_LABEL`] of errors of no known type. Its series exists from the start, so the metric is never absent.
pub(crate) const OTHER_ERROR: &str = "other";

/// Returns the word for one kind of a step's results: their name, or else their type without module paths.
pub(crate) fn result_label(product: &Product) -> String {
    match &product.name {
        Some(name) => name.to_string(),
        None => product.ty.to_string(),
    }
}

/// Counts the results that a call has registered. `add` is given the index of one of the component's products, and a
/// number of results to add to that product's count.
#[inline(always)]
pub(crate) fn count_results(call: &Call<'_>, mut add: impl FnMut(usize, u64)) {
    let component = call.layout();
    let is_stored_by_function = call.node.stores_directly && call.cell().status() == Status::Done;
    match &component.products[..] {
        [] => {}
        // Most steps put exactly one result in their slot, and it need not be looked up.
        [only] if only.quantity == Quantity::One && is_stored_by_function && !component.nested => add(0, 1),
        [_] if !component.nested => add(0, call.own_results().count() as u64),
        products => count_mixed_results(call, products, &mut add),
    }
}

/// Does the work of [`count_results`] for a step that returns a `Spread` or is a nested pipeline.
fn count_mixed_results(call: &Call<'_>, products: &[Product], add: &mut dyn FnMut(usize, u64)) {
    let mut add_one = |ty, name: Option<&str>| {
        if let Some(index) = products.iter().position(|known| known.ty.id == ty && known.name.as_deref() == name) {
            add(index, 1);
        }
    };
    for value in call.own_results() {
        let Some(nested_run) = value.downcast_ref::<SharedFrame>() else {
            add_one(value.type_id(), None);
            continue;
        };
        let no_ancestors = Default::default();
        let _ =
            ResultView::WHOLE.search(nested_run, &no_ancestors, SearchRange::Current, ResultKey::Any, &mut |entry| {
                add_one(entry.ty().id, entry.name());
                ControlFlow::Continue(())
            });
    }
}

/// The statuses with which a run or a call can end. `Running` is that of a resumable run that goes on after a wait.
#[cfg(feature = "admin")]
pub(crate) const FINAL_STATUSES: [Status; 5] =
    [Status::Done, Status::Recovered, Status::Failed, Status::Cancelled, Status::Running];

/// Returns the word for a final status in labels, in the topics of live queries and on the dashboard.
#[cfg(feature = "admin")]
pub(crate) const fn status_label(status: Status) -> &'static str {
    match status {
        Status::NotRun => "not_run",
        Status::Skipped => "skipped",
        Status::Running => "waiting",
        Status::Done => "done",
        Status::Recovered => "recovered",
        Status::Failed => "failed",
        Status::Cancelled => "cancelled",
    }
}

/// The full name of a metric, with its help text.
pub(crate) struct MetricName {
    pub name: String,
    pub help: String,
}

impl MetricName {
    /// Names the counter of the results that a step has registered.
    pub fn step_results() -> Self {
        Self { name: "pipeline_step_result_total".into(), help: "The results that a step registered.".into() }
    }
}

/// The counters of each [`MetricSubject`] that have no label of their own.
#[derive(Clone, Copy)]
pub(crate) enum CompletionCounter {
    Total,
    Success,
    Failure,
}

impl CompletionCounter {
    pub const ALL: [Self; 3] = [Self::Total, Self::Success, Self::Failure];

    /// Returns whether this counter counts a run or a call that ended in this way.
    #[inline]
    pub fn includes(self, status: Status) -> bool {
        match self {
            Self::Total => true,
            Self::Success => matches!(status, Status::Done | Status::Recovered),
            Self::Failure => status == Status::Failed,
        }
    }
}

/// What a group of metrics measures.
#[derive(Clone, Copy)]
pub(crate) enum MetricSubject {
    /// The runs of a pipeline.
    Runs,
    /// The calls of an initializer, a step or a sink.
    Calls(Family),
}

impl MetricSubject {
    /// Names one of the subject's counters.
    pub fn counter(self, counter: CompletionCounter) -> MetricName {
        match counter {
            CompletionCounter::Total => self.metric("total", "that ended, including cancelled ones"),
            CompletionCounter::Success => self.metric("success_total", "that succeeded or were recovered"),
            CompletionCounter::Failure => self.metric("failure_total", "that failed"),
        }
    }

    /// Names the counter of the subject's errors, which has a series for each [`ERROR_LABEL`].
    pub fn errors(self) -> MetricName {
        self.metric("error_total", "that had an error, recovered or not")
    }

    /// Names the distribution of the subject's durations.
    pub fn duration(self) -> MetricName {
        self.metric("duration_seconds", "by the seconds that they took, over all attempts")
    }

    fn metric(self, suffix: &str, description: &str) -> MetricName {
        match self {
            Self::Runs => MetricName { name: format!("pipeline_run_{suffix}"), help: format!("Runs {description}.") },
            Self::Calls(family) => MetricName {
                name: format!("pipeline_{family}_run_{suffix}"),
                help: format!("Calls of {family}s {description}."),
            },
        }
    }
}

/// The dashboard also serves the same runs and calls under a second set of names, which alerts may depend on. These have
/// the status as a label, and do not tell initializers, steps and sinks apart.
#[cfg(feature = "admin")]
impl MetricSubject {
    /// The label that holds a [`status_label`].
    pub const STATUS_LABEL: &str = "status";

    /// Names the counter that has a series for each of the [`FINAL_STATUSES`].
    pub fn counter_by_status(self) -> MetricName {
        let noun = self.noun();
        MetricName { name: format!("pipeline_{noun}s_total"), help: format!("The {noun}s that ended, by status.") }
    }

    /// Returns the second name of [`Self::duration`].
    pub fn duration_alias(self) -> MetricName {
        let noun = self.noun();
        MetricName {
            name: format!("pipeline_{noun}_seconds"),
            help: format!("The seconds that {noun}s took, over all attempts."),
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Runs => "run",
            Self::Calls(_) => "call",
        }
    }
}

//! The one definition of the metrics of runs and components: their names, labels, help texts and what they count.
//!
//! The feature `metrics` reports these to the application's recorder, and the dashboard serves them at `/metrics`.

use crate::{Family, Status};

/// The label that holds the pipeline's name.
pub(crate) const PIPELINE_LABEL: &str = "pipeline";
/// The label that holds the component's id.
pub(crate) const COMPONENT_LABEL: &str = "component";

/// The statuses with which a run or a call can end.
#[cfg(feature = "admin")]
pub(crate) const FINAL_STATUSES: [Status; 4] = [Status::Done, Status::Recovered, Status::Failed, Status::Cancelled];

/// Returns the word for a status in labels, in the topics of live queries and on the dashboard.
#[cfg(feature = "admin")]
pub(crate) const fn status_label(status: Status) -> &'static str {
    match status {
        Status::NotRun => "not_run",
        Status::Skipped => "skipped",
        Status::Running => "running",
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

/// The counters that exist for each [`MetricSubject`].
#[derive(Clone, Copy)]
pub(crate) enum CompletionCounter {
    Total,
    Success,
    Failure,
    Error,
}

impl CompletionCounter {
    pub const ALL: [Self; 4] = [Self::Total, Self::Success, Self::Failure, Self::Error];

    /// Returns whether this counter counts a run or a call that ended in this way.
    #[inline]
    pub fn includes(self, status: Status, has_error: bool) -> bool {
        match self {
            Self::Total => true,
            Self::Success => matches!(status, Status::Done | Status::Recovered),
            Self::Failure => status == Status::Failed,
            Self::Error => has_error,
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
            CompletionCounter::Error => self.metric("error_total", "that had an error, recovered or not"),
        }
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

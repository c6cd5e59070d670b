//! The traits through which users and metrics hear of runs and calls.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::core::base::join_with_commas;
use crate::core::execute::call::Call;
use crate::core::results::{Error, Output, Status};

/// Watches the runs of a pipeline. A pipeline without observers or a `tracing` subscriber pays nothing for this.
pub trait Observer: Send + Sync + 'static {
    /// Is called when a run has started and has no results yet. The returned observer, if any, is told how the run
    /// goes.
    fn run_started(&self, run: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>>;

    /// Returns whether the observer wants to hear of a run that starts now, on this thread. The default is `true`.
    ///
    /// If no observer that was given to the builder wants to, the run is as cheap as one without observers. An
    /// [attached](crate::Pipeline::attach) observer is not asked, and hears of every run.
    fn is_enabled(&self) -> bool {
        true
    }
}

/// Watches one run. Its methods are called inline, so they should be quick.
pub trait RunObserver: Send + Sync + 'static {
    /// Is called when one attempt of a component with wrappers has ended, or a wrapper has cancelled it. By default it
    /// does nothing.
    fn attempt_ended(&self, _call: &Call<'_>, _completion: &Completion<'_>) {}

    /// Returns whether the observer needs [`attempt_ended`](Self::attempt_ended). The default is `true`. If no observer
    /// of a run needs it, the run saves two readings of the clock for each attempt.
    fn wants_attempts(&self) -> bool {
        true
    }

    /// Is called when a call that met its conditions has ended. A background sink's call may end after the run.
    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>);

    /// Is called when `run` has returned, or its caller has dropped it.
    fn run_ended(&self, completion: &Completion<'_>);
}

/// How a call or a run ended.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Completion<'a> {
    /// The final status: `Done`, `Recovered`, `Failed` or `Cancelled`. A resumable run that leaves its worker to wait
    /// has `Running`, and so have its calls that wait.
    pub status: Status,
    /// How long the call or run took, with all its attempts.
    pub elapsed: Duration,
    /// The error, also if a handler recovered from it.
    pub error: Option<&'a Error>,
    /// The reading of the clock that `elapsed` was computed from, so that an observer needs no reading of its own.
    #[cfg_attr(not(feature = "admin"), allow(dead_code))]
    pub(crate) ended_at: Instant,
}

/// What a [tag resolver](crate::Builder::tags) says about a run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tags {
    pub(crate) labels: BTreeMap<Cow<'static, str>, String>,
    fields: BTreeMap<Cow<'static, str>, String>,
}

impl Tags {
    /// Returns an empty set of tags.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tag for the span and the metrics. It should have few values, since each value makes new time series.
    #[must_use]
    pub fn label(mut self, key: impl Into<Cow<'static, str>>, value: impl ToString) -> Self {
        self.labels.insert(key.into(), value.to_string());
        self
    }

    /// Adds a tag for the span alone, such as a user's id.
    #[must_use]
    pub fn field(mut self, key: impl Into<Cow<'static, str>>, value: impl ToString) -> Self {
        self.fields.insert(key.into(), value.to_string());
        self
    }

    /// Returns the labels and then the fields, each sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().chain(&self.fields).map(|(key, value)| (key.as_ref(), value.as_str()))
    }

    /// Returns whether there is no label and no field.
    pub(crate) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }

    /// Adds the tags of a later resolver, which win where keys are the same.
    pub(crate) fn merge(mut self, later: Self) -> Self {
        self.labels.extend(later.labels);
        self.fields.extend(later.fields);
        self
    }
}

/// Values are quoted and escaped, so that none can pose as another tag or a new log line.
impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join_with_commas(self.iter().map(|(key, value)| format!("{}={value:?}", key.escape_debug()))))
    }
}

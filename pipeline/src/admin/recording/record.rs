//! The record of one run. It is serialized as it is for the page's timeline, so `assets/run.js` knows its field names.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;

use super::values::excerpt;
use crate::core::metric_names::status_label;
use crate::{Completion, Status};

/// A record that can still change, since a background sink adds its call after the run has ended.
pub(in crate::admin) type SharedRunRecord = Arc<Mutex<RunRecord>>;

/// What the dashboard keeps of one run.
#[derive(Clone, Serialize)]
pub(in crate::admin) struct RunRecord {
    /// The run's number within its pipeline, from 1.
    pub id: u64,
    /// The run's unique id, from its `PipelineTag`. The author comes from that tag too.
    pub uid: String,
    pub author: String,
    pub tags: String,
    /// When the run started, in milliseconds since the epoch.
    pub started_at: i64,
    /// The run's input, if its type is revealed.
    pub input: Option<String>,
    #[serde(flatten)]
    pub span: TimelineSpan,
    /// The calls, in the order in which they ended.
    pub calls: Vec<CallRecord>,
    /// How many calls came after `calls` was full.
    pub calls_left_out: u64,
}

/// What the dashboard keeps of one call of a component.
#[derive(Clone, Serialize)]
pub(in crate::admin) struct CallRecord {
    /// The component's position in the pipeline.
    pub component: usize,
    /// The object's index, if the component is called for each object.
    pub object: Option<usize>,
    #[serde(flatten)]
    pub span: TimelineSpan,
    #[serde(flatten)]
    pub attempts: AttemptLog,
    /// How many results the call registered.
    pub results: usize,
    /// The newest of those results whose types are revealed.
    pub values: Vec<String>,
}

/// The attempts of one call.
#[derive(Clone, Default, Serialize)]
pub(in crate::admin) struct AttemptLog {
    /// The first few attempts, and the last.
    pub attempts: Vec<TimelineSpan>,
    pub attempt_count: u64,
}

/// When a run, a call or an attempt took place, and how it ended.
#[derive(Clone, Serialize)]
pub(in crate::admin) struct TimelineSpan {
    /// The milliseconds from the start of the run to the start of the span.
    pub start: f64,
    /// The span's length in milliseconds.
    pub ms: f64,
    pub status: &'static str,
    pub error: Option<String>,
}

impl TimelineSpan {
    /// The span of a run that has not ended.
    pub const RUNNING: Self = Self { start: 0.0, ms: 0.0, status: status_label(Status::Running), error: None };

    /// Returns the span of something that completed at `end`, counted from the start of the run.
    pub fn ending_at(end: Duration, completion: &Completion<'_>) -> Self {
        Self {
            start: fractional_millis(end.saturating_sub(completion.elapsed)),
            ms: fractional_millis(completion.elapsed),
            status: status_label(completion.status),
            error: completion.error.map(|error| excerpt(format_args!("{error}"))),
        }
    }
}

pub(in crate::admin) fn fractional_millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

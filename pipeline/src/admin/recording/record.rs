//! What the page is told of a run. These types are serialized as they are, so its scripts know their field names.

use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::PipelineTag;

/// One run in a list of runs.
#[derive(Serialize)]
pub(in crate::admin) struct RunSummary {
    pub id: u64,
    #[serde(serialize_with = "uid_of")]
    pub uid: PipelineTag,
    pub started_at: i64,
    pub ms: f64,
    /// The run's status. A run in which a handler has recovered a call counts as recovered.
    pub status: &'static str,
    /// The run's error. A run without an error of its own has that of its last failed or else recovered call.
    pub error: Option<String>,
    /// The position of the component of that call.
    pub failed_component: Option<usize>,
}

/// The timeline of one run.
#[derive(Serialize)]
pub(in crate::admin) struct RunRecord {
    /// The run's number within its pipeline, from 1.
    pub id: u64,
    #[serde(serialize_with = "uid_of")]
    pub uid: PipelineTag,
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

/// One call of a component in a timeline.
#[derive(Serialize)]
pub(in crate::admin) struct CallRecord {
    /// The component's position in the pipeline.
    pub component: usize,
    /// The object's index, if the component is called for each object.
    pub object: Option<usize>,
    #[serde(flatten)]
    pub span: TimelineSpan,
    /// The first few attempts, and the last.
    pub attempts: Vec<TimelineSpan>,
    pub attempt_count: u64,
    /// How many results the call registered.
    pub results: u64,
    /// The newest of those results whose types are revealed.
    pub values: Vec<String>,
}

/// When a run, a call or an attempt took place, and how it ended.
#[derive(Serialize)]
pub(in crate::admin) struct TimelineSpan {
    /// The milliseconds from the start of the run to the start of the span.
    pub start: f64,
    /// The span's length in milliseconds.
    pub ms: f64,
    pub status: &'static str,
    pub error: Option<String>,
}

/// Writes a run's uid. The user's generator makes it only now, when no lock is held.
fn uid_of<S: Serializer>(tag: &PipelineTag, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(tag.uid())
}

pub(in crate::admin) fn fractional_millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

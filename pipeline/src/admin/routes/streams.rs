//! `GET /api/streams`: what the page shows of workflows.

use std::collections::BTreeMap;

use axum::Json;
use serde::Serialize;
use serde_json::{Value, json};

use super::page::PageData;
use crate::admin::state::SharedState;
use crate::records::Time;
use crate::stream::{Ending, Monitor, Point, Summary};

/// Where a workflow is in its life.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum WorkflowStatus {
    /// The workflow has not started.
    Waiting,
    Running,
    Failed,
    Completed,
    Stopped,
}

impl WorkflowStatus {
    pub fn of(summary: &Summary) -> Self {
        match summary.ending {
            None if summary.error.is_some() => Self::Failed,
            None if summary.tasks.is_empty() => Self::Waiting,
            None => Self::Running,
            Some(Ending::Completed | Ending::AlreadyCompleted) => Self::Completed,
            Some(Ending::Stopped | Ending::Interrupted) => Self::Stopped,
        }
    }
}

/// Gives the page each workflow's graph and counts.
#[utoipa::path(get, path = "/api/streams", responses((status = OK, body = PageData)))]
pub(super) async fn list_streams(state: SharedState) -> Json<PageData> {
    let streams: Vec<_> = state.workflows.iter().map(|(name, monitor)| workflow_json(name, monitor)).collect();
    Json(PageData(json!({ "now": Time::now().millis(), "streams": streams })))
}

/// Returns a workflow's graph and counts, in the form that the page draws.
fn workflow_json(name: &str, monitor: &Monitor) -> Value {
    let summary = monitor.summary();
    let diagram = monitor.diagram();
    let mut tasks = Vec::new();
    for ((name, counts), (role, details)) in summary.tasks.iter().zip(&diagram.tasks) {
        let named_counts: BTreeMap<_, _> = counts.named().collect();
        tasks.push(json!({
            "name": name,
            "role": role,
            "details": details,
            "watermark": counts.watermark.map(Point::number),
            "counts": named_counts,
        }));
    }
    json!({
        "name": name,
        "status": WorkflowStatus::of(&summary),
        "error": summary.error,
        "warnings": summary.warnings,
        "last_rejection": summary.last_rejection,
        "checkpoint": summary.checkpoint.map(Time::millis),
        "tasks": tasks,
        "links": diagram.links,
        "partitions": summary.partitions,
    })
}

//! What the page shows of workflows.

use std::collections::BTreeMap;

use axum::Json;
use serde_json::json;

use super::hub::State;
use super::refusal::Reply;
use crate::records::Time;
use crate::stream::{Ending, Monitor, Point, Summary};

pub(super) async fn all(hub: State) -> Reply {
    let streams = Vec::from_iter(hub.workflows.iter().map(|(name, monitor)| view(name, monitor)));
    Ok(Json(json!({ "now": Time::now().millis(), "streams": streams })))
}

pub(super) fn status(summary: &Summary) -> &'static str {
    match summary.ending {
        None if summary.error.is_some() => "failed",
        None if summary.tasks.is_empty() => "waiting",
        None => "running",
        Some(Ending::Completed | Ending::AlreadyCompleted) => "completed",
        Some(Ending::Stopped | Ending::Interrupted) => "stopped",
    }
}

fn view(name: &str, monitor: &Monitor) -> serde_json::Value {
    let (summary, diagram) = (monitor.summary(), monitor.diagram());
    let tasks = summary.tasks.iter().zip(&diagram.tasks).map(|((name, counts), (role, details))| {
        let watermark = counts.watermark.map(Point::number);
        json!({ "name": name, "role": role, "details": details, "watermark": watermark, "counts": BTreeMap::from_iter(counts.named()) })
    });
    json!({
        "name": name,
        "status": status(&summary),
        "error": summary.error,
        "warnings": summary.warnings,
        "last_rejection": summary.last_rejection,
        "checkpoint": summary.checkpoint.map(Time::millis),
        "tasks": Vec::from_iter(tasks),
        "links": diagram.links,
        "partitions": summary.partitions,
    })
}

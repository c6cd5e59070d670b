//! The routes under `/api/pipelines`: what the page shows of pipelines and their runs.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::extract::PathParams;
use super::page::PageData;
use crate::admin::error::{ApiError, JsonResult};
use crate::admin::limits::RUNS;
use crate::admin::recording::{CompletionStats, RecordedPipeline, RunRecord, fractional_millis};
use crate::admin::state::{AppState, SharedState};
use crate::core::join_with_commas;
use crate::core::metric_names::status_label;
use crate::records::Time;
use crate::{CircuitState, ComponentDescription, Flow, Origin};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct PipelinePath {
    /// The pipeline's position on the dashboard, from 0.
    index: usize,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct RunPath {
    /// The pipeline's position on the dashboard, from 0.
    index: usize,
    /// The run's number, from 1.
    id: u64,
}

/// Gives the page each pipeline's graph and counts.
#[utoipa::path(get, path = "/api/pipelines", responses((status = OK, body = PageData)))]
pub(super) async fn list_pipelines(state: SharedState) -> Json<PageData> {
    let pipelines: Vec<_> = state.pipelines.iter().map(pipeline_json).collect();
    Json(PageData(json!({ "now": Time::now().millis(), "pipelines": pipelines })))
}

/// Gives the page a pipeline's recent, failed and slowest runs.
#[utoipa::path(get, path = "/api/pipelines/{index}/runs", params(PipelinePath), responses((status = OK, body = PageData)))]
pub(super) async fn list_runs(state: SharedState, PathParams(path): PathParams<PipelinePath>) -> JsonResult<PageData> {
    Ok(Json(PageData(json!(pipeline_at(&state, path.index)?.retained_runs()))))
}

/// Gives the page the timeline of one run.
#[utoipa::path(get, path = "/api/pipelines/{index}/runs/{id}", params(RunPath), responses((status = OK, body = PageData)))]
pub(super) async fn get_run(state: SharedState, PathParams(path): PathParams<RunPath>) -> JsonResult<RunRecord> {
    if let Some(record) = pipeline_at(&state, path.index)?.run(path.id) {
        return Ok(Json(record));
    }
    let id = path.id;
    Err(ApiError::not_found(format!(
        "run {id} is not kept; only the last {RUNS} are, as many that failed, and the slowest"
    )))
}

fn pipeline_at(state: &AppState, index: usize) -> Result<&RecordedPipeline, ApiError> {
    state.pipelines.get(index).ok_or_else(|| ApiError::not_found(format!("there is no pipeline {index}")))
}

/// Returns a pipeline's graph and statistics, in the form that the page draws.
fn pipeline_json(pipeline: &RecordedPipeline) -> Value {
    let description = pipeline.describe();
    let stats = pipeline.stats();
    let components: Vec<_> = description
        .components
        .iter()
        .zip(&stats.calls)
        .map(|(component, calls)| component_json(component, calls))
        .collect();
    let flows: Vec<_> = description.flows.iter().map(flow_json).collect();
    json!({
        "name": description.name,
        "input": description.input.to_string(),
        "running": stats.runs_started - stats.runs.total(),
        "runs": stats_json(&stats.runs),
        "components": components,
        "flows": flows,
    })
}

/// Returns one edge of a pipeline's graph: where a component's parameter gets its value from.
fn flow_json(flow: &Flow) -> Value {
    let from = match &flow.from {
        Origin::Input => json!("input"),
        Origin::Inherited => json!("inherited"),
        Origin::Component(index) => json!(index),
    };
    json!({ "from": from, "to": flow.to, "type": flow.parameter.ty.to_string() })
}

/// Returns one node of a pipeline's graph: a component, with the statistics of its calls.
fn component_json(component: &ComponentDescription, calls: &CompletionStats) -> Value {
    let ComponentDescription { id, signature, wrappers, .. } = component;
    let traits = [
        component.is_background.then(|| "background".into()),
        component.per_object.map(|object| format!("for each {object}")),
        component.group.map(|_| "concurrent".into()),
        component.is_conditional.then(|| "conditional".into()),
        component.is_pinned.then(|| "pinned".into()),
    ];
    let traits: Vec<_> = traits.into_iter().flatten().collect();
    let circuit = component.circuit.map(|circuit| match circuit {
        CircuitState::Closed => "closed",
        CircuitState::Open => "open",
        CircuitState::HalfOpen => "half-open",
    });
    json!({
        "id": id,
        "family": signature.family.to_string(),
        "signature": signature.to_string(),
        "location": signature.location.to_string(),
        "makes": join_with_commas(signature.products.iter().map(|product| product.ty)),
        "wrappers": wrappers,
        "traits": traits,
        "circuit": circuit,
        "calls": stats_json(calls),
    })
}

/// Returns the counts of runs or calls, and their percentiles in milliseconds under keys such as `p95`.
fn stats_json(stats: &CompletionStats) -> Value {
    let mut json = json!({
        "total": stats.total(),
        "retries": stats.retries,
        "error_share": stats.error_rate(),
        "last_error": stats.last_error(),
    });
    for (status, count) in stats.by_status() {
        json[status_label(status)] = count.into();
    }
    for (quantile, duration) in stats.quantiles() {
        json[format!("p{:.0}", quantile * 100.0)] = fractional_millis(duration).into();
    }
    json
}

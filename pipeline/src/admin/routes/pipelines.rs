//! The routes under `/api/pipelines` and `/api/runs`: what the page shows of pipelines and their runs.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::extract::{PathParams, QueryParams};
use super::page::PageData;
use crate::CircuitState;
use crate::admin::error::{ApiError, JsonResult};
use crate::admin::limits::RUNS;
use crate::admin::recording::{CompletionStats, RecordedPipeline, fractional_millis};
use crate::admin::state::SharedState;
use crate::core::metric_names::status_label;
use crate::jobs::pipeline_graph;
use crate::records::Time;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct PipelinePath {
    /// The pipeline's position on the dashboard, from 0.
    index: usize,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct RunPath {
    /// The run's uid.
    uid: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct RunParams {
    /// The run's number. The attempts of a job share their uid, and the default is the newest.
    number: Option<u64>,
    /// When the run started, since the numbers begin again in each process.
    started_at: Option<i64>,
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
    let missing = || ApiError::not_found(format!("there is no pipeline {}", path.index));
    Ok(Json(PageData(json!(state.pipelines.get(path.index).ok_or_else(missing)?.retained_runs()))))
}

/// Gives the page the timeline of one run, and the position of its pipeline.
#[utoipa::path(get, path = "/api/runs/{uid}", params(RunPath, RunParams), responses((status = OK, body = PageData)))]
pub(super) async fn get_run(
    state: SharedState,
    PathParams(RunPath { uid }): PathParams<RunPath>,
    QueryParams(params): QueryParams<RunParams>,
) -> JsonResult<PageData> {
    for (index, pipeline) in state.pipelines.iter().enumerate() {
        if let Some(run) = pipeline.run(&uid, params.number, params.started_at) {
            return Ok(Json(PageData(
                json!({ "index": index, "pipeline": pipeline_graph(&pipeline.describe()), "run": run }),
            )));
        }
    }
    Err(ApiError::not_found(format!(
        "the run {uid} is no longer kept; a process keeps a pipeline's last {RUNS} runs, as many that failed, and the \
         slowest, until it ends"
    )))
}

/// Returns a pipeline's graph and statistics, in the form that the page draws.
fn pipeline_json(pipeline: &RecordedPipeline) -> Value {
    let (description, stats) = (pipeline.describe(), pipeline.stats());
    let mut json = pipeline_graph(&description);
    json["running"] = (stats.runs_started - stats.runs.total()).into();
    json["runs"] = stats_json(&stats.runs);
    for (index, (component, calls)) in description.components.iter().zip(&stats.calls).enumerate() {
        let node = &mut json["components"][index];
        node["circuit"] = component.circuit.map(circuit_name).into();
        node["circuit_failure"] = component.circuit_failure.clone().into();
        node["calls"] = stats_json(calls);
    }
    json
}

fn circuit_name(circuit: CircuitState) -> &'static str {
    match circuit {
        CircuitState::Closed => "closed",
        CircuitState::Open => "open",
        CircuitState::HalfOpen => "half-open",
    }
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

//! What the page shows of the queue and its jobs.

use std::time::{Duration, Instant};

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::search::JobSearch;
use super::types::{JobPath, state_schema};
use super::{filtered_listing, with_store_timeout};
use crate::admin::error::{ErrorResponse, JsonResult};
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::core::truncate;
use crate::jobs::{JobRecord, State};
use crate::records::Time;

const JOBS_PER_PAGE: usize = 25;
/// After this time a search answers with what it has found, and says where to continue.
const SEARCH_TIME_LIMIT: Duration = Duration::from_millis(500);
/// A job's data, result and error are each cut to this many bytes in a list.
const LIST_TEXT_BYTES: usize = 200;
/// A job's data, result and error are each cut to this many bytes on the job's own page.
const DETAIL_TEXT_BYTES: usize = 100_000;

/// Gives the page the counts of each job type, and the recent throughput.
#[utoipa::path(get, path = "/api/queue", responses((status = OK, body = PageData)))]
pub(super) async fn queue_view(state: SharedState) -> JsonResult<PageData> {
    let mut types = Vec::new();
    for job_type in with_store_timeout(state.queue()?.types()).await? {
        let counts: Value = State::ALL.into_iter().map(|state| (state.as_str(), job_type.counts.of(state))).collect();
        types.push(json!({ "name": job_type.name, "paused": job_type.is_paused, "counts": counts }));
    }
    let throughput = state.throughput.recent_rates(Time::now().millis());
    Ok(Json(PageData(json!({ "types": types, "throughput": throughput }))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct JobListParams {
    #[serde(rename = "type")]
    job_type: Option<String>,
    #[param(schema_with = state_schema)]
    state: Option<String>,
    /// Words that a job's type, data or error must contain.
    search: Option<String>,
    /// Only jobs with a lower id than this.
    before: Option<u64>,
}

/// Gives the page some jobs, newest first.
#[utoipa::path(
    get,
    path = "/api/jobs",
    params(JobListParams),
    responses((status = OK, body = PageData), (status = TOO_MANY_REQUESTS, body = ErrorResponse)),
)]
pub(super) async fn job_list_view(
    state: SharedState,
    QueryParams(params): QueryParams<JobListParams>,
) -> JsonResult<PageData> {
    let words = params.search.unwrap_or_default();
    let _permit = if words.is_empty() { None } else { Some(state.searches.try_acquire()?) };
    let started_at = Instant::now();
    let job_state = params.state.as_deref().map(str::parse).transpose()?;
    let mut search = JobSearch::new(&words, filtered_listing(params.job_type.as_deref(), job_state), params.before);
    let mut jobs = Vec::new();
    while !search.is_finished && jobs.len() < JOBS_PER_PAGE && started_at.elapsed() < SEARCH_TIME_LIMIT {
        let scan = search.scan_batch(state.queue()?, &mut jobs, JOBS_PER_PAGE, |job| job_json(&job, LIST_TEXT_BYTES));
        with_store_timeout(scan).await?;
    }
    let next = if search.is_finished { None } else { search.cursor };
    Ok(Json(PageData(json!({ "jobs": jobs, "next": next, "now": Time::now().millis() }))))
}

/// Gives the page one job and its log.
#[utoipa::path(get, path = "/api/jobs/{id}", params(JobPath), responses((status = OK, body = PageData)))]
pub(super) async fn job_view(state: SharedState, PathParams(path): PathParams<JobPath>) -> JsonResult<PageData> {
    let queue = state.queue()?;
    let job = with_store_timeout(queue.record(path.id)).await?;
    let log = with_store_timeout(queue.log(path.id)).await?;
    Ok(Json(PageData(json!({ "job": job_json(&job, DETAIL_TEXT_BYTES), "log": log, "now": Time::now().millis() }))))
}

/// Returns the job with its data and result as strings, since a browser would round their numbers if they were JSON.
fn job_json(job: &JobRecord, max_bytes: usize) -> Value {
    let mut metadata = job.clone();
    metadata.data = Box::default();
    metadata.result = None;
    let mut json = json!(metadata);
    json["data"] = truncate(job.data.get(), max_bytes).into();
    json["result"] = job.result.as_ref().map(|result| truncate(result.get(), max_bytes)).into();
    json["error"] = job.error.as_ref().map(|error| truncate(error, max_bytes)).into();
    json
}

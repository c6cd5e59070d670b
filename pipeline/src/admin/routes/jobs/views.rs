//! What the page shows of the queue, and its lists of jobs.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::filter::{FilterParams, JobFilter};
use super::health::TypeHealth;
use super::search::{Order, search_page};
use super::states::{ShownState, counts_json};
use super::with_store_timeout;
use crate::admin::error::{ApiError, ErrorResponse, JsonResult};
use crate::admin::limits::TEXT_BYTES;
use crate::admin::routes::extract::QueryParams;
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::core::{millis, truncate};
use crate::jobs::{JobRecord, Listing, Queue, State, Substate};
use crate::records::Time;

const JOBS_PER_PAGE: usize = 25;
/// A job's data, result and error are each cut to this many bytes in a list.
pub(super) const LIST_TEXT_BYTES: usize = 200;
/// The overview gets the reasons of this many troubles, since each takes reads of its own.
const REASONS: usize = 40;
/// The overview looks for a repeated attempt among this many running jobs of a type.
const ACTIVE_JOBS_CHECKED: usize = 10;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct QueueParams {
    /// Whether to say why the newest of a type's failed, retrying, stuck and holding jobs are so.
    #[serde(default)]
    reasons: bool,
}

/// Gives the page the counts and the workers of each job type, and the recent throughput.
#[utoipa::path(get, path = "/api/queue", params(QueueParams), responses((status = OK, body = PageData)))]
pub(super) async fn queue_view(
    state: SharedState,
    QueryParams(params): QueryParams<QueueParams>,
) -> JsonResult<PageData> {
    let troubles = [Substate::Retrying, Substate::Stuck, Substate::HoldsSequence].map(ShownState::Substate);
    let troubles = troubles.into_iter().chain([ShownState::State(State::Failed)]);
    let queue = state.queue()?;
    let now = Time::now().millis();
    let mut reasons_left = if params.reasons { REASONS } else { 0 };
    let mut types = Vec::new();
    for TypeHealth { job_type, workers, longest_wait } in TypeHealth::read_all(queue).await? {
        let mut reasons = json!({});
        for trouble in troubles.clone().filter(|trouble| trouble.count_in(&job_type) > 0).take(reasons_left) {
            reasons[trouble.name()] = newest_reason(queue, &job_type.name, trouble).await?.into();
            reasons_left -= 1;
        }
        if reasons_left > 0 && job_type.counts.active > 0 && job_type.count_of(Substate::Retrying) == 0 {
            reasons[State::Active.as_str()] = error_of_repeated_attempt(queue, &job_type.name).await?.into();
            reasons_left -= 1;
        }
        types.push(json!({
            "name": job_type.name,
            "paused": job_type.is_paused,
            "counts": counts_json(&job_type),
            "workers": workers,
            "reader": job_type.reader,
            "longest_wait": longest_wait.map(millis),
            "reasons": reasons,
        }));
    }
    Ok(Json(PageData(json!({ "types": types, "throughput": state.throughput.recent_rates(now), "now": now }))))
}

/// Returns what the type's newest job in that state waits for, or else its error.
async fn newest_reason(queue: &Queue, job_type: &str, state: ShownState) -> Result<Option<String>, ApiError> {
    let listing = state.narrow(Listing::all().of_type(job_type)).newest_first().take(1);
    let job = with_store_timeout(queue.list(listing)).await?.pop();
    let reason = job.and_then(|job| job.waiting.map(|reason| format!("waiting for {reason}")).or(job.error));
    Ok(reason.map(|reason| truncate(&reason, TEXT_BYTES)))
}

/// Returns the last error of a running job whose earlier attempt has failed. A job without a backoff is never delayed,
/// so no count shows that the job is failing. Such jobs have been claimed before, and so tend to be the oldest.
async fn error_of_repeated_attempt(queue: &Queue, job_type: &str) -> Result<Option<String>, ApiError> {
    let oldest = Listing::all().of_type(job_type).in_state(State::Active).take(ACTIVE_JOBS_CHECKED);
    let jobs = with_store_timeout(queue.list(oldest)).await?;
    Ok(jobs
        .into_iter()
        .filter(|job| job.attempts > 0)
        .find_map(|job| job.error)
        .map(|error| truncate(&error, TEXT_BYTES)))
}

/// Gives the page the attempts of each minute of the last day.
#[utoipa::path(get, path = "/api/history", responses((status = OK, body = PageData)))]
pub(super) async fn history_view(state: SharedState) -> JsonResult<PageData> {
    let minutes = with_store_timeout(state.queue()?.history()).await?;
    Ok(Json(PageData(json!({ "minutes": minutes, "now": Time::now().millis() }))))
}

/// Gives the page some jobs, newest first.
///
/// With `after`, they are those that directly follow that id, and `next` leads to newer ones.
#[utoipa::path(
    get,
    path = "/api/jobs",
    params(FilterParams),
    responses((status = OK, body = PageData), (status = TOO_MANY_REQUESTS, body = ErrorResponse)),
)]
pub(super) async fn job_list_view(
    state: SharedState,
    QueryParams(params): QueryParams<FilterParams>,
) -> JsonResult<PageData> {
    let order = if params.after.is_some() { Order::OldestFirst } else { Order::NewestFirst };
    let newest = with_store_timeout(state.queue()?.ids(Listing::all().newest_first().take(1))).await?.pop();
    let convert = |job| job_json(job, LIST_TEXT_BYTES);
    let mut page = search_page(&state, &JobFilter::new(params)?, order, JOBS_PER_PAGE, convert).await?;
    if order == Order::OldestFirst {
        page.found.reverse();
    }
    let now = Time::now().millis();
    Ok(Json(PageData(json!({ "jobs": page.found, "next": page.next, "newest": newest, "now": now }))))
}

/// Counts the jobs that match a filter for a while, and says before which id to go on.
#[utoipa::path(
    get,
    path = "/api/job-count",
    params(FilterParams),
    responses((status = OK, body = PageData), (status = TOO_MANY_REQUESTS, body = ErrorResponse)),
)]
pub(super) async fn job_count_view(
    state: SharedState,
    QueryParams(params): QueryParams<FilterParams>,
) -> JsonResult<PageData> {
    let page = search_page(&state, &JobFilter::new(params)?, Order::NewestFirst, usize::MAX, drop).await?;
    Ok(Json(PageData(json!({ "count": page.found.len(), "next": page.next }))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct IdsParam {
    /// The ids of the jobs, with commas between them.
    ids: String,
}

/// Gives the page the rows of a search again, as their jobs stand now.
#[utoipa::path(get, path = "/api/job-rows", params(IdsParam), responses((status = OK, body = PageData)))]
pub(super) async fn job_rows_view(
    state: SharedState,
    QueryParams(params): QueryParams<IdsParam>,
) -> JsonResult<PageData> {
    let ids: Vec<u64> =
        params.ids.split(',').map(str::parse).collect::<Result<_, _>>().map_err(ApiError::bad_request)?;
    // A search for `#ID` adds that job to a full page.
    if ids.len() > JOBS_PER_PAGE + 1 {
        return Err(ApiError::bad_request(format!("a page has {JOBS_PER_PAGE} jobs, not {}", ids.len())));
    }
    let jobs = with_store_timeout(state.queue()?.records(&ids)).await?;
    let jobs: Vec<_> = jobs.into_iter().map(|job| job_json(job, LIST_TEXT_BYTES)).collect();
    Ok(Json(PageData(json!({ "jobs": jobs, "now": Time::now().millis() }))))
}

/// Returns the job with its data and result as strings, since a browser would round their numbers if they were JSON.
pub(super) fn job_json(mut job: JobRecord, max_bytes: usize) -> Value {
    let (data, result, error) = (std::mem::take(&mut job.data), job.result.take(), job.error.take());
    let mut json = json!(job);
    json["shown_state"] = ShownState::of(&job).name().into();
    json["data"] = truncate(data.get(), max_bytes).into();
    json["is_data_cut"] = (data.get().len() > max_bytes).into();
    json["result"] = result.map(|result| truncate(result.get(), max_bytes)).into();
    json["error"] = error.map(|error| truncate(&error, max_bytes)).into();
    json
}

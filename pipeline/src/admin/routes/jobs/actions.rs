//! The changes that Vert.x Kue has no routes for: cancelling a job, retrying failed jobs, and pausing a type.

use axum::Json;
use futures_util::future::join_all;
use serde::Deserialize;
use utoipa::IntoParams;

use super::filtered_listing;
use super::types::{JobPath, MessageResponse};
use crate::admin::error::{ErrorResponse, JsonResult};
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::state::SharedState;
use crate::jobs::{JobError, Queue, State, limits};

/// Fails a job that has not ended.
#[utoipa::path(
    post,
    path = "/api/jobs/{id}/cancel",
    params(JobPath),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn cancel_job(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
) -> JsonResult<MessageResponse> {
    state.queue()?.cancel(path.id).await?;
    Ok(Json(MessageResponse::new(format!("job {} cancelled", path.id))))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct OptionalTypeParam {
    #[serde(rename = "type")]
    #[param(min_length = 1)]
    job_type: Option<String>,
}

/// Queues all failed jobs again, or those of one type.
///
/// Each job is queued once, even if it fails again meanwhile. Cancelled jobs are left alone, as they are meant not to run.
#[utoipa::path(post, path = "/api/retry-failed", params(OptionalTypeParam), responses((status = OK, body = MessageResponse)))]
pub(super) async fn retry_failed_jobs(
    state: SharedState,
    QueryParams(params): QueryParams<OptionalTypeParam>,
) -> JsonResult<MessageResponse> {
    let queue = state.queue()?;
    let failed = filtered_listing(params.job_type.as_deref(), Some(State::Failed)).newest_first().take(limits::BATCH);
    let mut page = failed.clone();
    let mut count = 0;
    loop {
        let ids = queue.ids(page).await?;
        let Some(&last_id) = ids.last() else { break };
        count += retry_unless_cancelled(queue, &ids).await?;
        page = failed.clone().after(last_id);
    }
    Ok(Json(MessageResponse {
        count: Some(count),
        ..MessageResponse::new(format!("{count} failed jobs queued again"))
    }))
}

/// Retries those of the jobs that are still failed and were not cancelled, and returns how many those were.
async fn retry_unless_cancelled(queue: &Queue, ids: &[u64]) -> Result<u64, JobError> {
    let mut retryable = Vec::new();
    for chunk in ids.chunks(limits::JOBS_PER_READ) {
        let jobs = queue.records(chunk).await?;
        retryable.extend(jobs.iter().filter(|job| !job.is_cancelled()).map(|job| job.id));
    }
    let mut count = 0;
    for result in join_all(retryable.iter().map(|&id| queue.retry_if_in(id, vec![State::Failed]))).await {
        match result {
            Ok(()) => count += 1,
            Err(JobError::NotFound(_) | JobError::WrongState { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(count)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct TypeParam {
    #[serde(rename = "type")]
    #[param(min_length = 1)]
    job_type: String,
}

/// Keeps workers from taking jobs of a type.
#[utoipa::path(post, path = "/api/pause", params(TypeParam), responses((status = OK, body = MessageResponse)))]
pub(super) async fn pause_job_type(
    state: SharedState,
    QueryParams(params): QueryParams<TypeParam>,
) -> JsonResult<MessageResponse> {
    state.queue()?.pause(&params.job_type).await?;
    Ok(Json(MessageResponse::new(format!("{} paused", params.job_type))))
}

/// Lets workers take jobs of a paused type again.
#[utoipa::path(post, path = "/api/resume", params(TypeParam), responses((status = OK, body = MessageResponse)))]
pub(super) async fn resume_job_type(
    state: SharedState,
    QueryParams(params): QueryParams<TypeParam>,
) -> JsonResult<MessageResponse> {
    state.queue()?.resume(&params.job_type).await?;
    Ok(Json(MessageResponse::new(format!("{} resumed", params.job_type))))
}

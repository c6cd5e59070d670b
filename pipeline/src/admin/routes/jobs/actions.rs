//! The changes that Vert.x Kue has no routes for: cancelling a job, retrying failed jobs, and pausing a type.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::types::{JobPath, MessageResponse};
use crate::admin::error::{ErrorResponse, JsonResult};
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::state::SharedState;
use crate::jobs::Selection;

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
/// Each job is queued once, even if it fails again meanwhile. Cancelled jobs are meant not to run, and are left alone.
#[utoipa::path(post, path = "/api/retry-failed", params(OptionalTypeParam), responses((status = OK, body = MessageResponse)))]
pub(super) async fn retry_failed_jobs(
    state: SharedState,
    QueryParams(params): QueryParams<OptionalTypeParam>,
) -> JsonResult<MessageResponse> {
    let mut selection = Selection::all();
    if let Some(job_type) = params.job_type {
        selection = selection.of_type(job_type);
    }
    let count = state.queue()?.retry_all(selection).await?;
    Ok(Json(MessageResponse {
        count: Some(count),
        ..MessageResponse::new(format!("{count} failed jobs queued again"))
    }))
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

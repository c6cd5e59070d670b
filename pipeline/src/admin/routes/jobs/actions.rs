//! The changes that Vert.x Kue has no routes for: cancelling and waking a job, further ways to retry, and pausing a type.

use axum::Json;
use axum::body::Body;
use serde::Deserialize;
use utoipa::IntoParams;

use super::create::parse_json;
use super::types::{ConditionParam, JobPath, MessageResponse, OptionalTypeParam, TypeParam};
use crate::admin::error::{ErrorResponse, JsonResult};
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::state::SharedState;
use crate::admin::transfer::Upload;
use crate::jobs::Selection;

/// Fails a job that has not ended.
#[utoipa::path(
    post,
    path = "/api/jobs/{id}/cancel",
    params(JobPath, ConditionParam),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn cancel_job(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> JsonResult<MessageResponse> {
    condition.on(state.queue()?)?.cancel(path.id).await?;
    Ok(Json(MessageResponse::new(format!("job {} cancelled", path.id))))
}

/// Queues a delayed job now, and ends the sleep of its run.
#[utoipa::path(
    post,
    path = "/api/jobs/{id}/wake",
    params(JobPath, ConditionParam),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn wake_job(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> JsonResult<MessageResponse> {
    condition.on(state.queue()?)?.wake(path.id).await?;
    Ok(Json(MessageResponse::new(format!("job {} woken", path.id))))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct StepParam {
    /// The id of a step that the run has recorded.
    step: String,
}

/// Queues a job again. Its resumable run repeats that step and all components after it.
#[utoipa::path(
    post,
    path = "/api/jobs/{id}/retry-from",
    params(JobPath, StepParam, ConditionParam),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn retry_job_from_step(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
    QueryParams(StepParam { step }): QueryParams<StepParam>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> JsonResult<MessageResponse> {
    condition.on(state.queue()?)?.retry_from(path.id, &step).await?;
    Ok(Json(MessageResponse::new(format!("job {} queued again from {step}", path.id))))
}

/// Queues a job again, with the body as its new data.
#[utoipa::path(
    post,
    path = "/api/jobs/{id}/retry-with",
    params(JobPath, ConditionParam),
    request_body = serde_json::Value,
    responses(
        (status = OK, body = MessageResponse),
        (status = REQUEST_TIMEOUT, body = ErrorResponse),
        (status = CONFLICT, body = ErrorResponse),
        (status = PAYLOAD_TOO_LARGE, body = ErrorResponse),
    ),
)]
pub(in crate::admin::routes) async fn retry_job_with_data(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
    body: Body,
) -> JsonResult<MessageResponse> {
    let upload = Upload::read(body, &state.upload_budget).await?;
    let _permit = state.job_permit().await;
    condition.on(state.queue()?)?.retry_with(path.id, parse_json(&upload.bytes)?).await?;
    Ok(Json(MessageResponse::new(format!("job {} queued again with new data", path.id))))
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

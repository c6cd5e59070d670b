//! Vert.x Kue's routes for statistics and single jobs, with its answers. Automattic's Kue for Node.js has other routes.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use super::types::{
    ConditionParam, JobPath, JobSchema, MessageResponse, StatsResponse, parse_priority, priority_schema, state_schema,
};
use crate::admin::error::{ApiError, ErrorResponse, JsonResult};
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::state::SharedState;
use crate::jobs::{JobError, JobRecord, State};

/// Counts the jobs in each state.
#[utoipa::path(get, path = "/stats", responses((status = OK, body = StatsResponse)))]
pub(super) async fn get_stats(state: SharedState) -> JsonResult<StatsResponse> {
    Ok(Json(state.queue()?.counts().await?.into()))
}

/// Lists the types that have jobs or are paused.
#[utoipa::path(get, path = "/job/types", responses((status = OK, body = Vec<String>)))]
pub(super) async fn list_job_types(state: SharedState) -> JsonResult<Vec<String>> {
    let job_types = state.queue()?.types().await?;
    Ok(Json(job_types.into_iter().map(|job_type| job_type.name).collect()))
}

/// Returns a job.
#[utoipa::path(get, path = "/job/{id}", params(JobPath), responses((status = OK, body = JobSchema)))]
pub(super) async fn get_job(state: SharedState, PathParams(path): PathParams<JobPath>) -> JsonResult<JobRecord> {
    Ok(Json(state.queue()?.record(path.id).await?))
}

/// Returns a job's log, oldest line first.
#[utoipa::path(get, path = "/job/{id}/log", params(JobPath), responses((status = OK, body = Vec<String>)))]
pub(super) async fn get_job_log(state: SharedState, PathParams(path): PathParams<JobPath>) -> JsonResult<Vec<String>> {
    Ok(Json(state.queue()?.log(path.id).await?))
}

/// Removes a job.
#[utoipa::path(
    delete,
    path = "/job/{id}",
    params(JobPath, ConditionParam),
    responses(
        (status = OK, body = MessageResponse),
        (status = NO_CONTENT, description = "There is no such job"),
        (status = CONFLICT, body = ErrorResponse),
    ),
)]
pub(super) async fn remove_job(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> Result<Response, ApiError> {
    match condition.on(state.queue()?)?.remove(path.id).await {
        Ok(()) => Ok(Json(MessageResponse::new(format!("job {} removed", path.id))).into_response()),
        Err(JobError::NotFound(_)) => Ok(StatusCode::NO_CONTENT.into_response()),
        Err(error) => Err(error.into()),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct JobStatePath {
    id: u64,
    #[param(schema_with = state_schema)]
    state: String,
}

/// Moves a job to any state but active.
#[utoipa::path(
    put,
    path = "/job/{id}/state/{state}",
    params(JobStatePath, ConditionParam),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn set_job_state(
    state: SharedState,
    PathParams(path): PathParams<JobStatePath>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> JsonResult<MessageResponse> {
    let queue = state.queue()?;
    let new_state = path.state.parse()?;
    if new_state == State::Active {
        // The job is read so that a missing one is a 404 here too.
        queue.record(path.id).await?;
        return Err(ApiError::new(StatusCode::CONFLICT, "only a worker can make a job active"));
    }
    condition.on(queue)?.set_state(path.id, new_state).await?;
    Ok(Json(MessageResponse::new("job_state_updated")))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct JobPriorityPath {
    id: u64,
    #[param(schema_with = priority_schema)]
    priority: String,
}

/// Changes a job's priority.
#[utoipa::path(
    put,
    path = "/job/{id}/priority/{priority}",
    params(JobPriorityPath, ConditionParam),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn set_job_priority(
    state: SharedState,
    PathParams(path): PathParams<JobPriorityPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> JsonResult<MessageResponse> {
    condition.on(state.queue()?)?.set_priority(path.id, parse_priority(&path.priority)?).await?;
    Ok(Json(MessageResponse::new(format!("job {} priority updated", path.id))))
}

/// Queues a job again, with all its attempts.
#[utoipa::path(
    post,
    path = "/inactive/{id}",
    params(JobPath, ConditionParam),
    responses((status = OK, body = MessageResponse), (status = CONFLICT, body = ErrorResponse)),
)]
pub(super) async fn retry_job(
    state: SharedState,
    PathParams(path): PathParams<JobPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
) -> JsonResult<MessageResponse> {
    condition.on(state.queue()?)?.retry(path.id).await?;
    Ok(Json(MessageResponse::new(format!("job {} restart", path.id))))
}

//! Sends a signal to a job, which is addressed by its id or by its idempotency key.

use axum::Json;
use axum::body::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::IntoParams;

use super::create::{parse_json, without_byte_order_mark};
use super::types::{ConditionParam, MessageResponse};
use crate::admin::error::{ErrorResponse, JsonResult};
use crate::admin::routes::extract::{PathParams, QueryParams};
use crate::admin::state::SharedState;
use crate::admin::transfer::Upload;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(in crate::admin::routes) struct SignalPath {
    /// The job's id.
    id: u64,
    /// The signal's name.
    name: String,
}

/// Sends a signal to a job that has not ended.
///
/// The body is the signal's value, and an empty body stands for null. A repeated signal changes nothing.
#[utoipa::path(
    post,
    path = "/api/jobs/{id}/signals/{name}",
    params(SignalPath, ConditionParam),
    request_body = Option<serde_json::Value>,
    responses(
        (status = OK, body = MessageResponse),
        (status = REQUEST_TIMEOUT, body = ErrorResponse),
        (status = CONFLICT, body = ErrorResponse),
        (status = PAYLOAD_TOO_LARGE, body = ErrorResponse),
    ),
)]
pub(in crate::admin::routes) async fn signal_job(
    state: SharedState,
    PathParams(path): PathParams<SignalPath>,
    QueryParams(condition): QueryParams<ConditionParam>,
    body: Body,
) -> JsonResult<MessageResponse> {
    let upload = Upload::read(body, &state.upload_budget).await?;
    let _permit = state.job_permit().await;
    condition.check(&state.queue()?.record(path.id).await?)?;
    send(&state, path.id, &path.name, &upload.bytes).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(in crate::admin::routes) struct NamePath {
    /// The signal's name.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(in crate::admin::routes) struct KeyParams {
    #[serde(rename = "type")]
    #[param(min_length = 1)]
    job_type: String,
    /// The idempotency key that the job was saved with.
    #[param(min_length = 1)]
    key: String,
}

/// Sends a signal to the job that has a type and an idempotency key.
///
/// The body is the signal's value, and an empty body stands for null. A repeated signal changes nothing.
#[utoipa::path(
    post,
    path = "/api/signals/{name}",
    params(NamePath, KeyParams),
    request_body = Option<serde_json::Value>,
    responses(
        (status = OK, body = MessageResponse),
        (status = REQUEST_TIMEOUT, body = ErrorResponse),
        (status = CONFLICT, body = ErrorResponse),
        (status = PAYLOAD_TOO_LARGE, body = ErrorResponse),
    ),
)]
pub(in crate::admin::routes) async fn signal_job_by_key(
    state: SharedState,
    PathParams(path): PathParams<NamePath>,
    QueryParams(params): QueryParams<KeyParams>,
    body: Body,
) -> JsonResult<MessageResponse> {
    let upload = Upload::read(body, &state.upload_budget).await?;
    let _permit = state.job_permit().await;
    let id = state.queue()?.require_key(&params.job_type, &params.key).await?;
    send(&state, id, &path.name, &upload.bytes).await
}

async fn send(state: &SharedState, id: u64, name: &str, body: &[u8]) -> JsonResult<MessageResponse> {
    let value: &RawValue = match without_byte_order_mark(body).trim_ascii() {
        [] => RawValue::NULL,
        json => parse_json(json)?,
    };
    state.queue()?.signal(id, name, value).await?;
    Ok(Json(MessageResponse { id: Some(id), ..MessageResponse::new(format!("job {id} signalled")) }))
}

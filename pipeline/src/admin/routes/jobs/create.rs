//! `PUT /job`: saves a job.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::types::{BackoffSchema, MessageResponse, parse_priority, upper_case_priority_schema};
use crate::Backoff;
use crate::admin::error::{ApiError, ErrorResponse};
use crate::admin::state::SharedState;
use crate::admin::transfer::Upload;
use crate::core::misspelt;
use crate::jobs::{Priority, TraceContext};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The fields of a [`NewJobRequest`] whose misspellings are refused. `sequence`, `group` and `continue_after_failure`
/// are not among them, because clients send fields of their own such as `group_id`.
const SPELL_CHECKED_FIELDS: [&str; 9] =
    ["type", "data", "priority", "delay", "max_attempts", "backoff", "ttl", "removeOnComplete", "idempotency_key"];

/// A job to save.
#[derive(ToSchema)]
#[schema(as = NewJob)]
struct NewJobRequest<'a> {
    #[schema(rename = "type", min_length = 1)]
    job_type: String,
    #[schema(value_type = Value)]
    data: &'a RawValue,
    #[schema(schema_with = upper_case_priority_schema)]
    priority: Option<Priority>,
    /// The milliseconds before the job may run. The default is 0.
    delay: Option<u64>,
    /// The milliseconds that one run may take. By default there is no limit.
    ttl: Option<u64>,
    /// How many runs the job gets. The default is 1.
    #[schema(minimum = 1)]
    max_attempts: Option<u32>,
    #[schema(value_type = Option<BackoffSchema>)]
    backoff: Option<Backoff>,
    #[schema(rename = "removeOnComplete")]
    remove_on_complete: Option<bool>,
    /// The key of a sequence. The jobs of one type and key run one at a time, in the order in which they were saved.
    /// A number is taken as its text.
    #[schema(min_length = 1)]
    sequence: Option<String>,
    /// Whether the rest of the sequence goes on if this job fails for good. The default is false.
    continue_after_failure: Option<bool>,
    /// The key of a group. Within a priority, workers take from the groups in turn. A number is taken as its text.
    #[schema(min_length = 1)]
    group: Option<String>,
    /// While the store has a job of this type with this key, that job's id is returned, and no other is saved. A number
    /// is taken as its text.
    #[schema(min_length = 1)]
    idempotency_key: Option<String>,
}

/// Saves a job.
///
/// The job's attempts continue the trace in the headers `traceparent` and `tracestate`.
#[utoipa::path(
    put,
    path = "/job",
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "The same as `idempotency_key`")),
    request_body = NewJobRequest,
    responses(
        (status = CREATED, body = MessageResponse),
        (status = REQUEST_TIMEOUT, body = ErrorResponse),
        (status = PAYLOAD_TOO_LARGE, body = ErrorResponse),
    ),
)]
pub(in crate::admin::routes) async fn create_job(
    state: SharedState,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<MessageResponse>), ApiError> {
    let upload = Upload::read(body, &state.upload_budget).await?;
    let _permit = state.job_permit().await;
    let request = NewJobRequest::parse(&upload.bytes)?;
    let mut job = state
        .queue()?
        .job(request.job_type, request.data)
        .priority(request.priority.unwrap_or_default())
        .delay(Duration::from_millis(request.delay.unwrap_or(0)))
        .ttl(Duration::from_millis(request.ttl.unwrap_or(0)))
        .attempts(request.max_attempts.unwrap_or(1))
        .trace(TraceContext::from_headers(|name| headers.get(name)?.to_str().ok()));
    if let Some(key) = idempotency_key(&headers, request.idempotency_key)? {
        job = job.idempotency_key(key);
    }
    if let Some(backoff) = request.backoff {
        job = job.backoff(backoff);
    }
    if request.remove_on_complete == Some(true) {
        job = job.remove_on_complete();
    }
    if let Some(key) = request.sequence {
        job = job.sequence(key);
    }
    if request.continue_after_failure == Some(true) {
        job = job.continue_after_failure();
    }
    if let Some(key) = request.group {
        job = job.group(key);
    }
    let id = job.save().await?.id();
    Ok((StatusCode::CREATED, Json(MessageResponse { id: Some(id), ..MessageResponse::new("job created") })))
}

/// Returns the key that the header or the body gives. The header's value may be in quotes, as the IETF draft writes it.
fn idempotency_key(headers: &HeaderMap, in_body: Option<String>) -> Result<Option<String>, ApiError> {
    let Some(header) = headers.get("idempotency-key") else { return Ok(in_body) };
    let text =
        str::from_utf8(header.as_bytes()).map_err(|_| ApiError::bad_request("`Idempotency-Key` is not UTF-8"))?;
    let key = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    if in_body.is_some_and(|other| other != key) {
        return Err(ApiError::bad_request("`Idempotency-Key` and `idempotency_key` differ"));
    }
    Ok(Some(key.to_owned()))
}

impl<'a> NewJobRequest<'a> {
    /// Parses the body field by field, so that an error names its field and a misspelt field is noticed.
    fn parse(body: &'a [u8]) -> Result<Self, ApiError> {
        let fields: RawFields<'a> = serde_json::from_slice(without_byte_order_mark(body))
            .map_err(|error| ApiError::bad_request(format!("the body is no JSON object: {error}")))?;
        check_unknown_fields(&fields)?;
        Ok(Self {
            job_type: parse_field(&fields, "type")?.ok_or_else(|| ApiError::bad_request("`type` is missing"))?,
            data: fields.get("data").ok_or_else(|| ApiError::bad_request("`data` is missing"))?,
            priority: match parse_field(&fields, "priority")? {
                Some(Value::String(name)) => Some(parse_priority(&name)?),
                Some(number) => Some(parse_priority(&number.to_string())?),
                None => None,
            },
            delay: parse_field(&fields, "delay")?,
            ttl: parse_field(&fields, "ttl")?,
            max_attempts: parse_field(&fields, "max_attempts")?,
            backoff: parse_field(&fields, "backoff")?,
            remove_on_complete: parse_field(&fields, "removeOnComplete")?,
            sequence: parse_key(&fields, "sequence")?,
            continue_after_failure: parse_field(&fields, "continue_after_failure")?,
            group: parse_key(&fields, "group")?,
            idempotency_key: parse_key(&fields, "idempotency_key")?,
        })
    }
}

/// Checks that a body is any JSON value, and returns its text.
pub(super) fn parse_json(body: &[u8]) -> Result<&RawValue, ApiError> {
    serde_json::from_slice(without_byte_order_mark(body))
        .map_err(|error| ApiError::bad_request(format!("the body is no JSON: {error}")))
}

pub(super) fn without_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body)
}

/// The fields of a JSON object, each still as text.
type RawFields<'a> = BTreeMap<String, &'a RawValue>;

/// Refuses a field that looks like a mistake. Other unknown fields are ignored, so a job that was read can be sent
/// back.
fn check_unknown_fields(fields: &RawFields<'_>) -> Result<(), ApiError> {
    for key in fields.keys() {
        // `state` and short names such as `id` belong to the server, though they are spelled much like known fields.
        if SPELL_CHECKED_FIELDS.contains(&key.as_str()) || key.len() <= 3 || key == "state" {
            continue;
        }
        if let Some(meant) = misspelt(key, SPELL_CHECKED_FIELDS)
            && !fields.contains_key(meant)
        {
            return Err(ApiError::bad_request(format!("a job has no `{key}`; did you mean `{meant}`?")));
        }
    }
    if fields.contains_key("options") {
        return Err(ApiError::bad_request("a job has no `options`; its settings stand beside `type` and `data`"));
    }
    Ok(())
}

/// Parses a field that holds a key, which is a string or a number.
fn parse_key(fields: &RawFields<'_>, name: &str) -> Result<Option<String>, ApiError> {
    match parse_field(fields, name)? {
        // The raw text keeps all digits of a large number.
        Some(Value::Number(_)) => Ok(Some(fields[name].get().to_owned())),
        _ => parse_field(fields, name),
    }
}

/// Parses one field, or returns `None` if it is missing or null.
fn parse_field<T: DeserializeOwned>(fields: &RawFields<'_>, key: &str) -> Result<Option<T>, ApiError> {
    let Some(raw) = fields.get(key) else { return Ok(None) };
    // Going through a `Value` keeps a position within the field out of the error, where it would mislead.
    serde_json::from_str(raw.get())
        .and_then(serde_json::from_value)
        .map_err(|error| ApiError::bad_request(format!("`{key}`: {error}")))
}

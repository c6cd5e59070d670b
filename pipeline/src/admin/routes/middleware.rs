//! The checks that a request passes before it reaches its handler.

use axum::extract::Request;
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::admin::error::ApiError;
use crate::admin::state::SharedState;

/// The headers of every response.
const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Refuses a request with a foreign `Host` or `Origin`, and adds the [`SECURITY_HEADERS`] to every response.
pub(super) async fn reject_other_sites(state: SharedState, request: Request, next: Next) -> Response {
    state.ensure_job_event_task();
    let mut response = match state.access.check_site(&request) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

/// Refuses a request that lacks the dashboard's token, if the dashboard has one.
pub(super) async fn require_token(state: SharedState, request: Request, next: Next) -> Response {
    if let Err(error) = state.access.check_token(&request) {
        return ([("www-authenticate", "Bearer")], error).into_response();
    }
    next.run(request).await
}

/// Refuses a request that would change something, if the dashboard is read-only.
pub(super) async fn enforce_read_only(state: SharedState, request: Request, next: Next) -> Result<Response, ApiError> {
    if state.is_read_only && !request.method().is_safe() {
        return Err(ApiError::forbidden("this dashboard is read-only"));
    }
    Ok(next.run(request).await)
}

/// Bounds how many requests about jobs are worked on at once.
pub(super) async fn hold_job_permit(state: SharedState, request: Request, next: Next) -> Response {
    let _permit = state.job_permit().await;
    next.run(request).await
}

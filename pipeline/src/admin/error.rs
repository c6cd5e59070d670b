//! The error that a request is answered with.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::core::truncate;
use crate::jobs::JobError;

/// A message is cut to this many bytes, since it may quote a request's body.
const MAX_MESSAGE_BYTES: usize = 8 << 10;

/// The result of a handler that answers in JSON.
pub(super) type JsonResult<T> = Result<Json<T>, ApiError>;

/// An HTTP error status with a message, which the client gets as an [`ErrorResponse`].
#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    message: String,
}

/// The body of every error.
#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub(super) struct ErrorResponse {
    /// What went wrong.
    error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn too_many_requests(kind: &str, limit: usize) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, format!("there are already {limit} {kind}, which is the limit"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorResponse { error: truncate(&self.message, MAX_MESSAGE_BYTES) })).into_response()
    }
}

impl From<JobError> for ApiError {
    fn from(error: JobError) -> Self {
        let status = match error {
            JobError::Invalid(_) => StatusCode::BAD_REQUEST,
            JobError::NotFound(_) | JobError::KeyNotFound { .. } | JobError::ScheduleNotFound(_) => {
                StatusCode::NOT_FOUND
            }
            JobError::WrongState { .. } | JobError::Changed(_) | JobError::TooManySignals(_) => StatusCode::CONFLICT,
            JobError::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

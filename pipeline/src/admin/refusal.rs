//! Errors as responses.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::core::cut;
use crate::jobs::JobError;

/// A message is cut to this many bytes, since it may quote a request's body.
const MESSAGE_BYTES: usize = 8 << 10;

pub(super) type Reply<T = serde_json::Value> = Result<Json<T>, Refusal>;

pub(super) struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn bad(problem: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, problem.to_string())
    }

    pub fn not_found(problem: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, problem.to_string())
    }

    pub fn forbidden(problem: impl ToString) -> Self {
        Self(StatusCode::FORBIDDEN, problem.to_string())
    }

    pub fn too_many(what: &str, limit: usize) -> Self {
        Self(StatusCode::TOO_MANY_REQUESTS, format!("there are already {limit} {what}, which is the limit"))
    }
}

pub(super) fn message(text: impl ToString) -> Reply {
    Ok(Json(json!({ "message": text.to_string() })))
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": cut(&self.1, MESSAGE_BYTES) }))).into_response()
    }
}

impl From<JobError> for Refusal {
    fn from(error: JobError) -> Self {
        let status = match error {
            JobError::Invalid(_) => StatusCode::BAD_REQUEST,
            JobError::NotFound(_) => StatusCode::NOT_FOUND,
            JobError::WrongState { .. } => StatusCode::CONFLICT,
            JobError::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, error.to_string())
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Refusal {
            fn from(rejection: $rejection) -> Self {
                Self(rejection.status(), rejection.body_text())
            }
        }
    )*};
}

from_rejections!(PathRejection, QueryRejection);

macro_rules! extractors {
    ($($name:ident),*) => {$(
        /// Axum's, but it is refused in JSON.
        pub(super) struct $name<T>(pub T);

        impl<T: serde::de::DeserializeOwned + Send, S: Send + Sync> axum::extract::FromRequestParts<S> for $name<T> {
            type Rejection = Refusal;

            async fn from_request_parts(parts: &mut axum::http::request::Parts, state: &S) -> Result<Self, Refusal> {
                Ok(Self(axum::extract::$name::from_request_parts(parts, state).await?.0))
            }
        }
    )*};
}

extractors!(Path, Query);

/// Parameters of a path are taken by name, since the prefix that it is mounted under may have some too.
#[derive(serde::Deserialize)]
pub(super) struct Id {
    pub id: u64,
}

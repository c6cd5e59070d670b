//! Extractors that work like axum's, but report bad input as an [`ApiError`], so that every error is JSON.

use axum::extract::{self, FromRequestParts};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::admin::error::ApiError;

/// Extracts the parameters of the path.
///
/// `T` should take them by name, since the prefix that the router is mounted under may have parameters too.
pub(super) struct PathParams<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for PathParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        Ok(Self(extract::Path::from_request_parts(parts, state).await?.0))
    }
}

/// Extracts the parameters of the query string.
pub(super) struct QueryParams<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        Ok(Self(extract::Query::from_request_parts(parts, state).await?.0))
    }
}

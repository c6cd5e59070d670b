//! The routes about the dashboard itself: `GET /health` and `GET /api/about`.

use std::time::Duration;

use axum::Json;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;
use utoipa::ToSchema;

use super::jobs::STORE_TIMEOUT;
use super::page::PageData;
use super::query_events;
use crate::admin::error::{ApiError, JsonResult};
use crate::admin::state::SharedState;

/// How long `/api/about` waits for the store. After 3 seconds, the page would take the server itself for hung.
const PAGE_PATIENCE: Duration = Duration::from_secs(2);

/// The answer of a healthy dashboard.
#[derive(Serialize, ToSchema)]
#[schema(as = Health)]
pub(super) struct HealthResponse {
    /// Always `ok`.
    status: &'static str,
}

/// Checks that the job store answers, and that no workflow has failed.
///
/// This route needs no token, so its errors give no details.
#[utoipa::path(get, path = "/health", security(), responses((status = OK, body = HealthResponse)))]
pub(super) async fn health(state: SharedState) -> JsonResult<HealthResponse> {
    if is_store_down(&state, STORE_TIMEOUT).await {
        return Err(ApiError::unavailable("the job store is unavailable"));
    }
    if state.workflows.iter().any(|(_, monitor)| monitor.summary().error.is_some()) {
        return Err(ApiError::unavailable("a workflow has failed"));
    }
    Ok(Json(HealthResponse { status: "ok" }))
}

async fn is_store_down(state: &SharedState, patience: Duration) -> bool {
    let Some(queue) = &state.queue else { return false };
    // Any cheap read shows that the store answers, so the job type `health` need not exist.
    !matches!(timeout(patience, queue.counts_of("health")).await, Ok(Ok(_)))
}

/// Tells the page what this dashboard can do, and whether the job store answers.
#[utoipa::path(get, path = "/api/about", responses((status = OK, body = PageData)))]
pub(super) async fn about(state: SharedState) -> Json<PageData> {
    Json(PageData(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "read_only": state.is_read_only,
        "has_jobs": state.queue.is_some(),
        "query_events": query_events::families(),
        "is_store_down": is_store_down(&state, PAGE_PATIENCE).await,
    })))
}

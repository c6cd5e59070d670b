//! The HTTP routes: their handlers, and the middleware around them.
//!
//! [`router`] is the one place that lists the routes and says which middleware guards each. A handler takes the shared
//! [`AppState`] and returns a response or an [`ApiError`]. It also carries its own `#[utoipa::path]` description, and
//! [`openapi`] collects those into `/openapi.json`. The first paragraph of a handler's doc comment is its summary there.
//!
//! Terms:
//! - The *page* is the dashboard's web application. The *token* is the secret that clients send as a bearer token.
//! - A *permit* is one of a limited number of places for requests of one kind. `admin/limits.rs` has the numbers.
//! - A *run* is one execution of a pipeline, and a *call* is one use of a component (a step or a sink) in a run.
//! - A *workflow* is a graph of *tasks* that processes a stream. Its input is divided into *partitions*, a *checkpoint*
//!   saves its state, and a task's *watermark* says how far it has got in the times of its records.
//! - The *event log* is the job store's numbered list of what has happened to jobs. It keeps only the newest events.
//! - A *live query* reads the *event bus*, which carries the events of runs, calls and jobs within this process.

mod events;
mod exposition;
mod extract;
mod jobs;
mod metrics;
mod middleware;
mod openapi;
mod page;
mod pipelines;
mod query;
mod query_events;
mod sse;
mod status;
mod streams;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post, put};

use super::error::ApiError;
use super::state::AppState;
use super::transfer;

/// Builds the router. Each layer applies only to the routes that were added before it.
pub(super) fn router(state: Arc<AppState>) -> Router {
    state.ensure_job_event_task();
    jobs::routes_without_body()
        .route_layer(from_fn_with_state(state.clone(), middleware::hold_job_permit))
        // These handlers take their permits themselves, once the body has arrived.
        .route("/job", put(jobs::create::create_job))
        .route("/api/jobs/{id}/retry-with", post(jobs::actions::retry_job_with_data))
        .route("/api/jobs/{id}/signals/{name}", post(jobs::signals::signal_job))
        .route("/api/signals/{name}", post(jobs::signals::signal_job_by_key))
        .route_layer(from_fn_with_state(state.clone(), middleware::enforce_read_only))
        .route("/api/pipelines", get(pipelines::list_pipelines))
        .route("/api/pipelines/{index}/runs", get(pipelines::list_runs))
        .route("/api/runs/{uid}", get(pipelines::get_run))
        .route("/api/about", get(status::about))
        .route("/api/streams", get(streams::list_streams))
        .route("/api/query", post(query::live_query))
        .route("/events", get(events::subscribe))
        .route("/metrics", get(metrics::scrape))
        .route_layer(from_fn_with_state(state.clone(), middleware::require_token))
        .route("/health", get(status::health))
        .route("/openapi.json", get(openapi::document))
        .merge(page::routes())
        .fallback(async || ApiError::not_found("there is no such route; `openapi.json` lists them"))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method")
        })
        .layer(from_fn_with_state(state.clone(), middleware::reject_other_sites))
        .layer(from_fn_with_state(state.response_budget.clone(), transfer::limit_response))
        .with_state(state)
}

//! The routes over the job queue.
//!
//! [`kue`], [`create`], [`range`] and [`search`] are the routes of Vert.x Kue, with its answers. [`actions`],
//! [`signals`], [`bulk`], [`schedules`] and [`ordering`] have what Kue lacks. [`views`], [`detail`], [`failures`] and
//! [`workers`] have the data for the page, which selects jobs by a [`filter`] and shows them in its own [`states`]. Each
//! handler calls the [`Queue`](crate::jobs::Queue) directly. [`types`] has the parameters and bodies that they share,
//! [`health`] reads the figures of each job type, and [`array`](mod@array) streams long lists.
//!
//! Terms:
//! - *Vert.x Kue* is a job queue for the JVM. This API copies its routes, so that its clients work unchanged.
//! - The *page* is the dashboard's web application.
//! - A *listing* selects jobs by type and state, in the order of their ids. An *inactive* job waits for a worker.
//! - A *permit* is one of a limited number of places for requests of one kind.
//! - A *budget* is the memory that large bodies may take together, and a *reservation* is one body's share of it.

pub(super) mod actions;
mod array;
pub(super) mod bulk;
pub(super) mod create;
pub(super) mod detail;
pub(super) mod failures;
mod filter;
pub(super) mod health;
pub(super) mod kue;
pub(super) mod ordering;
pub(super) mod range;
pub(super) mod schedules;
pub(super) mod search;
pub(super) mod signals;
pub(super) mod states;
mod types;
pub(super) mod views;
pub(super) mod workers;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post, put};
use tokio::time::timeout;

use crate::admin::error::ApiError;
use crate::admin::state::AppState;
use crate::jobs::{JobError, Listing, State};

pub(super) const STORE_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns all routes over jobs that read no body.
pub(super) fn routes_without_body() -> Router<Arc<AppState>> {
    Router::new()
        .route("/stats", get(kue::get_stats))
        .route("/job/types", get(kue::list_job_types))
        .route("/job/search/{text}", get(search::search_jobs))
        .route("/job/{id}", get(kue::get_job).delete(kue::remove_job))
        .route("/job/{id}/log", get(kue::get_job_log))
        .route("/job/{id}/state/{state}", put(kue::set_job_state))
        .route("/job/{id}/priority/{priority}", put(kue::set_job_priority))
        .route("/inactive/{id}", post(kue::retry_job))
        // A job type can have any name, even `to`, so the router cannot tell these forms apart. The handler does.
        .route("/jobs/{a}/{b}/{c}", get(range::dispatch))
        .route("/jobs/{a}/{b}/{c}/{d}", get(range::dispatch))
        .route("/jobs/{a}/{b}/{c}/{d}/{e}", get(range::dispatch))
        .route("/jobs/{a}/{b}/{c}/{d}/{e}/{f}", get(range::dispatch))
        .route("/api/queue", get(views::queue_view))
        .route("/api/jobs", get(views::job_list_view))
        .route("/api/job-count", get(views::job_count_view))
        .route("/api/job-rows", get(views::job_rows_view))
        .route("/api/history", get(views::history_view))
        .route("/api/failures", get(failures::failures_view))
        .route("/api/workers", get(workers::workers_view))
        .route("/api/job-type", get(ordering::job_type_view))
        .route("/api/limits", put(ordering::set_limits))
        .route("/api/schedules", get(schedules::schedules_view))
        .route("/api/schedules/fire", post(schedules::fire_schedule))
        .route("/api/schedules/pause", post(schedules::pause_schedule))
        .route("/api/schedules/resume", post(schedules::resume_schedule))
        .route("/api/selected-jobs/{action}", post(bulk::change_selected_jobs))
        .route("/api/matching-jobs/{action}", post(bulk::change_matching_jobs))
        .route("/api/jobs/{id}", get(detail::job_view))
        .route("/api/jobs/{id}/wake", post(actions::wake_job))
        .route("/api/jobs/{id}/retry-from", post(actions::retry_job_from_step))
        .route("/api/jobs/{id}/cancel", post(actions::cancel_job))
        .route("/api/retry-failed", post(actions::retry_failed_jobs))
        .route("/api/pause", post(actions::pause_job_type))
        .route("/api/resume", post(actions::resume_job_type))
}

/// Returns a listing of all jobs, narrowed to the type and the state if they are given.
fn filtered_listing(job_type: Option<&str>, state: Option<State>) -> Listing {
    let mut listing = Listing::all();
    if let Some(job_type) = job_type {
        listing = listing.of_type(job_type);
    }
    if let Some(state) = state {
        listing = listing.in_state(state);
    }
    listing
}

/// Fails a read after [`STORE_TIMEOUT`], for clients that would rather hear of an outage than wait for its end.
pub(super) async fn with_store_timeout<T>(read: impl Future<Output = Result<T, JobError>>) -> Result<T, ApiError> {
    match timeout(STORE_TIMEOUT, read).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(ApiError::unavailable(format!(
            "the job store has not answered for {} seconds",
            STORE_TIMEOUT.as_secs()
        ))),
    }
}

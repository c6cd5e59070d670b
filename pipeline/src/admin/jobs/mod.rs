//! The routes over the job queue.

mod array;
mod board;
mod create;
mod kue;
mod range;
mod search;
mod throughput;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::put;
pub(super) use throughput::{Throughput, described, follow};
use tokio::time::timeout;

use super::hub::Hub;
use super::refusal::Refusal;
use crate::jobs::{JobError, Listing, State};

/// The routes that take no body.
pub(super) fn routes() -> Router<Arc<Hub>> {
    kue::routes().merge(board::routes())
}

/// The routes that take a body. Each takes its [turn](Hub::turn) itself, once the body has arrived.
pub(super) fn upload_routes() -> Router<Arc<Hub>> {
    Router::new().route("/job", put(create::create))
}

fn listing(job_type: Option<&str>, state: Option<State>) -> Listing {
    state.into_iter().fold(job_type.into_iter().fold(Listing::all(), Listing::of_type), Listing::in_state)
}

/// For a read that someone watches, who would rather hear of an outage than wait for its end.
pub(super) async fn promptly<T>(read: impl Future<Output = Result<T, JobError>>) -> Result<T, Refusal> {
    let late = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "the job store has not answered for 5 seconds".into());
    Ok(timeout(Duration::from_secs(5), read).await.map_err(late)??)
}

//! The routes over the job queue.

mod board;
mod create;
mod kue;
mod range;
mod search;
mod throughput;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use tokio::time::timeout;

pub(super) use board::by_type;
pub(super) use throughput::{Throughput, described, follow};

use super::hub::Hub;
use super::limits::BODY_BYTES;
use super::refusal::Refusal;
use crate::jobs::{JobError, Listing, State};

pub(super) fn routes() -> Router<Arc<Hub>> {
    kue::routes().merge(board::routes())
}

fn listing(job_type: Option<&str>, state: Option<State>) -> Listing {
    state.into_iter().fold(job_type.into_iter().fold(Listing::all(), Listing::of_type), Listing::in_state)
}

/// For a read that someone watches, who would rather hear of an outage than wait for its end.
pub(super) async fn promptly<T>(read: impl Future<Output = Result<T, JobError>>) -> Result<T, Refusal> {
    let late = |_| Refusal(StatusCode::SERVICE_UNAVAILABLE, "the job store has not answered for 5 seconds".into());
    Ok(timeout(Duration::from_secs(5), read).await.map_err(late)??)
}

pub(super) async fn body(request: Request) -> Result<Bytes, Refusal> {
    match timeout(Duration::from_secs(30), Bytes::from_request(request, &())).await {
        Ok(Err(refused)) if refused.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            Err(Refusal(refused.status(), format!("the body is over the limit of {BODY_BYTES} bytes")))
        }
        Ok(read) => Ok(read?),
        Err(_) => Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the body took over 30 seconds".into())),
    }
}

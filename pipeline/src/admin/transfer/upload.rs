//! Reads a request's body, within limits on its size and its time.

use std::sync::Arc;

use axum::body::{BodyDataStream, Bytes, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::{Budget, Reservation};
use crate::admin::hub::Hub;
use crate::admin::limits::{BODY_BYTES, CLIENT_TIMEOUT, SMALL_BODY_BYTES};
use crate::admin::refusal::Refusal;

/// The whole body of a request. It counts against the budget for uploads until it is dropped.
pub(in crate::admin) struct Upload {
    pub bytes: Vec<u8>,
    _reservation: Option<Reservation>,
}

impl FromRequest<Arc<Hub>> for Upload {
    type Rejection = Refusal;

    async fn from_request(request: Request, hub: &Arc<Hub>) -> Result<Self, Refusal> {
        let announced = request.body().size_hint().upper().and_then(|bytes| usize::try_from(bytes).ok());
        let most_bytes = announced.unwrap_or(BODY_BYTES).min(BODY_BYTES);
        let mut chunks = request.into_body().into_data_stream();
        let mut deadline = Instant::now() + CLIENT_TIMEOUT;
        let mut bytes = Vec::new();
        let mut reservation = None;
        loop {
            let next = next_chunk(&mut chunks, reservation.is_some().then_some(&hub.uploads));
            let Some(chunk) = timeout_at(deadline, next).await.map_err(|_| too_slow())?? else {
                return Ok(Self { bytes, _reservation: reservation });
            };
            let length = bytes.len() + chunk.len();
            if length > BODY_BYTES {
                let problem = format!("the body is over the limit of {BODY_BYTES} bytes");
                return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, problem));
            }
            // Room for the whole body is taken at once, since uploads that each held a part could wait for each other.
            if length > SMALL_BODY_BYTES && reservation.is_none() {
                let waiting_since = Instant::now();
                reservation = Some(hub.uploads.reserve(most_bytes).await);
                deadline += waiting_since.elapsed();
                bytes.reserve_exact(most_bytes.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
    }
}

/// Waits for more of the body. An upload that holds a part of a budget must not stall while others wait for it.
async fn next_chunk(chunks: &mut BodyDataStream, held: Option<&Budget>) -> Result<Option<Bytes>, Refusal> {
    let chunk = match held {
        None => chunks.next().await,
        Some(budget) => tokio::select! {
            biased;
            chunk = chunks.next() => chunk,
            () = budget.stall_timeout() => {
                return Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the rest of the body did not arrive".into()));
            }
        },
    };
    chunk.transpose().map_err(|error| Refusal::bad(format!("the body cannot be read: {error}")))
}

fn too_slow() -> Refusal {
    Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body took over {} seconds", CLIENT_TIMEOUT.as_secs()))
}

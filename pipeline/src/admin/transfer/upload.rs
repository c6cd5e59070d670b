//! Reads a request's body, within limits on its size and its time.

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::budget::{MemoryBudget, Reservation};
use crate::admin::error::ApiError;
use crate::admin::limits::{BODY_BYTES, CLIENT_TIMEOUT, SMALL_BODY_BYTES};

/// The whole body of a request. It counts against the budget for uploads until it is dropped.
pub(in crate::admin) struct Upload {
    pub bytes: Vec<u8>,
    _reservation: Option<Reservation>,
}

impl Upload {
    /// Reads the body to its end. Fails with a 413 if it is too large, and with a 408 if the client is too slow.
    pub async fn read(body: Body, budget: &MemoryBudget) -> Result<Self, ApiError> {
        let announced = body.size_hint().upper().and_then(|bytes| usize::try_from(bytes).ok());
        let max_bytes = announced.unwrap_or(BODY_BYTES).min(BODY_BYTES);
        let mut chunks = body.into_data_stream();
        let mut deadline = Instant::now() + CLIENT_TIMEOUT;
        let mut bytes = Vec::new();
        let mut reservation = None;
        loop {
            let next = next_chunk(&mut chunks, reservation.is_some().then_some(budget));
            let Some(chunk) = timeout_at(deadline, next).await.map_err(|_| too_slow())?? else {
                return Ok(Self { bytes, _reservation: reservation });
            };
            let length = bytes.len() + chunk.len();
            if length > BODY_BYTES {
                let problem = format!("the body is over the limit of {BODY_BYTES} bytes");
                return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
            }
            // Room for the whole body is taken at once, since uploads that each held a part could wait for each other.
            if length > SMALL_BODY_BYTES && reservation.is_none() {
                let waiting_since = Instant::now();
                reservation = Some(budget.reserve(max_bytes).await);
                deadline += waiting_since.elapsed();
                bytes.reserve_exact(max_bytes.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
    }
}

/// Waits for more of the body. An upload that holds a part of a budget must not stall while others wait for it.
async fn next_chunk(chunks: &mut BodyDataStream, held: Option<&MemoryBudget>) -> Result<Option<Bytes>, ApiError> {
    let chunk = match held {
        None => chunks.next().await,
        Some(budget) => tokio::select! {
            biased;
            chunk = chunks.next() => chunk,
            () = budget.stall_timeout() => {
                return Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "the rest of the body did not arrive"));
            }
        },
    };
    chunk.transpose().map_err(|error| ApiError::bad_request(format!("the body cannot be read: {error}")))
}

fn too_slow() -> ApiError {
    ApiError::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {} seconds", CLIENT_TIMEOUT.as_secs()))
}

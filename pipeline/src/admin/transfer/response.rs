//! Hands responses to the server in small chunks, and drops those that nobody reads.
//!
//! A server stops polling a body while its client does not read, so a body cannot time itself out. A task therefore
//! owns each large or streamed body, and passes it on through a channel.

use std::io;
use std::sync::Arc;

use axum::BoxError;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::budget::{MemoryBudget, Reservation};
use crate::admin::limits::{CLIENT_TIMEOUT, SMALL_BODY_BYTES};

const CHUNK_BYTES: usize = 32 << 10;

/// The middleware that bounds the memory of responses, and the time for which a client can leave one unread.
pub(in crate::admin) async fn limit_response(
    State(budget): State<Arc<MemoryBudget>>,
    request: Request,
    next: Next,
) -> Response {
    // Only a request that changes nothing can be answered twice. The answers to all others are small or streamed.
    if !request.method().is_safe() {
        return relay(budget, next.run(request).await, Reservation::default());
    }
    let (head, _) = request.into_parts();
    let answer = move || next.clone().run(Request::from_parts(head.clone(), Body::empty()));
    let first = answer().await;
    let (response, reservation) = budget.admit(first, |response| length(response).unwrap_or(0), answer).await;
    relay(budget, response, reservation)
}

/// Returns the length of the body, unless the body is streamed.
fn length(response: &Response) -> Option<usize> {
    response.body().size_hint().exact().and_then(|bytes| usize::try_from(bytes).ok())
}

/// Moves a large or streamed body into a task, and returns a response that reads from that task.
fn relay(budget: Arc<MemoryBudget>, mut response: Response, reservation: Reservation) -> Response {
    match length(&response) {
        Some(bytes) if bytes <= SMALL_BODY_BYTES => return response,
        Some(bytes) => {
            response.headers_mut().insert(CONTENT_LENGTH, bytes.into());
        }
        None => {}
    }
    let (head, body) = response.into_parts();
    let is_event_stream = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream");
    let (sender, receiver) = mpsc::channel(1);
    let task = tokio::spawn(async move {
        let _reservation = reservation;
        // An event stream holds no part of the budget, so to end it early would help nobody.
        let stall_timeout =
            || async { if is_event_stream { sleep(CLIENT_TIMEOUT).await } else { budget.stall_timeout().await } };
        tokio::select! {
            result = send_chunks(body, &sender, stall_timeout) => result,
            () = sender.closed() => Ok(()),
        }
    });
    let chunks = stream::try_unfold((receiver, task), |(mut receiver, task)| async move {
        match receiver.recv().await {
            Some(chunk) => Ok(Some((chunk, (receiver, task)))),
            // An error makes the server break the connection, so that no client takes a part for the whole.
            None => task.await?.map(|()| None),
        }
    });
    Response::from_parts(head, Body::from_stream(chunks))
}

/// Passes the body on in chunks, and fails if `stall_timeout` completes while a chunk waits to be taken.
async fn send_chunks<F: Future<Output = ()>>(
    body: Body,
    sender: &mpsc::Sender<Bytes>,
    stall_timeout: impl Fn() -> F,
) -> Result<(), BoxError> {
    let mut frames = body.into_data_stream();
    while let Some(frame) = frames.next().await {
        for chunk in frame?.chunks(CHUNK_BYTES) {
            // Each chunk is a copy, because a slice in the server's buffer would keep the whole frame in memory.
            tokio::select! {
                biased;
                sent = sender.send(Bytes::copy_from_slice(chunk)) => sent?,
                () = stall_timeout() => {
                    return Err(io::Error::new(io::ErrorKind::TimedOut, "the client stopped reading").into());
                }
            }
        }
    }
    Ok(())
}

//! `POST /api/query`: runs a query over the events of runs, calls and jobs, and streams its answers.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::{Response, sse};
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc;

use super::query_events::check_names;
use super::sse::{event_stream_response, json_event, warning_event};
use crate::admin::error::{ApiError, ErrorResponse};
use crate::admin::limits::QUERY_EVENTS;
use crate::admin::recording::Subscription;
use crate::admin::state::SharedState;
use crate::admin::transfer::Upload;
use crate::query::{Answer, Message, Query};
use crate::records::Time;

/// The period of an operator that names none.
const DEFAULT_PERIOD: Duration = Duration::from_secs(1);

/// Streams the answers of a query over run, call and job events.
///
/// The body is the query. An operator without a period of its own has a period of one second. An answer's `time` is
/// the start of its period, and `until` is when it was given.
#[utoipa::path(
    post,
    path = "/api/query",
    request_body(content = String, content_type = "text/plain"),
    responses(
        (status = OK, body = String, content_type = "text/event-stream"),
        (status = REQUEST_TIMEOUT, body = ErrorResponse),
        (status = PAYLOAD_TOO_LARGE, body = ErrorResponse),
        (status = TOO_MANY_REQUESTS, body = ErrorResponse),
    ),
)]
pub(super) async fn live_query(state: SharedState, body: Body) -> Result<Response, ApiError> {
    let upload = Upload::read(body, &state.upload_budget).await?;
    let text = str::from_utf8(&upload.bytes).map_err(ApiError::bad_request)?;
    let query = Query::parse_with(text, &state.operators).map_err(ApiError::bad_request)?;
    check_names(&query)?;
    let permit = state.queries.try_acquire()?;

    let (warning_sender, mut warnings) = mpsc::channel(query.warnings().len() + 1);
    for warning in query.warnings() {
        let _ = warning_sender.try_send(warning_event(warning));
    }
    let received = Arc::new(AtomicUsize::new(0));
    let counter = received.clone();
    let messages =
        receive_messages(state.event_bus.subscribe(), warning_sender).take(QUERY_EVENTS).inspect(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
        });
    let answers = query.period(DEFAULT_PERIOD).live(messages).map(|answer| match answer {
        Ok(Answer { time, value }) => {
            json_event("answer", &json!({ "time": time.millis(), "until": Time::now().millis(), "value": value }))
        }
        Err(invalid) => warning_event(invalid.cause),
    });
    // The query's own `limit` can end the answers too, which needs no warning.
    let limit_reached = stream::once(ready(received))
        .filter(|received| ready(received.load(Ordering::Relaxed) == QUERY_EVENTS))
        .map(|_| warning_event(format!("the query has ended, after its limit of {QUERY_EVENTS} events")));

    // The event `end` tells a client that the query is over, and was not cut off. The `None` after it ends the response
    // without waiting for more warnings.
    let ending = [Some(json_event("end", &json!({}))), None];
    let answers = answers.chain(limit_reached).map(Some).chain(stream::iter(ending));
    let warnings = stream::poll_fn(move |context| warnings.poll_recv(context)).map(Some);
    let events = stream::select(answers, warnings).take_while(|event| ready(event.is_some())).filter_map(ready);
    Ok(event_stream_response(&state, permit, events))
}

/// Turns a subscription to the event bus into a stream, and sends a warning whenever the query has missed events.
fn receive_messages(receiver: Subscription, warnings: mpsc::Sender<sse::Event>) -> impl Stream<Item = Message> {
    stream::unfold((receiver, warnings), async |(mut receiver, warnings)| {
        loop {
            match receiver.recv().await {
                Ok(message) => return Some((message, (receiver, warnings))),
                Err(RecvError::Lagged(missed)) => {
                    let _ =
                        warnings.try_send(warning_event(format!("the query fell behind, and missed {missed} events")));
                }
                Err(RecvError::Closed) => return None,
            }
        }
    })
}

//! Builds responses of server-sent events, for subscriptions and live queries.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use crate::admin::state::AppState;

/// An idle stream sends a comment this often, because only a write finds out that a client has gone.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) fn json_event(name: &str, data: &serde_json::Value) -> Event {
    Event::default().event(name).data(data.to_string())
}

/// Returns an event that tells the client of a problem without ending the stream.
pub(super) fn warning_event(message: impl ToString) -> Event {
    json_event("warning", &json!({ "error": message.to_string() }))
}

/// Streams the events until they end or the dashboard shuts down, and holds the permit for as long.
pub(super) fn event_stream_response(
    state: &AppState,
    permit: OwnedSemaphorePermit,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    let opening = stream::iter([Event::default().comment("open")]);
    let events = opening.chain(events).take_until(state.shutdown.clone()).map(move |event| {
        // This use moves the permit into the closure, so that it lives as long as the stream.
        let _held = &permit;
        Ok::<_, Infallible>(event)
    });
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL));
    // The header keeps nginx from holding events back.
    ([("x-accel-buffering", "no")], events).into_response()
}

//! `GET /events`: the events of jobs, which a client can resume with `Last-Event-ID`.

use std::fmt;

use axum::http::HeaderMap;
use axum::response::{Response, sse};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use super::extract::QueryParams;
use super::sse::{event_stream_response, json_event, warning_event};
use crate::admin::error::{ApiError, ErrorResponse};
use crate::admin::recording::job_event_json;
use crate::admin::state::SharedState;
use crate::jobs::{Event, Events, JobError, limits};

/// Of the events that a filter rejects, one in this many is sent as a bare id, so that the client's last id stays in the log.
const ID_INTERVAL: u64 = limits::EVENTS / 100;

/// Which events a subscriber wants.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct EventFilter {
    /// Only the events of the job with this id.
    id: Option<u64>,
    /// Only the events of jobs of this type.
    #[serde(rename = "type")]
    job_type: Option<String>,
}

impl EventFilter {
    fn accepts(&self, event: &Event) -> bool {
        self.id.is_none_or(|id| event.job_id == Some(id))
            && self.job_type.as_ref().is_none_or(|job_type| *job_type == event.job_type)
    }
}

/// A position in the event log, written as `NUMBER-TIME` or `NUMBER`.
#[derive(Clone, Copy, PartialEq)]
struct EventId {
    number: u64,
    /// The event's time tells it from an event with the same number in another store. The id that opens a stream
    /// belongs to no event, and has no time.
    at: Option<u64>,
}

impl EventId {
    fn of(event: &Event) -> Self {
        Self { number: event.number, at: Some(event.at) }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.split_once('-') {
            Some((number, at)) => Some(Self { number: number.parse().ok()?, at: Some(at.parse().ok()?) }),
            None => Some(Self { number: text.parse().ok()?, at: None }),
        }
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.at {
            Some(at) => write!(f, "{}-{at}", self.number),
            None => write!(f, "{}", self.number),
        }
    }
}

/// Streams the events of jobs from now on, or from after the `Last-Event-ID`.
#[utoipa::path(
    get,
    path = "/events",
    params(EventFilter, ("Last-Event-ID" = Option<String>, Header, nullable = false)),
    responses(
        (status = OK, body = String, content_type = "text/event-stream"),
        (status = TOO_MANY_REQUESTS, body = ErrorResponse),
    ),
)]
pub(super) async fn subscribe(
    state: SharedState,
    QueryParams(filter): QueryParams<EventFilter>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let permit = state.subscribers.try_acquire()?;
    let queue = state.queue()?;
    let header = headers.get("last-event-id").filter(|value| !value.is_empty());
    let resumed = header.and_then(|value| EventId::parse(value.to_str().ok()?));
    let start = match resumed {
        Some(id) => id,
        None => EventId { number: queue.events().await?.position(), at: None },
    };

    // The stream opens with an id, so that a client can resume even if it is cut off before the first event.
    let mut opening = vec![sse::Event::default().id(start.to_string())];
    if header.is_some() && resumed.is_none() {
        opening.insert(0, unknown_id_warning());
    }
    // An id with a time is checked by reading its event again.
    let after = if start.at.is_some() { start.number.saturating_sub(1) } else { start.number };
    let subscription =
        EventSubscription { events: queue.events_after(after).await?, filter, unconfirmed: resumed, rejected: 0 };
    let messages = stream::unfold(subscription, async |mut subscription| {
        let messages = subscription.next().await;
        Some((stream::iter(messages), subscription))
    });
    Ok(event_stream_response(&state, permit, stream::iter(opening).chain(messages.flatten())))
}

fn unknown_id_warning() -> sse::Event {
    warning_event("events may be missing: the Last-Event-ID is older than the event log, or is not from this store")
}

/// One client's place in the event log.
struct EventSubscription {
    events: Events,
    filter: EventFilter,
    /// The id that the client resumed from, until the first read shows whether the log has it.
    unconfirmed: Option<EventId>,
    /// How many events the filter has rejected.
    rejected: u64,
}

impl EventSubscription {
    /// Waits for the next entry of the log, and returns what the client is sent for it.
    async fn next(&mut self) -> Vec<sse::Event> {
        let event = match self.events.next().await {
            Ok(event) => event,
            Err(JobError::Lagged { .. }) if self.unconfirmed.take().is_some() => return vec![unknown_id_warning()],
            Err(error) => return vec![warning_event(error)],
        };
        let id = EventId::of(&event);
        let mut messages = Vec::new();
        // The first event should be the one that the client had last, which is not sent again. If another event comes
        // in its place, the client's id is not from this log.
        match self.unconfirmed.take() {
            Some(resumed) if resumed == id => return messages,
            Some(resumed) if resumed.at.is_some() => messages.push(unknown_id_warning()),
            _ => {}
        }
        if self.filter.accepts(&event) {
            messages.push(json_event(&event.to_string(), &job_event_json(&event)).id(id.to_string()));
        } else {
            if self.rejected.is_multiple_of(ID_INTERVAL) {
                messages.push(sse::Event::default().id(id.to_string()));
            }
            self.rejected += 1;
        }
        messages
    }
}

//! Streams of server-sent events, and the one that has the answers of a query over all that happens.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, broadcast, mpsc};

use super::hub::{Hub, State};
use super::limits::QUERY_EVENTS;
use super::refusal::Refusal;
use super::transfer::Upload;
use crate::query::{self, Answer, Message};

/// What live queries are asked of.
#[derive(Clone)]
pub(super) struct Feed(broadcast::Sender<Message>);

impl Default for Feed {
    fn default() -> Self {
        Self(broadcast::Sender::new(1 << 14))
    }
}

impl Feed {
    /// Nothing is made unless a query runs.
    pub fn publish(&self, kind: &str, outcome: &str, value: impl FnOnce() -> serde_json::Value) {
        if self.0.receiver_count() > 0 {
            drop(self.0.send(Message::new(value()).topic(&format!("{kind}:{outcome}"))));
        }
    }
}

pub(super) fn event(name: &str, data: &serde_json::Value) -> Event {
    Event::default().event(name).data(data.to_string())
}

pub(super) fn gap(problem: impl ToString) -> Event {
    event("warning", &json!({ "error": problem.to_string() }))
}

pub(super) fn respond(
    hub: &Hub,
    place: OwnedSemaphorePermit,
    events: impl Stream<Item = Event> + Send + 'static,
) -> Response {
    let events =
        stream::iter([Event::default().comment("open")]).chain(events).take_until(hub.stop.clone()).map(move |event| {
            let _held = &place;
            Ok::<_, Infallible>(event)
        });
    // Only a write finds out that a client has gone. The header keeps nginx from holding events back.
    let events = Sse::new(events).keep_alive(KeepAlive::new().interval(Duration::from_secs(5)));
    ([("x-accel-buffering", "no")], events).into_response()
}

const TOPICS: &str = "run:done run:recovered run:failed run:cancelled call:done call:recovered call:failed call:cancelled \
    job:start job:promotion job:progress job:failed_attempt job:failed job:complete job:remove job:error";

/// A slip would look like a system at rest.
fn check_topic(query: &query::Query) -> Result<(), Refusal> {
    if TOPICS.split(' ').any(|topic| query.takes_topic(topic)) {
        return Ok(());
    }
    Err(Refusal::bad(format!("no event has such a topic; there are {}", TOPICS.replace(' ', ", "))))
}

/// The body is the query. An operator without a period of its own has one of a second.
pub(super) async fn query(hub: State, upload: Upload) -> Result<Response, Refusal> {
    let query = query::Query::parse_with(str::from_utf8(&upload.bytes).map_err(Refusal::bad)?, &hub.operators)
        .map_err(Refusal::bad)?;
    check_topic(&query)?;
    let (place, (warn, mut warnings)) = (hub.queries.take()?, mpsc::channel(query.warnings().len() + 1));
    query.warnings().iter().for_each(|warning| drop(warn.try_send(gap(warning))));
    let messages = stream::unfold((hub.feed.0.subscribe(), warn), async |(mut feed, warn)| {
        loop {
            match feed.recv().await {
                Ok(message) => return Some((message, (feed, warn))),
                Err(RecvError::Lagged(missed)) => {
                    drop(warn.try_send(gap(format!("the query fell behind, and missed {missed} events"))));
                }
                Err(RecvError::Closed) => return None,
            }
        }
    });
    let answers = query.period(Duration::from_secs(1)).live(messages.take(QUERY_EVENTS)).map(|answer| match answer {
        Ok(Answer { time, value }) => Some(event("answer", &json!({ "time": time.millis(), "value": value }))),
        Err(invalid) => Some(gap(invalid.cause)),
    });
    let last = gap(format!("the query has ended, after its limit of {QUERY_EVENTS} events"));
    let warnings = stream::poll_fn(move |context| warnings.poll_recv(context)).map(Some);
    let events = stream::select(answers.chain(stream::iter([Some(last), None])), warnings);
    Ok(respond(&hub, place, events.scan((), |(), event| std::future::ready(event))))
}

//! Follows the queue's event log, for the throughput chart and for live queries.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::bus::EventBus;
use super::throughput::Throughput;
use crate::jobs::{Event, EventKind, Queue};
use crate::records::Time;

/// Counts and publishes each event of the queue. It never returns, and it waits out an outage of the store.
pub(in crate::admin) async fn follow_job_events(queue: Queue, throughput: Arc<Throughput>, event_bus: EventBus) {
    let mut events = loop {
        match queue.events().await {
            Ok(events) => break events,
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    };
    throughput.start(Time::now().millis());
    loop {
        match events.next().await {
            Ok(event) if event.is_cancelled => event_bus.publish("job", "cancelled", || job_event_json(&event)),
            Ok(event) => {
                throughput.record(&event.kind, Time::now().millis());
                event_bus.publish("job", event.kind.name(), || job_event_json(&event));
            }
            // The error is not reported here, because the page's header reports an outage.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

/// Returns a job event as subscribers and live queries see it.
pub(in crate::admin) fn job_event_json(event: &Event) -> Value {
    let mut json = json!({ "event": event.kind.name(), "id": event.job_id, "type": event.job_type, "at": event.at });
    if event.is_cancelled {
        json["cancelled"] = true.into();
    }
    match &event.kind {
        EventKind::Progress(progress) => json["progress"] = json!(progress),
        EventKind::FailedAttempt(error) | EventKind::Failed(error) | EventKind::Error(error) => {
            json["error"] = json!(error);
        }
        _ => {}
    }
    json
}

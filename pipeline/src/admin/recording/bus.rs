//! The channel that carries run, call and job events to live queries.

use tokio::sync::broadcast;

use crate::query::Message;

/// A query that falls this many events behind misses some.
const CAPACITY: usize = 1 << 14;

/// Broadcasts events to all live queries.
#[derive(Clone)]
pub(in crate::admin) struct EventBus(broadcast::Sender<Message>);

impl Default for EventBus {
    fn default() -> Self {
        Self(broadcast::Sender::new(CAPACITY))
    }
}

impl EventBus {
    /// Publishes an event with the topic `KIND:OUTCOME`. `build_event` is called only while a query is running.
    pub fn publish(&self, kind: &str, outcome: &str, build_event: impl FnOnce() -> serde_json::Value) {
        if self.0.receiver_count() > 0 {
            let _ = self.0.send(Message::new(build_event()).topic(&format!("{kind}:{outcome}")));
        }
    }

    /// Returns a receiver of all events from now on.
    pub fn subscribe(&self) -> broadcast::Receiver<Message> {
        self.0.subscribe()
    }
}

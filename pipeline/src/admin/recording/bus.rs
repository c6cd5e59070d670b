//! The channel that carries run, call and job events to live queries.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::broadcast;
use tokio::sync::broadcast::error::RecvError;

use crate::query::Message;

/// A query that falls this many events behind misses some.
const CAPACITY: usize = 1 << 14;

/// Broadcasts events to all live queries.
#[derive(Clone)]
pub(in crate::admin) struct EventBus {
    sender: broadcast::Sender<Message>,
    /// The number of subscriptions. The channel has such a count too, but reading that takes a lock.
    subscriptions: Arc<AtomicUsize>,
}

impl Default for EventBus {
    fn default() -> Self {
        Self { sender: broadcast::Sender::new(CAPACITY), subscriptions: Arc::default() }
    }
}

impl EventBus {
    /// Publishes an event with the topic `KIND:OUTCOME`. `build_event` is called only while a query is running.
    #[inline]
    pub fn publish(&self, kind: &str, outcome: &str, build_event: impl FnOnce() -> serde_json::Value) {
        if self.subscriptions.load(Relaxed) > 0 {
            let _ = self.sender.send(Message::new(build_event()).topic(&format!("{kind}:{outcome}")));
        }
    }

    /// Subscribes to all events from now on.
    pub fn subscribe(&self) -> Subscription {
        self.subscriptions.fetch_add(1, Relaxed);
        Subscription { receiver: self.sender.subscribe(), subscriptions: self.subscriptions.clone() }
    }
}

/// One live query's end of the [`EventBus`].
pub(in crate::admin) struct Subscription {
    receiver: broadcast::Receiver<Message>,
    subscriptions: Arc<AtomicUsize>,
}

impl Subscription {
    /// Waits for the next event. It fails if the query has missed events, or the bus is gone.
    pub async fn recv(&mut self) -> Result<Message, RecvError> {
        self.receiver.recv().await
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscriptions.fetch_sub(1, Relaxed);
    }
}

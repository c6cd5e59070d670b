//! Wakes the tasks that wait for something to happen in the store.
//!
//! One task follows the event log and broadcasts what is new. A hint may be lost, so each waiting task also polls.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast;
use tokio::time::sleep;

use crate::jobs::store::{JobStore, StoredEvent};
use crate::store::StoreError;

/// How often a waiting task looks at the store itself, in case a hint was lost.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Some new events, or `None` if anything may have happened.
pub(crate) type Hint = Option<Arc<[StoredEvent]>>;

/// Waits for a hint that matters, or until `timeout` ends. Returns whether such a hint came.
pub(super) async fn wait_for_hint(
    hints: &mut broadcast::Receiver<Hint>,
    timeout: impl Future<Output = ()>,
    matters: impl Fn(&StoredEvent) -> bool,
) -> bool {
    let relevant_hint = async {
        // A receiver that has fallen behind may have missed a hint that matters, so an error ends the wait too.
        while let Ok(Some(events)) = hints.recv().await {
            if events.iter().any(&matters) {
                break;
            }
        }
    };
    let was_hinted = tokio::select! {
        biased;
        () = relevant_hint => true,
        () = timeout => false,
    };
    // The caller is about to look at the store, which answers all hints so far.
    *hints = hints.resubscribe();
    was_hinted
}

/// Follows the event log for as long as the queue is open, and broadcasts what is new.
pub(super) async fn follow_event_log(store: Arc<dyn JobStore>, hints: broadcast::Sender<Hint>) {
    let store = store.independent_handle().await;
    loop {
        // The error is not logged here, because the tasks that have work to do report an outage.
        let Err(_) = follow_until_error(&*store, &hints).await;
        sleep(POLL_INTERVAL / 5).await;
    }
}

/// Broadcasts the events of each new entry, from the log's present end until the store fails.
async fn follow_until_error(store: &dyn JobStore, hints: &broadcast::Sender<Hint>) -> Result<Infallible, StoreError> {
    let mut cursor = store.last_event().await?;
    // Anything may have happened while nobody followed the log.
    let _ = hints.send(None);
    loop {
        let entries = store.await_events(cursor).await?;
        if let Some(newest) = entries.last() {
            cursor = newest.last;
            let _ = hints.send(Some(entries.into_iter().flat_map(|entry| entry.events).collect()));
        } else {
            // After a failover the log can be shorter than what was read of it.
            cursor = cursor.min(store.last_event().await?);
        }
    }
}

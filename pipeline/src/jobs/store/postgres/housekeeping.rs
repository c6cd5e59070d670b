//! The rare checks that read a whole table. They run beside the writes, so that a slow or failing one holds nothing up.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Shared;
use super::inbox::InboxCursor;
use super::statement::{Statement, text};

/// How often the inbox is checked for jobs that its cursor has missed.
const INBOX_INTERVAL: Duration = Duration::from_secs(60);
/// How often the receipts of senders that are long gone are deleted.
const RECEIPTS_INTERVAL: Duration = Duration::from_secs(3600);

/// When the checks were last made.
#[derive(Default)]
pub(super) struct Housekeeping {
    /// The times for the inbox and for the receipts. The lock is held while the checks run.
    done_at: Mutex<(Option<Instant>, Option<Instant>)>,
    /// Whether a write has failed since the inbox was checked, as it does when the server has crashed.
    pub has_seen_failure: AtomicBool,
}

impl Shared {
    /// Makes the checks that are due, unless they are running already.
    pub(super) async fn keep_house(self: Arc<Self>) {
        let Ok(mut done_at) = self.housekeeping.done_at.try_lock() else { return };
        let (inbox_at, receipts_at) = &mut *done_at;
        let is_due = |time: &Option<Instant>, interval| time.is_none_or(|time| time.elapsed() > interval);
        if self.housekeeping.has_seen_failure.swap(false, Relaxed) || is_due(inbox_at, INBOX_INTERVAL) {
            self.check_inbox().await;
            *inbox_at = Some(Instant::now());
        }
        if is_due(receipts_at, RECEIPTS_INTERVAL) {
            let sql = "DELETE FROM {schema}.receipts WHERE written_at < now() - interval '7 days'";
            // Old receipts only take room, and the sweeps report a store that fails.
            let _ = Statement::new(&self.pool, sql, []).run_alone().await;
            *receipts_at = Some(Instant::now());
        }
    }

    /// Starts the inbox's cursor afresh if it has missed a job. That can happen after a crash, a failover or a restore,
    /// when the server gives out transaction ids again.
    async fn check_inbox(&self) {
        let Some(horizon) = self.writer.lock().await.inbox.admitted_horizon() else { return };
        let sql = "SELECT FROM {schema}.inbox WHERE pg_visible_in_snapshot(xid, $1::pg_snapshot) LIMIT 1";
        if Statement::new(&self.pool, sql, [text(&horizon)]).run_alone().await.is_ok_and(|rows| !rows.is_empty()) {
            self.writer.lock().await.inbox = InboxCursor::default();
        }
    }
}

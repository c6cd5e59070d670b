//! Reads the event log, and waits for it to grow.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_postgres::Client;

use super::Shared;
use super::statement::{Statement, number, unsigned};
use crate::core::lock;
use crate::jobs::model::limits;
use crate::jobs::store::budget::ENTRIES_PER_READ;
use crate::jobs::store::event::{LogEntry, StoredEvent, StoredEventKind};
use crate::jobs::store::machine::pack;
use crate::store::StoreError;

/// How many of its own entries a process keeps, so that it need not read them back.
const OWN_ENTRIES: usize = 8;
/// The wait before the server is asked for new entries. It bounds how often a process asks for a notification.
const FIRST_WAIT: Duration = Duration::from_millis(2);
/// The wait doubles up to this. A transaction that was committing while the process asked sends no notification.
const LONGEST_WAIT: Duration = Duration::from_millis(256);
/// The longest wait on a connection through a pooler, which passes no notification on.
const LONGEST_POOLED_WAIT: Duration = Duration::from_millis(64);
/// This many first polls are left out while the process is writing checkpoints, which they would hold up.
const RUN_POLLS: usize = 2;
/// After this many polls, a wait ends without entries.
const MAX_POLLS: usize = 12;

/// Events that follow each other and differ only in their ids: their kind, type, detail and ids.
type EventRun<T> = (StoredEventKind, T, T, Vec<u64>);

/// What one process knows of the event log without reading it.
#[derive(Default)]
pub(super) struct EventWatch {
    /// The number of the last event that a write of this process has seen.
    last: AtomicU64,
    own_entries: Mutex<VecDeque<LogEntry>>,
    /// Is notified by the server, and by this process's own writes.
    changed: Arc<Notify>,
    /// The connection that listens for notifications.
    listener: tokio::sync::Mutex<Option<Client>>,
}

impl EventWatch {
    pub fn last(&self) -> u64 {
        self.last.load(Relaxed)
    }

    pub fn note_last(&self, last: u64) {
        self.last.store(last, Relaxed);
    }

    /// Hands over the events that this process has just committed.
    pub fn publish(&self, entry: LogEntry) {
        self.note_last(entry.last);
        if !entry.events.is_empty() {
            let mut entries = lock(&self.own_entries);
            entries.push_back(entry);
            if entries.len() > OWN_ENTRIES {
                entries.pop_front();
            }
            self.changed.notify_one();
        }
    }

    /// Takes this process's own entries, as far as they follow that event without a gap.
    fn take_own(&self, mut after: u64) -> Vec<LogEntry> {
        let mut taken = Vec::new();
        for entry in lock(&self.own_entries).drain(..) {
            if entry.last - entry.events.len() as u64 == after {
                after = entry.last;
                taken.push(entry);
            }
        }
        taken
    }
}

pub(super) fn pack_events(events: &[StoredEvent]) -> Vec<u8> {
    let runs = events.chunk_by(|a, b| (a.kind, &a.job_type, &a.detail) == (b.kind, &b.job_type, &b.detail));
    let runs: Vec<EventRun<&str>> = runs
        .map(|run| (run[0].kind, &*run[0].job_type, &*run[0].detail, run.iter().map(|event| event.id).collect()))
        .collect();
    pack(&runs)
}

impl Shared {
    /// Reads some of the entries that end after that event.
    pub(super) async fn read_events(&self, after: u64) -> Result<Vec<LogEntry>, StoreError> {
        let sql = "SELECT last, at, packed FROM (
                       SELECT *, sum(length(packed)) OVER (ORDER BY last) - length(packed) AS bytes_before
                       FROM (SELECT * FROM {schema}.events WHERE last > $1 ORDER BY last LIMIT $2) page
                   ) sized WHERE bytes_before = 0 OR bytes_before + length(packed) <= $3 ORDER BY last";
        let parameters = [after, ENTRIES_PER_READ as u64, limits::TRANSFER_BYTES as u64].map(number);
        let mut entries = Vec::new();
        for row in Statement::new(&self.pool, sql, parameters).run_alone().await? {
            let mut events = Vec::new();
            for (kind, job_type, detail, ids) in self.pool.unpack::<Vec<EventRun<String>>>(&row, 2)? {
                let event = |id| StoredEvent { kind, id, job_type: job_type.clone(), detail: detail.clone() };
                events.extend(ids.into_iter().map(event));
            }
            entries.push(LogEntry { last: unsigned(&row, 0), at: unsigned(&row, 1), events });
        }
        Ok(entries)
    }

    /// Waits a second or two for entries that end after that event. It admits new jobs meanwhile, which logs their
    /// hints.
    pub(super) async fn await_events(&self, after: u64) -> Result<Vec<LogEntry>, StoreError> {
        let is_pooled = self.pool.address.is_pooled;
        let mut wait = FIRST_WAIT;
        for look in 0..MAX_POLLS {
            let mut own = self.events.take_own(after);
            if own.is_empty() {
                let was_notified = timeout(wait, self.events.changed.notified()).await.is_ok();
                // A write that is under way looks at the inbox and the log itself.
                let is_amid_run = self.writer.lock().await.known_jobs.has_written_within(FIRST_WAIT);
                own = self.events.take_own(after);
                if own.is_empty() && is_amid_run && look < RUN_POLLS {
                    // Checkpoints have no events, but the run's end will soon look at the inbox and the log.
                    continue;
                }
                if own.is_empty() && was_notified && look == 0 && self.events.last() <= after {
                    // The notification is for the entries that the caller has just had.
                    continue;
                }
            }
            if !own.is_empty() {
                return Ok(own);
            }
            if !is_pooled {
                self.ask_for_notification().await?;
            }
            // This also reads the number of the last event.
            self.admit().await?;
            if self.events.last() > after {
                let own = self.events.take_own(after);
                return if own.is_empty() { self.read_events(after).await } else { Ok(own) };
            }
            wait = (wait * 2).min(if is_pooled { LONGEST_POOLED_WAIT } else { LONGEST_WAIT });
        }
        Ok(Vec::new())
    }

    /// Makes sure that a connection listens, and asks the next writer to notify it.
    async fn ask_for_notification(&self) -> Result<(), StoreError> {
        let address = &self.pool.address;
        let mut listener = self.events.listener.lock().await;
        let client = match listener.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => {
                let client = address.connect(Some(self.events.changed.clone())).await?;
                self.pool.reply(0, client.batch_execute(&format!("LISTEN \"{}\"", address.schema))).await?;
                client
            }
        };
        self.pool
            .reply(0, client.batch_execute(&format!("SELECT \"{}\".ask_for_notification()", address.schema)))
            .await?;
        *listener = Some(client);
        Ok(())
    }
}

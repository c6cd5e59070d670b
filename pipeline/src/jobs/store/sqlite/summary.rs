//! The counts and events of one transaction, which are written once, at its end.

use std::collections::BTreeMap;

use rusqlite::{Connection, params};

use crate::jobs::model::{State, limits};
use crate::jobs::store::event::StoredEventKind;

/// Gathers what the changes of one transaction do to the counts and the event log.
#[derive(Default)]
pub(super) struct TransactionSummary {
    /// For each type, the change in each state's count, in the order of [`State::ALL`].
    counts: BTreeMap<String, [i64; 5]>,
    /// The events, each with the fields of a `StoredEvent` in their order.
    events: Vec<(StoredEventKind, u64, String, String)>,
    /// The hints that are among the events already, each with its job type.
    hints: Vec<(StoredEventKind, String)>,
    /// The milliseconds that the newly completed jobs took.
    pub work_time: u64,
}

impl TransactionSummary {
    /// Adds `change` to the number of jobs of that type in that state.
    pub fn count(&mut self, job_type: &str, state: State, change: i64) {
        let counts = match self.counts.get_mut(job_type) {
            Some(counts) => counts,
            None => self.counts.entry(job_type.to_owned()).or_default(),
        };
        counts[state as usize] += change;
    }

    /// Adds an event.
    pub fn emit(&mut self, kind: StoredEventKind, id: u64, job_type: &str, detail: &str) {
        self.events.push((kind, id, job_type.to_owned(), detail.to_owned()));
    }

    /// Adds the hint that wakes the tasks that wait for jobs in that state, once for each type.
    pub fn wake_waiters(&mut self, job_type: &str, state: State) {
        let kind = match state {
            State::Inactive => StoredEventKind::Ready,
            State::Delayed => StoredEventKind::Delayed,
            _ => return,
        };
        if !self.hints.iter().any(|(logged, logged_type)| *logged == kind && logged_type == job_type) {
            self.hints.push((kind, job_type.to_owned()));
            self.emit(kind, 0, job_type, "");
        }
    }

    /// Writes the counts and the events, and returns whether there were events.
    pub fn write(self, db: &Connection, last_event: u64, now: u64) -> rusqlite::Result<bool> {
        for (job_type, changes) in &self.counts {
            for (state, change) in State::ALL.into_iter().zip(changes).filter(|(_, change)| **change != 0) {
                let sql =
                    "INSERT INTO counts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
                db.prepare_cached(sql)?.execute(params![job_type, state as u8, change])?;
            }
        }
        if self.work_time > 0 {
            db.prepare_cached("UPDATE totals SET work_time = work_time + ?")?.execute([self.work_time])?;
        }
        if self.events.is_empty() {
            return Ok(false);
        }
        let last = last_event + self.events.len() as u64;
        // Old entries are deleted first, so that a full file has their pages for the new entry.
        db.prepare_cached("DELETE FROM events WHERE last <= ?")?.execute([last.saturating_sub(limits::EVENTS)])?;
        let json = serde_json::to_string(&self.events).expect("events hold only numbers and text");
        db.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(params![last, now, json])?;
        Ok(true)
    }
}

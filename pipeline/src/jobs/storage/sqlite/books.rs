//! The counts and events of one transaction, which are written once, at its end.

use std::collections::BTreeMap;

use rusqlite::{Connection, params};

use crate::jobs::storage::Happening;
use crate::jobs::{State, limits};

#[derive(Default)]
pub(super) struct Books {
    /// By type, the change in each state.
    counts: BTreeMap<String, [i64; 5]>,
    events: Vec<(Happening, u64, String, String)>,
    hints: Vec<(Happening, String)>,
    pub work_time: u64,
}

impl Books {
    pub fn count(&mut self, job_type: &str, state: State, change: i64) {
        let counts = match self.counts.get_mut(job_type) {
            Some(counts) => counts,
            None => self.counts.entry(job_type.to_owned()).or_default(),
        };
        counts[state as usize] += change;
    }

    pub fn emit(&mut self, happening: Happening, id: u64, job_type: &str, detail: &str) {
        self.events.push((happening, id, job_type.to_owned(), detail.to_owned()));
    }

    /// Wakes whoever waits for jobs in that state.
    pub fn hint(&mut self, job_type: &str, state: State) {
        let happening = match state {
            State::Inactive => Happening::Ready,
            State::Delayed => Happening::Delayed,
            _ => return,
        };
        if !self.hints.iter().any(|(given, given_type)| *given == happening && given_type == job_type) {
            self.hints.push((happening, job_type.to_owned()));
            self.emit(happening, 0, job_type, "");
        }
    }

    /// Says whether there were events.
    pub fn close(self, db: &Connection, last_event: u64, now: u64) -> rusqlite::Result<bool> {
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
        // First, so that a full file has the freed pages for the new entry.
        db.prepare_cached("DELETE FROM events WHERE last <= ?")?.execute([last.saturating_sub(limits::EVENTS)])?;
        let json = serde_json::to_string(&self.events).expect("events hold only numbers and text");
        db.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(params![last, now, json])?;
        Ok(true)
    }
}

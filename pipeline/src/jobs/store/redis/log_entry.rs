//! Decodes the entries of the event stream.

use serde::Deserialize;

use crate::jobs::store::event::{LogEntry, StoredEvent, StoredEventKind};

/// An entry as a script writes it.
#[derive(Deserialize)]
pub(super) struct RawEntry {
    last: u64,
    at: u64,
    runs: Vec<EventRun>,
}

/// Consecutive events that differ only in their ids.
#[derive(Deserialize)]
struct EventRun {
    kind: StoredEventKind,
    ids: Ids,
    job_type: String,
    detail: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ids {
    One(u64),
    /// The ids have spaces between them.
    Several(String),
}

impl RawEntry {
    /// Returns the entry with each of its events, or `None` if an id is no number.
    pub fn decode(self) -> Option<LogEntry> {
        let mut events = Vec::new();
        for EventRun { kind, ids, job_type, detail } in self.runs {
            match ids {
                Ids::One(id) => events.push(StoredEvent { kind, id, job_type, detail }),
                Ids::Several(ids) => {
                    for id in ids.split_ascii_whitespace() {
                        let id = id.parse().ok()?;
                        events.push(StoredEvent { kind, id, job_type: job_type.clone(), detail: detail.clone() });
                    }
                }
            }
        }
        Some(LogEntry { last: self.last, at: self.at, events })
    }
}

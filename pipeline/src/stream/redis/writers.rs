//! The runs that write to one stream: which of their entries are repeats, and which of them a watermark waits for.
//!
//! Each run of a partitioned workflow writes in its own order, so windows follow the least advanced one. Times here are
//! milliseconds by the clock of the stream's server.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::stream::limits::{PARTITIONS, WRITERS};
use crate::stream::run;

/// A writer that has no input is passed over once it has been silent for so long. After such a silence of them all, each
/// has that time again to join in.
const QUIET: u64 = 3000;
/// What it last said counts for so long.
const FRESH: u64 = 5000;
/// One that has said nothing for so long has been retired.
const ABSENT: u64 = 600_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Writers {
    all: Vec<Writer>,
    last_at: u64,
    woke_at: u64,
    #[serde(skip)]
    current: Option<usize>,
    #[serde(skip)]
    notes: HashMap<String, Note>,
}

#[derive(Serialize, Deserialize)]
struct Writer {
    origin: String,
    has_siblings: bool,
    /// These three of its last entry.
    epoch: String,
    number: u64,
    at: u64,
}

/// What a writer says beside the stream, after each checkpoint.
struct Note {
    at: u64,
    last_id: String,
    is_caught_up: bool,
}

impl Writers {
    pub fn take_notes(&mut self, notes: HashMap<String, String>) {
        let note = |(origin, text): (String, String)| {
            let [at, last_id, state] = Vec::from_iter(text.split(' ')).try_into().ok()?;
            Some((origin, Note { at: at.parse().ok()?, last_id: last_id.into(), is_caught_up: state == "idle" }))
        };
        self.notes = notes.into_iter().filter_map(note).collect();
    }

    /// Whether such an entry leaves the [arrangement](Self::arrangement) as it is.
    pub fn goes_on(&self, origin: Option<&str>, at: u64) -> bool {
        self.current.map(|current| &*self.all[current].origin) == origin
            && (self.all.is_empty() || at < self.last_at + QUIET)
    }

    /// False if the entry is a repeat. One whose origin and id are not ours is never that.
    pub fn admit(&mut self, stamp: Option<(&str, &str, u64)>, at: u64) -> Result<bool, String> {
        if at >= self.last_at + QUIET {
            self.woke_at = at;
        }
        let earlier =
            self.current.take().filter(|&current| stamp.is_some_and(|(origin, ..)| self.all[current].origin == origin));
        self.last_at = at;
        let Some((origin, epoch, number)) = stamp else { return Ok(true) };
        let index = earlier.map_or_else(|| self.find(origin), Ok)?;
        let writer = &mut self.all[*self.current.insert(index)];
        if writer.epoch == epoch && number <= writer.number {
            return Ok(false);
        }
        epoch.clone_into(&mut writer.epoch);
        (writer.number, writer.at) = (number, at);
        Ok(true)
    }

    /// The first entry of a partitioned workflow makes all its runs known.
    fn find(&mut self, origin: &str) -> Result<usize, String> {
        let position = |all: &[Writer]| all.iter().position(|writer| writer.origin == origin);
        if position(&self.all).is_none() {
            let origins = siblings(origin).unwrap_or_else(|| vec![origin.into()]);
            let (has_siblings, at) = (origins.len() > 1, self.last_at);
            let new =
                origins.into_iter().map(|origin| Writer { origin, has_siblings, epoch: String::new(), number: 0, at });
            let is_in_limit = self.all.len() + new.len() <= WRITERS;
            self.all.extend(new.filter(|_| is_in_limit));
        }
        position(&self.all).ok_or_else(|| format!("the stream is over the limit of {WRITERS} writers"))
    }

    /// `None` if there is nobody to wait for. `is_read_out` if the stream had no more when the notes were taken.
    pub fn arrangement(&self, is_read_out: bool) -> Option<run::Writers> {
        let is_awaited = |writer: &Writer| {
            let note = self.notes.get(&writer.origin);
            let is_idle = note.is_some_and(|Note { at, last_id, is_caught_up }| {
                let is_read =
                    is_read_out || last_id.ends_with("-0") || *last_id == format!("{}-{}", writer.epoch, writer.number);
                *is_caught_up && is_read && *at >= writer.at.max(self.woke_at) + QUIET && at + FRESH >= self.last_at
            });
            writer.has_siblings && !is_idle && note.map_or(0, |note| note.at).max(writer.at) + ABSENT > self.last_at
        };
        let is_needed = self.all.iter().any(|writer| writer.has_siblings);
        is_needed.then(|| run::Writers { current: self.current, is_awaited: self.all.iter().map(is_awaited).collect() })
    }
}

/// An origin is `WORKFLOW/TASK/PARTITION/PARTITIONS`.
fn siblings(origin: &str) -> Option<Vec<String>> {
    let (rest, count) = origin.rsplit_once('/')?;
    let (name, count) = (rest.rsplit_once('/')?.0, count.parse().ok().filter(|&count| count <= PARTITIONS)?);
    Some(Vec::from_iter((0..count).map(|partition| format!("{name}/{partition}/{count}"))))
        .filter(|all| all.iter().any(|one| one == origin))
}

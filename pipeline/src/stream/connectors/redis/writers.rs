//! The runs that write to one stream: which of their entries are repeats, and which of them a watermark waits for.
//!
//! Each run of a workflow writes in its own order, so windows follow the least advanced one. Times here are
//! milliseconds by the clock of the stream's server.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::millis;
use crate::records::Time;
use crate::stream::checkpoint::Flow;
use crate::stream::model::WriterSet;
use crate::stream::model::limits::{PARTITIONS, WRITERS};

/// What a writer last said counts for so long.
const FRESH: u64 = 5000;
/// One that has said nothing for so long has been retired.
const ABSENT: u64 = 600_000;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Writers {
    all: Vec<Writer>,
    last_at: u64,
    /// When the last silences of [`Self::quiet`] and of [`ABSENT`] ended.
    woke_at: u64,
    returned_at: u64,
    /// The input's idle timeout. A writer whose own inputs are caught up is passed over once it has been silent for so
    /// long. After such a silence of them all, each has that time again to join in.
    #[serde(skip)]
    quiet: u64,
    #[serde(skip)]
    current: Option<usize>,
    #[serde(skip)]
    notes: HashMap<String, Note>,
}

#[derive(Serialize, Deserialize)]
struct Writer {
    origin: String,
    /// These three of its last entry.
    epoch: String,
    number: u64,
    at: u64,
}

/// What a writer says beside the stream, after each checkpoint.
struct Note {
    at: u64,
    last_id: String,
    supply: Flow,
}

impl Writers {
    pub fn set_idle_timeout(&mut self, timeout: Duration) {
        self.quiet = millis(timeout);
    }

    /// Whether a writer has said that it is behind or cannot reach its own input, and has not been retired since.
    pub fn has_busy(&self, now: Time) -> bool {
        let is_recent = |note: &Note| i128::from(note.at) + i128::from(ABSENT) > i128::from(now.millis());
        self.notes.values().any(|note| note.supply == Flow::Busy && is_recent(note))
    }

    pub fn take_notes(&mut self, notes: HashMap<String, String>) {
        let note = |(origin, text): (String, String)| {
            let [at, last_id, state] = Vec::from_iter(text.split(' ')).try_into().ok()?;
            Some((origin, Note { at: at.parse().ok()?, last_id: last_id.into(), supply: Flow::named(state) }))
        };
        self.notes = notes.into_iter().filter_map(note).collect();
        // One that is over the limit is told of when it writes.
        Vec::from_iter(self.notes.keys().cloned()).iter().for_each(|origin| drop(self.find(origin)));
    }

    /// Whether such an entry leaves the [arrangement](Self::arrangement) as it is.
    pub fn goes_on(&self, origin: Option<&str>, at: u64) -> bool {
        self.current.map(|current| &*self.all[current].origin) == origin
            && (self.all.is_empty() || at < self.last_at + self.quiet)
    }

    /// False if the entry is a repeat. One whose origin and id are not ours is never that.
    pub fn admit(&mut self, stamp: Option<(&str, &str, u64)>, at: u64) -> Result<bool, String> {
        if at >= self.last_at + self.quiet {
            self.woke_at = at;
        }
        if at >= self.last_at + ABSENT {
            self.returned_at = at;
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
            let at = self.last_at;
            let new = origins.into_iter().map(|origin| Writer { origin, epoch: String::new(), number: 0, at });
            let is_in_limit = self.all.len() + new.len() <= WRITERS;
            self.all.extend(new.filter(|_| is_in_limit));
        }
        position(&self.all).ok_or_else(|| format!("the stream is over the limit of {WRITERS} writers"))
    }

    /// `None` if there is nobody to wait for.
    pub fn arrangement(&self, reader: Reader) -> Option<WriterSet> {
        let newest_note = self.notes.values().map(|note| note.at).max().filter(|_| reader == Reader::AtTheEnd);
        let now = newest_note.unwrap_or(0).max(self.last_at);
        let is_awaited = |(index, writer): (usize, &Writer)| {
            let note = self.notes.get(&writer.origin);
            let is_silent = note.is_some_and(|Note { at, last_id, supply }| {
                let is_read = reader == Reader::AtTheEnd
                    || last_id.ends_with("-0")
                    || *last_id == format!("{}-{}", writer.epoch, writer.number);
                let is_quiet = *at >= writer.at.max(self.woke_at) + self.quiet && at + FRESH >= self.last_at;
                is_read && (*supply == Flow::Idle && is_quiet || *supply == Flow::Drained && *at >= writer.at)
            });
            let is_absent = note.map_or(0, |note| note.at).max(writer.at).max(self.returned_at) + ABSENT <= now;
            reader == Reader::InABatch && self.current == Some(index) || !(is_silent || is_absent)
        };
        (self.all.len() > 1).then(|| WriterSet {
            current: self.current,
            is_awaited: self.all.iter().enumerate().map(is_awaited).collect(),
        })
    }
}

/// Where the reader is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    /// The current writer's last entry has yet to be windowed.
    InABatch,
    Behind,
    /// The stream had no more when the notes were taken.
    AtTheEnd,
}

/// An origin is `WORKFLOW/TASK/PARTITION/PARTITIONS`.
fn siblings(origin: &str) -> Option<Vec<String>> {
    let (rest, count) = origin.rsplit_once('/')?;
    let (name, count) = (rest.rsplit_once('/')?.0, count.parse().ok().filter(|&count| count <= PARTITIONS)?);
    Some(Vec::from_iter((0..count).map(|partition| format!("{name}/{partition}/{count}"))))
        .filter(|all| all.iter().any(|one| one == origin))
}

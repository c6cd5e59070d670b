//! The runs that write to one stream: which of their entries are repeats, and which of them a watermark waits for.
//!
//! Each run of a workflow writes in its own order, so the *watermark* of a window, the greatest key that it has
//! reached, follows the least advanced one. A writer's *origin* is its name, and its *epoch* is the series in which it
//! numbers its entries. Times here are milliseconds by the clock of the stream's server.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::millis;
use crate::records::Time;
use crate::stream::checkpoint::InputState;
use crate::stream::model::WriterSet;
use crate::stream::model::limits::{PARTITIONS, WRITERS};

/// A heartbeat that says that its writer is idle counts for this long.
const HEARTBEAT_VALIDITY_MS: u64 = 5000;
/// A writer that has sent neither an entry nor a heartbeat for this long is taken to be retired.
const RETIRED_AFTER_MS: u64 = 600_000;

/// What an input knows of the writers of its stream. It is saved in the input's bookmark.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Writers {
    all: Vec<WriterProgress>,
    /// The time of the last entry that was read.
    last_at: u64,
    /// When the last gap between entries of at least the idle timeout ended.
    woke_at: u64,
    /// When the last gap between entries of at least [`RETIRED_AFTER_MS`] ended.
    returned_at: u64,
    /// The input's idle timeout. A writer whose own inputs are caught up is passed over once it has been silent for
    /// this long. After such a silence of all writers, each has that time again to join in.
    #[serde(skip)]
    idle_timeout: u64,
    /// The index of the last entry's writer, if that entry named one.
    #[serde(skip)]
    current: Option<usize>,
    /// The latest heartbeat of each writer, by its origin.
    #[serde(skip)]
    heartbeats: HashMap<String, Heartbeat>,
}

/// A writer, with the epoch, number and time of the last entry that was read from it.
#[derive(Serialize, Deserialize)]
struct WriterProgress {
    origin: String,
    /// The series in which the writer numbers its entries. It is empty before the first entry.
    epoch: String,
    number: u64,
    at: u64,
}

/// What a writer stores beside the stream after each checkpoint.
struct Heartbeat {
    at: u64,
    /// The `EPOCH-NUMBER` of the writer's last entry. The number is 0 if it has written none.
    last_id: String,
    /// The state of the writer's own inputs.
    flow: InputState,
}

impl Heartbeat {
    /// Parses `TIME LAST_ID FLOW`.
    fn parse(text: &str) -> Option<Self> {
        let [at, last_id, flow] = text.split(' ').collect::<Vec<_>>().try_into().ok()?;
        let flow = [InputState::Idle, InputState::Drained].into_iter().find(|&known| flow_name(known) == flow);
        Some(Self { at: at.parse().ok()?, last_id: last_id.into(), flow: flow.unwrap_or(InputState::Busy) })
    }
}

/// Returns the word by which a heartbeat gives the state of its writer's inputs.
pub(super) fn flow_name(flow: InputState) -> &'static str {
    match flow {
        InputState::Busy => "busy",
        InputState::Idle => "idle",
        InputState::Drained => "drained",
    }
}

/// The fields by which an entry names its writer, and its place among that writer's entries.
#[derive(Clone, Copy)]
pub(super) struct WriterStamp<'a> {
    pub origin: &'a str,
    pub epoch: &'a str,
    pub number: u64,
}

impl Writers {
    pub fn set_idle_timeout(&mut self, timeout: Duration) {
        self.idle_timeout = millis(timeout);
    }

    /// Returns whether a writer has said that it is behind or cannot reach its own input, and has not been retired
    /// since.
    pub fn has_busy(&self, now: Time) -> bool {
        let is_recent =
            |heartbeat: &Heartbeat| i128::from(heartbeat.at) + i128::from(RETIRED_AFTER_MS) > i128::from(now.millis());
        self.heartbeats.values().any(|heartbeat| heartbeat.flow == InputState::Busy && is_recent(heartbeat))
    }

    /// Replaces the heartbeats with those from the writers' hash, and adds any writers that are new.
    pub fn set_heartbeats(&mut self, heartbeats: HashMap<String, String>) {
        self.heartbeats =
            heartbeats.into_iter().filter_map(|(origin, text)| Some((origin, Heartbeat::parse(&text)?))).collect();
        let origins: Vec<_> = self.heartbeats.keys().cloned().collect();
        for origin in origins {
            // A writer that is over the limit is reported when it writes an entry.
            let _ = self.find_or_add(&origin);
        }
    }

    /// Returns whether an entry with this origin and time leaves the [writer set](Self::writer_set) as it is.
    pub fn continues_batch(&self, origin: Option<&str>, at: u64) -> bool {
        self.current.map(|current| &*self.all[current].origin) == origin
            && (self.all.is_empty() || at < self.last_at + self.idle_timeout)
    }

    /// Notes that an entry has been read. Returns false if it is a repeat, which an entry without a stamp never is.
    /// Fails if its writer is one too many.
    pub fn admit(&mut self, stamp: Option<WriterStamp<'_>>, at: u64) -> Result<bool, String> {
        if at >= self.last_at + self.idle_timeout {
            self.woke_at = at;
        }
        if at >= self.last_at + RETIRED_AFTER_MS {
            self.returned_at = at;
        }
        let earlier =
            self.current.take().filter(|&current| stamp.is_some_and(|stamp| self.all[current].origin == stamp.origin));
        self.last_at = at;
        let Some(WriterStamp { origin, epoch, number }) = stamp else { return Ok(true) };
        let index = earlier.map_or_else(|| self.find_or_add(origin), Ok)?;
        let writer = &mut self.all[*self.current.insert(index)];
        if writer.epoch == epoch && number <= writer.number {
            return Ok(false);
        }
        epoch.clone_into(&mut writer.epoch);
        writer.number = number;
        writer.at = at;
        Ok(true)
    }

    /// Returns a writer's index, and adds the writer if it is new. One run of a partitioned workflow makes all its runs
    /// known.
    fn find_or_add(&mut self, origin: &str) -> Result<usize, String> {
        let position = |all: &[WriterProgress]| all.iter().position(|writer| writer.origin == origin);
        if position(&self.all).is_none() {
            let origins = origins_of_all_partitions(origin).unwrap_or_else(|| vec![origin.into()]);
            let at = self.last_at;
            let new = origins.into_iter().map(|origin| WriterProgress { origin, epoch: String::new(), number: 0, at });
            if self.all.len() + new.len() <= WRITERS {
                self.all.extend(new);
            }
        }
        position(&self.all).ok_or_else(|| format!("the stream is over the limit of {WRITERS} writers"))
    }

    /// Works out which writers the watermark waits for. Returns `None` if there is at most one writer.
    pub fn writer_set(&self, read_position: ReadPosition) -> Option<WriterSet> {
        let newest_heartbeat = self
            .heartbeats
            .values()
            .map(|heartbeat| heartbeat.at)
            .max()
            .filter(|_| read_position == ReadPosition::AtTheEnd);
        let now = newest_heartbeat.unwrap_or(0).max(self.last_at);
        let is_awaited = |(index, writer): (usize, &WriterProgress)| {
            let is_being_read = read_position == ReadPosition::InABatch && self.current == Some(index);
            is_being_read || !(self.has_nothing_to_send(writer, read_position) || self.is_retired(writer, now))
        };
        (self.all.len() > 1).then(|| WriterSet {
            current: self.current,
            is_awaited: self.all.iter().enumerate().map(is_awaited).collect(),
        })
    }

    /// Returns whether all of a writer's entries have been read, and its heartbeat says that it is drained or has been
    /// idle for the timeout.
    fn has_nothing_to_send(&self, writer: &WriterProgress, read_position: ReadPosition) -> bool {
        let Some(Heartbeat { at, last_id, flow }) = self.heartbeats.get(&writer.origin) else { return false };
        let is_all_read = read_position == ReadPosition::AtTheEnd
            || last_id.ends_with("-0")
            || *last_id == format!("{}-{}", writer.epoch, writer.number);
        if !is_all_read {
            return false;
        }
        match flow {
            InputState::Busy => false,
            InputState::Idle => {
                *at >= writer.at.max(self.woke_at) + self.idle_timeout && at + HEARTBEAT_VALIDITY_MS >= self.last_at
            }
            InputState::Drained => *at >= writer.at,
        }
    }

    /// Returns whether a writer has been silent for so long that it is not expected back.
    fn is_retired(&self, writer: &WriterProgress, now: u64) -> bool {
        let heartbeat_at = self.heartbeats.get(&writer.origin).map_or(0, |heartbeat| heartbeat.at);
        heartbeat_at.max(writer.at).max(self.returned_at) + RETIRED_AFTER_MS <= now
    }
}

/// How far the input has read, relative to the end of the stream.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReadPosition {
    /// The current writer's last entry has yet to be windowed.
    InABatch,
    /// The stream has entries that have not been read.
    Behind,
    /// The stream had no more entries when the heartbeats were fetched.
    AtTheEnd,
}

/// Lists the origins of all runs of the same output, if this origin has the form `WORKFLOW/TASK/PARTITION/PARTITIONS`.
fn origins_of_all_partitions(origin: &str) -> Option<Vec<String>> {
    let (rest, count) = origin.rsplit_once('/')?;
    let (name, _partition) = rest.rsplit_once('/')?;
    let count = count.parse().ok().filter(|&count| count <= PARTITIONS)?;
    let origins: Vec<_> = (0..count).map(|partition| format!("{name}/{partition}/{count}")).collect();
    origins.iter().any(|sibling| sibling == origin).then_some(origins)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "flow/out/0/2";
    const SECOND: &str = "flow/out/1/2";

    fn admit(writers: &mut Writers, origin: &str, epoch: &str, number: u64) -> bool {
        writers.admit(Some(WriterStamp { origin, epoch, number }), 10_000).unwrap()
    }

    /// Returns who is awaited once the first writer has written an entry, and the second has left this heartbeat.
    fn awaited_after(heartbeat: &str, read_position: ReadPosition) -> Vec<bool> {
        let mut writers = Writers::default();
        writers.set_idle_timeout(Duration::from_secs(3));
        admit(&mut writers, FIRST, "a", 1);
        writers.set_heartbeats(HashMap::from([(SECOND.into(), heartbeat.into())]));
        writers.writer_set(read_position).unwrap().is_awaited
    }

    #[test]
    fn an_entry_is_a_repeat_only_within_its_writer_and_epoch() {
        let mut writers = Writers::default();
        assert!(admit(&mut writers, FIRST, "a", 2));
        assert!(!admit(&mut writers, FIRST, "a", 2));
        assert!(admit(&mut writers, SECOND, "a", 1));
        assert!(!admit(&mut writers, FIRST, "a", 1));
        assert!(admit(&mut writers, FIRST, "b", 1));
        assert_eq!(writers.admit(None, 10_000), Ok(true));
    }

    #[test]
    fn a_writer_is_awaited_until_it_is_drained_or_has_been_idle_for_the_timeout() {
        assert_eq!(awaited_after("13000 b-0 busy", ReadPosition::AtTheEnd), [true, true]);
        assert_eq!(awaited_after("12999 b-0 idle", ReadPosition::AtTheEnd), [true, true]);
        assert_eq!(awaited_after("13000 b-0 idle", ReadPosition::AtTheEnd), [true, false]);
        assert_eq!(awaited_after("10000 b-0 drained", ReadPosition::Behind), [true, false]);
    }

    #[test]
    fn a_drained_writer_is_awaited_while_its_entries_are_unread() {
        assert_eq!(awaited_after("10000 b-5 drained", ReadPosition::Behind), [true, true]);
    }

    #[test]
    fn a_writer_that_has_long_been_silent_is_retired() {
        assert_eq!(awaited_after("609999 b-0 busy", ReadPosition::AtTheEnd), [true, true]);
        assert_eq!(awaited_after("610000 b-0 busy", ReadPosition::AtTheEnd), [false, true]);
    }
}

//! Decides where a file has gone in a rotation, and which file is to be read after it.
//!
//! The decisions need only a listing and the files' bytes, so they are the same for a run that resumes and for one that
//! sees the rotation happen. Content says which file is which. Inodes and times only choose among files of like content.

use std::cmp::Reverse;
use std::io::{self, BufRead, BufReader, Read};

use super::bookmark::Trace;
use super::fingerprint::Likeness;
use super::listing::{Compression, Entry, Naming};

/// A fingerprint of this many bytes is trusted whatever a file's time is. A shorter one may be just a table's header.
const DISTINCT_BYTES: u64 = 1 << 10;

/// The files of a listing, in its order, with a way to read them.
pub(super) struct Files<'a, Open> {
    pub entries: &'a [Entry],
    pub open: Open,
}

/// The file in a listing that has what was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Place {
    pub index: usize,
    /// Whether it is a copy that was made before the last of those bytes were written.
    pub is_shorter: bool,
}

impl Trace {
    /// Marks the place at which a fresh run starts: after the rotated files, and before the followed one.
    pub fn before_followed(entries: &[Entry]) -> Self {
        let since = latest_rotated(entries);
        let followed_id = entries.last().filter(|entry| entry.is_followed()).map(|entry| entry.id);
        Self { since, modified: since, followed_id, is_finished: true, ..Self::default() }
    }

    /// Starts the trace of the file that is read after this one.
    pub fn of_successor(&self, entries: &[Entry], index: usize) -> Self {
        let id = Some(entries[index].id);
        let (since, followed_id) =
            if entries[index].is_followed() { (latest_rotated(entries), id) } else { (self.since, self.followed_id) };
        Self { id, followed_id, since, modified: self.modified.max(since), ..Self::default() }
    }
}

fn latest_rotated(entries: &[Entry]) -> u64 {
    entries.iter().filter(|entry| entry.naming.is_rotated()).map(|entry| entry.modified).max().unwrap_or(0)
}

impl<R: Read, Open: Fn(&Entry) -> io::Result<R>> Files<'_, Open> {
    /// Finds the file of a trace, leaving out the files that are `taken` by other traces.
    pub fn locate(&self, trace: &Trace, taken: &[usize]) -> Option<Place> {
        if trace.fingerprint.len == 0 {
            return None;
        }
        let mut shorter = None;
        for index in self.candidates(trace, taken) {
            let entry = &self.entries[index];
            let likeness = (self.open)(entry).and_then(|file| trace.fingerprint.compare(file));
            match likeness.unwrap_or(Likeness::Different) {
                Likeness::Same if !self.is_spare_copy(index, trace) => return Some(Place { index, is_shorter: false }),
                Likeness::Shorter
                    if self.is_rotated_by_copying(trace)
                        && !entry.is_followed()
                        && entry.modified > trace.since
                        && !self.is_spare_copy(index, trace) =>
                {
                    shorter.get_or_insert(Place { index, is_shorter: true });
                }
                _ => {}
            }
        }
        shorter
    }

    /// Lists the files that may be that of the trace, the likeliest first.
    fn candidates(&self, trace: &Trace, taken: &[usize]) -> Vec<usize> {
        let mut ranked = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().filter(|(index, _)| !taken.contains(index)) {
            let is_recent = entry.modified > trace.since;
            let rank = match entry.is_followed() {
                true if trace.is_finished => continue,
                false if trace.id == Some(entry.id) => (0, index),
                // The followed file may start as its predecessor did, so a new rotated file comes before it.
                false if is_recent && entry.naming.is_rotated() => (1, index),
                true => (2, index),
                false if is_recent => (3, index),
                false if trace.fingerprint.len >= DISTINCT_BYTES && !trace.is_finished => (4, usize::MAX - index),
                false => continue,
            };
            ranked.push((rank, index));
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, index)| index).collect()
    }

    /// Finds the oldest file that was written after that of the trace.
    pub fn successor(&self, trace: &Trace, place: Option<Place>, taken: &[usize]) -> Option<usize> {
        let own = place.map(|place| &self.entries[place.index]);
        if own.is_some_and(Entry::is_followed) {
            return None;
        }
        (0..self.entries.len()).find(|&index| {
            let entry = &self.entries[index];
            let is_later = match own {
                _ if entry.is_followed() => true,
                Some(own) if own.naming.is_in_series_with(&entry.naming) => {
                    entry.naming > own.naming && (entry.modified > trace.since || entry.modified >= own.modified)
                }
                // The followed file was empty when it was last seen, and has been renamed since.
                None if trace.fingerprint.len == 0 && trace.followed_id == Some(entry.id) => true,
                _ => entry.naming.is_rotated() && entry.modified > trace.modified,
            };
            let is_taken = taken.contains(&index) || place.is_some_and(|place| place.index == index);
            is_later && !is_taken && entry.len > 0 && !self.is_spare_copy(index, trace)
        })
    }

    /// Finds the files that were written after that of the trace, and whose names give them no place in the order. It
    /// leaves out compressed files, since compressing a file may change its time.
    pub fn passed_over(&self, trace: &Trace, place: Option<Place>, taken: &[usize]) -> Vec<&Entry> {
        let read_through = match place {
            Some(place) => trace.modified.max(self.entries[place.index].modified),
            None if trace.fingerprint.len == 0 => return Vec::new(),
            None => trace.modified,
        };
        let mut found = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let may_be_rotated = entry.naming.is_rotated() || entry.naming == Naming::Other;
            let is_unread = entry.modified > read_through && entry.len > 0 && !taken.contains(&index);
            if may_be_rotated
                && is_unread
                && entry.compression == Compression::None
                && !self.is_spare_copy(index, trace)
            {
                found.push(entry);
            }
        }
        found
    }

    /// Whether a number is missing in the series of rotated files between these two.
    pub fn has_gap(&self, earlier: usize, later: usize) -> bool {
        let Naming::Counter(Reverse(from)) = self.entries[earlier].naming else { return false };
        let to = match self.entries[later].naming {
            Naming::Counter(Reverse(to)) => to,
            _ => 0,
        };
        (to + 1..from).any(|number| self.entries.iter().all(|entry| entry.naming != Naming::Counter(Reverse(number))))
    }

    fn is_rotated_by_copying(&self, trace: &Trace) -> bool {
        self.entries.last().is_some_and(|entry| entry.is_followed() && trace.followed_id == Some(entry.id))
    }

    /// Whether a file is a copy after which the original was not truncated, so that the next file has all its bytes.
    fn is_spare_copy(&self, index: usize, trace: &Trace) -> bool {
        let entry = &self.entries[index];
        let is_next = |later: &&Entry| later.is_followed() || later.naming.is_in_series_with(&entry.naming);
        let Some(next) = self.entries[index + 1..].iter().find(is_next) else { return false };
        let is_contained = || starts_with((self.open)(next)?, (self.open)(entry)?);
        self.is_rotated_by_copying(trace) && is_contained().unwrap_or(false)
    }
}

fn starts_with(whole: impl Read, start: impl Read) -> io::Result<bool> {
    let (mut whole, mut start) = (BufReader::new(whole), BufReader::new(start));
    loop {
        let (found, expected) = (whole.fill_buf()?, start.fill_buf()?);
        let len = found.len().min(expected.len());
        if len == 0 || found[..len] != expected[..len] {
            return Ok(expected.is_empty());
        }
        whole.consume(len);
        start.consume(len);
    }
}

#[cfg(test)]
mod tests;

//! Decides where a file has gone in a rotation, and which file is to be read after it.
//!
//! The decisions need only a listing and the files' bytes, so they are the same for a run that resumes and for one that
//! sees the rotation happen. Content says which file is which. Inodes and times only choose among files of like content.

use std::cmp::Reverse;
use std::io::{self, BufRead, BufReader, Read};

use super::bookmark::FileMarker;
use super::fingerprint::FingerprintMatch;
use super::listing::{Compression, ListedFile, Naming};

/// A fingerprint of this many bytes is trusted whatever a file's time is. A shorter one may be just a table's header.
const DISTINCT_BYTES: u64 = 1 << 10;

/// The files of a listing, in its order, with a way to read them.
pub(super) struct RotationView<'a, Open> {
    pub entries: &'a [ListedFile],
    /// Opens a listed file. Tests read from memory instead.
    pub open: Open,
}

/// The file in a listing that has what was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct FileLocation {
    /// The file's index in the listing.
    pub index: usize,
    /// Whether it is a copy that was made before the last of those bytes were written.
    pub is_shorter: bool,
}

impl FileMarker {
    /// Marks the place at which a fresh run starts: after the rotated files, and before the followed one.
    pub fn before_followed(entries: &[ListedFile]) -> Self {
        let since = latest_rotated(entries);
        let followed_id = entries.last().filter(|entry| entry.is_followed()).map(|entry| entry.id);
        Self { since, modified: since, followed_id, is_finished: true, ..Self::default() }
    }

    /// Starts the marker of the file that is read after this one.
    pub fn of_successor(&self, entries: &[ListedFile], index: usize) -> Self {
        let id = Some(entries[index].id);
        let (since, followed_id) =
            if entries[index].is_followed() { (latest_rotated(entries), id) } else { (self.since, self.followed_id) };
        Self { id, followed_id, since, modified: self.modified.max(since), ..Self::default() }
    }
}

/// Returns when any rotated file was last modified, or 0 if there is none.
fn latest_rotated(entries: &[ListedFile]) -> u64 {
    entries.iter().filter(|entry| entry.naming.is_rotated()).map(|entry| entry.modified).max().unwrap_or(0)
}

impl<R: Read, Open: Fn(&ListedFile) -> io::Result<R>> RotationView<'_, Open> {
    /// Finds the file of a marker, leaving out the files that are `taken` by other markers.
    pub fn locate(&self, marker: &FileMarker, taken: &[usize]) -> Option<FileLocation> {
        if marker.fingerprint.len == 0 {
            return None;
        }
        let mut shorter = None;
        for index in self.candidates(marker, taken) {
            let entry = &self.entries[index];
            let comparison = (self.open)(entry).and_then(|file| marker.fingerprint.compare(file));
            match comparison.unwrap_or(FingerprintMatch::Different) {
                FingerprintMatch::Same if !self.is_spare_copy(index, marker) => {
                    return Some(FileLocation { index, is_shorter: false });
                }
                FingerprintMatch::Shorter
                    if self.is_rotated_by_copying(marker)
                        && !entry.is_followed()
                        && entry.modified > marker.since
                        && !self.is_spare_copy(index, marker) =>
                {
                    shorter.get_or_insert(FileLocation { index, is_shorter: true });
                }
                _ => {}
            }
        }
        shorter
    }

    /// Lists the files that may be that of the marker, the likeliest first.
    fn candidates(&self, marker: &FileMarker, taken: &[usize]) -> Vec<usize> {
        let mut ranked = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().filter(|(index, _)| !taken.contains(index)) {
            let is_recent = entry.modified > marker.since;
            // The lowest rank is tried first: 0 is the marker's own inode, 1 a recent rotated file, 2 the followed
            // file, 3 any other recent file, and 4 an older file.
            let rank = if entry.is_followed() {
                if marker.is_finished {
                    continue;
                }
                (2, index)
            } else if marker.id == Some(entry.id) {
                (0, index)
            } else if is_recent && entry.naming.is_rotated() {
                // The followed file may start as its predecessor did, so a new rotated file comes before it.
                (1, index)
            } else if is_recent {
                (3, index)
            } else if marker.fingerprint.len >= DISTINCT_BYTES && !marker.is_finished {
                // Older files are the last resort, and the newest of them is tried first.
                (4, usize::MAX - index)
            } else {
                continue;
            };
            ranked.push((rank, index));
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, index)| index).collect()
    }

    /// Finds the oldest file that was written after that of the marker.
    pub fn successor(&self, marker: &FileMarker, location: Option<FileLocation>, taken: &[usize]) -> Option<usize> {
        let own = location.map(|location| &self.entries[location.index]);
        if own.is_some_and(ListedFile::is_followed) {
            return None;
        }
        (0..self.entries.len()).find(|&index| {
            let entry = &self.entries[index];
            let is_later = match own {
                _ if entry.is_followed() => true,
                Some(own) if own.naming.is_in_series_with(&entry.naming) => {
                    entry.naming > own.naming && (entry.modified > marker.since || entry.modified >= own.modified)
                }
                // The followed file was empty when it was last seen, and has been renamed since.
                None if marker.fingerprint.len == 0 && marker.followed_id == Some(entry.id) => true,
                _ => entry.naming.is_rotated() && entry.modified > marker.modified,
            };
            let is_taken = taken.contains(&index) || location.is_some_and(|location| location.index == index);
            is_later && !is_taken && entry.len > 0 && !self.is_spare_copy(index, marker)
        })
    }

    /// Finds the files that were written after that of the marker, and whose names give them no place in the order. It
    /// leaves out compressed files, since compressing a file may change its time.
    pub fn passed_over(
        &self,
        marker: &FileMarker,
        location: Option<FileLocation>,
        taken: &[usize],
    ) -> Vec<&ListedFile> {
        let read_through = match location {
            Some(location) => marker.modified.max(self.entries[location.index].modified),
            None if marker.fingerprint.len == 0 => return Vec::new(),
            None => marker.modified,
        };
        let mut found = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let may_be_rotated = entry.naming.is_rotated() || entry.naming == Naming::Other;
            let is_unread = entry.modified > read_through && entry.len > 0 && !taken.contains(&index);
            if may_be_rotated
                && is_unread
                && entry.compression == Compression::None
                && !self.is_spare_copy(index, marker)
            {
                found.push(entry);
            }
        }
        found
    }

    /// Returns whether a number is missing in the series of rotated files between these two.
    pub fn has_gap(&self, earlier: usize, later: usize) -> bool {
        let Naming::Counter(Reverse(from)) = self.entries[earlier].naming else { return false };
        let to = match self.entries[later].naming {
            Naming::Counter(Reverse(to)) => to,
            _ => 0,
        };
        (to + 1..from).any(|number| self.entries.iter().all(|entry| entry.naming != Naming::Counter(Reverse(number))))
    }

    /// Returns whether the file that was last read under the followed name still has that name.
    fn is_rotated_by_copying(&self, marker: &FileMarker) -> bool {
        self.entries.last().is_some_and(|entry| entry.is_followed() && marker.followed_id == Some(entry.id))
    }

    /// Returns whether a rotation copied this file and then failed to truncate the original. The next file then starts
    /// with all the bytes of this one, so reading both would repeat records.
    fn is_spare_copy(&self, index: usize, marker: &FileMarker) -> bool {
        let entry = &self.entries[index];
        let is_next = |later: &&ListedFile| later.is_followed() || later.naming.is_in_series_with(&entry.naming);
        let Some(next) = self.entries[index + 1..].iter().find(is_next) else { return false };
        let is_contained = || starts_with((self.open)(next)?, (self.open)(entry)?);
        self.is_rotated_by_copying(marker) && is_contained().unwrap_or(false)
    }
}

/// Returns whether `whole` starts with all the bytes of `start`.
fn starts_with(whole: impl Read, start: impl Read) -> io::Result<bool> {
    let mut whole = BufReader::new(whole);
    let mut start = BufReader::new(start);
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

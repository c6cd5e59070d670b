//! Reads a followed file through its rotations, on a thread of its own.
//!
//! The follower tracks the newest file that it has begun, and the few before it, to which a writer may still append. It
//! reads them oldest first. When all are read and the newest no longer has the followed name, it scans the folder for
//! the next file.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use super::bookmark::{FileBookmark, FileMarker};
use super::content::{FileContent, SAMPLE_BYTES};
use super::event::{CHUNK_BYTES, FileEvent, FileEventSender};
use super::listing::{self, ListedFile};
use super::rotation::{FileLocation, RotationView};
use super::tracked::TrackedFile;
use crate::records::Options;
use crate::stream::connectors::file::identity::FileId;

/// The pause after a step that found nothing to read.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How often the folder is listed while the followed file is missing or empty.
const SCAN_INTERVAL: Duration = Duration::from_millis(200);
/// How many finished files are watched for late writes.
const WATCHED_FILES: usize = 2;

const GAP_WARNING: &str = "a rotated file may have been deleted before it was read; if so, its records are lost";

/// Reads the files that have had the followed name, and turns them into events.
pub(super) struct Follower {
    path: PathBuf,
    options: Options,
    /// The files before the newest, oldest first.
    earlier: Vec<TrackedFile>,
    newest: TrackedFile,
    /// The listing of the last scan, if that found nothing to read, and when the folder was last listed.
    last_scan: Option<(Vec<ListedFile>, Instant)>,
    /// The rotated files when the newest file was last checked against them.
    known_rotated: Vec<FileId>,
    /// The rotated files that cannot be read.
    unreadable: Vec<FileId>,
    has_reported_loss: bool,
    /// Whether the last scan failed. The user is warned once until one succeeds.
    is_failing: bool,
    /// The events that have yet to be sent.
    events: Vec<FileEvent>,
}

/// What one step of the follower has found.
#[derive(PartialEq)]
enum StepOutcome {
    /// There may be more to do at once.
    Busy,
    /// There may be unread text that cannot be read yet.
    Blocked,
    /// All is read, and no file has the followed name.
    Missing,
    /// All is read.
    CaughtUp,
}

/// What a scan of the folder has found.
#[derive(PartialEq)]
enum ScanOutcome {
    MoreToRead,
    NothingNew,
    /// A rotation went on during the scan, so nothing was decided.
    Disturbed,
}

impl Follower {
    /// Finds the files of a bookmark. Without any, it starts at the followed file and leaves out those rotated so far.
    pub fn new(path: PathBuf, options: Options, saved: &[FileBookmark]) -> io::Result<Self> {
        let entries = listing::list(&path)?;
        let mut earlier: Vec<_> = saved
            .iter()
            .enumerate()
            .map(|(key, file)| TrackedFile::new(key, file.marker.clone(), None, &options))
            .collect();
        let mut events = Vec::new();
        let newest = earlier.pop().unwrap_or_else(|| {
            let marker = FileMarker::before_followed(&entries);
            events.push(FileEvent::Marker(0, marker.clone()));
            TrackedFile::new(0, marker, None, &options)
        });

        let files = RotationView { entries: &entries, open: FileContent::open };
        let mut taken = Vec::new();
        for (file, saved) in earlier.iter_mut().zip(saved) {
            file.superseded = Some(SystemTime::now());
            let Some(FileLocation { index, .. }) = files.locate(&file.marker, &taken) else { continue };
            // A file of which no record was read may hold only a table's header. Every later file starts with the same
            // header, so those bytes alone do not identify it.
            let is_recognised = saved.records > 0 || file.marker.id == Some(entries[index].id);
            if is_recognised && !entries[index].is_followed() {
                file.move_to(&entries[index], FileContent::open(&entries[index])?);
                taken.push(index);
            }
        }

        let mut follower = Self {
            path,
            options,
            earlier,
            newest,
            last_scan: None,
            known_rotated: Vec::new(),
            unreadable: Vec::new(),
            has_reported_loss: false,
            is_failing: false,
            events,
        };
        while follower.scan()? == ScanOutcome::Disturbed {}
        // A missing file is an error, unless a rotated file shows that it will be back.
        if follower.newest.content.is_none() && !entries.iter().any(|entry| entry.naming.is_rotated()) {
            follower.path.metadata()?;
        }
        Ok(follower)
    }

    /// Returns whether the newest file of the bookmark is nowhere to be found.
    pub fn has_lost_its_file(&self) -> bool {
        self.events.iter().any(|event| matches!(event, FileEvent::Lost))
    }

    /// Sends events until nobody listens. Unless it `follows`, it ends once it has read all that is there.
    pub fn run(mut self, follows: bool, sender: &FileEventSender) {
        let mut buffer = vec![0; CHUNK_BYTES];
        while !sender.is_closed() {
            let started = Instant::now();
            let progress = self.step(&mut buffer);
            let is_drained = !follows && matches!(progress, Ok(StepOutcome::CaughtUp | StepOutcome::Missing));
            if is_drained {
                for file in self.earlier.iter_mut().chain([&mut self.newest]) {
                    file.finish(&mut self.events);
                }
                self.events.push(FileEvent::Drained);
            }
            for event in self.events.drain(..) {
                drop(sender.blocking_send(Ok(event)));
            }
            match progress {
                Err(error) => return drop(sender.blocking_send(Err(error))),
                Ok(StepOutcome::Busy) => continue,
                Ok(_) if is_drained => return,
                Ok(StepOutcome::Blocked | StepOutcome::Missing) => {}
                Ok(StepOutcome::CaughtUp) => drop(sender.try_send(Ok(FileEvent::CaughtUp(started)))),
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Reads one chunk from the oldest file that has more, or else looks for the next file.
    fn step(&mut self, buffer: &mut [u8]) -> io::Result<StepOutcome> {
        for file in &mut self.earlier {
            let len = read(file, buffer, &mut self.events)?;
            if len > 0 {
                file.accept(&buffer[..len], &mut self.events)?;
                return Ok(StepOutcome::Busy);
            } else if !file.marker.is_finished && file.is_settled()? {
                file.finish(&mut self.events);
            } else if !file.marker.is_finished && file.holds_back_successors() {
                return Ok(StepOutcome::Blocked);
            }
        }
        while self.earlier.len() > WATCHED_FILES && self.earlier[0].marker.is_finished {
            self.events.push(FileEvent::Forgotten(self.earlier.remove(0).key));
        }

        let was_open = self.newest.content.is_some();
        let len = read(&mut self.newest, buffer, &mut self.events)?;
        if len > 0 && !self.may_be_refilled()? {
            self.newest.accept(&buffer[..len], &mut self.events)?;
            return Ok(StepOutcome::Busy);
        } else if len > 0 {
            self.newest.content = None;
        }
        if was_open && self.newest.content.is_none() {
            self.last_scan = None;
        }

        let progress = self.look_for_more().unwrap_or_else(|error| {
            if !self.is_failing {
                self.events.push(FileEvent::Warning(format!("the file cannot be read, and is tried again: {error}")));
            }
            self.is_failing = true;
            StepOutcome::Blocked
        });
        self.is_failing &= progress == StepOutcome::Blocked;
        Ok(progress)
    }

    /// Returns whether the followed file may have been copied, truncated and written again unnoticed. That is so if a
    /// rotated file has appeared, and so little was read that the new text could start with the same bytes.
    fn may_be_refilled(&self) -> io::Result<bool> {
        if self.newest.marker.fingerprint.len > SAMPLE_BYTES as u64 {
            return Ok(false);
        }
        let entries = listing::list(&self.path)?;
        let is_followed = entries.last().is_some_and(|entry| entry.is_followed() && self.is_newest(entry));
        Ok(is_followed && rotated_ids(&entries) != self.known_rotated)
    }

    /// Returns whether a listed file is the one that the follower has open as its newest.
    fn is_newest(&self, entry: &ListedFile) -> bool {
        self.newest.content.as_ref().is_some_and(|content| content.id == entry.id)
    }

    /// Scans the folder if there may be a file after the newest.
    fn look_for_more(&mut self) -> io::Result<StepOutcome> {
        let followed = ListedFile::followed(&self.path)?;
        if followed.as_ref().is_some_and(|entry| self.is_newest(entry)) {
            return Ok(StepOutcome::CaughtUp);
        }
        let idle = if followed.is_some() { StepOutcome::CaughtUp } else { StepOutcome::Missing };
        if let Some((entries, listed)) = &mut self.last_scan {
            if followed.is_none_or(|entry| entry.len == 0) && listed.elapsed() < SCAN_INTERVAL {
                return Ok(idle);
            }
            *listed = Instant::now();
            if *entries == listing::list(&self.path)? {
                return Ok(idle);
            }
        }
        Ok(if self.scan()? == ScanOutcome::NothingNew { idle } else { StepOutcome::Busy })
    }

    /// Lists the folder, and then either opens the newest file under the name that it has now, or begins the file after
    /// it. Nothing is decided if the folder changes meanwhile.
    fn scan(&mut self) -> io::Result<ScanOutcome> {
        self.last_scan = None;
        // The followed file is opened first and checked last, so that no truncation in between goes unnoticed.
        let followed = match ListedFile::followed(&self.path)?.map(|entry| FileContent::open(&entry)).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(ScanOutcome::Disturbed),
            followed => followed?,
        };
        let entries = listing::list(&self.path)?;
        let files = RotationView { entries: &entries, open: FileContent::open };
        let taken = self.taken(&entries);
        let location = match entries.iter().position(|entry| self.is_newest(entry)) {
            Some(index) => Some(FileLocation { index, is_shorter: false }),
            None => files.locate(&self.newest.marker, &taken),
        };
        // The newest file may have to be opened again, under the name that it has now.
        let new_location = location
            .map(|location| &entries[location.index])
            .filter(|entry| !self.is_newest(entry) && (self.newest.content.is_none() || entry.is_followed()));
        let moved = new_location.map(|entry| self.newest.open_at_position(entry)).transpose();
        let next = files.successor(&self.newest.marker, location, &taken);
        let rotated_next =
            next.filter(|&next| !entries[next].is_followed()).map(|next| FileContent::open(&entries[next]));

        let has_gap = next.is_some_and(|next| match location {
            Some(location) => files.has_gap(location.index, next),
            None => self.newest.content.is_some() && !entries[next].is_followed(),
        });
        if has_gap {
            // A rotation that is renumbering the files leaves a gap for a moment.
            thread::sleep(SCAN_INTERVAL);
        }

        let followed_id = entries.last().filter(|entry| entry.is_followed()).map(|entry| entry.id);
        let is_stable = followed.as_ref().map(|content| content.id) == followed_id
            && followed.as_ref().map_or(Ok(true), FileContent::is_intact)?
            && is_same_files(&entries, &listing::list(&self.path)?);
        if !is_stable {
            return Ok(ScanOutcome::Disturbed);
        }
        self.known_rotated = rotated_ids(&entries);

        if let Some((entry, content)) = new_location.zip(moved?.flatten()) {
            self.newest.move_to(entry, content);
            return Ok(ScanOutcome::MoreToRead);
        }
        let was_read = self.newest.marker.fingerprint.len > 0 && !self.newest.marker.is_finished;
        if location.is_none() && self.newest.content.is_none() && was_read && !self.has_reported_loss {
            self.has_reported_loss = true;
            self.events.push(FileEvent::Lost);
        }
        let next_content = rotated_next.or(followed.filter(|content| !content.was_empty()).map(Ok));
        let Some((next, content)) = next.zip(next_content) else {
            self.last_scan = Some((entries, Instant::now()));
            return Ok(ScanOutcome::NothingNew);
        };
        match content {
            Ok(content) => {
                if has_gap {
                    self.events.push(FileEvent::Warning(GAP_WARNING.into()));
                }
                if entries[next].is_followed() {
                    let passed_over = files.passed_over(&self.newest.marker, location, &taken);
                    self.events.extend(passed_over.into_iter().map(unread_file_warning));
                }
                self.begin(&entries, next, content);
            }
            Err(error) => {
                let name = entries[next].path.display();
                self.events
                    .push(FileEvent::Warning(format!("the records of the rotated file {name} are left out: {error}")));
                self.unreadable.push(entries[next].id);
            }
        }
        Ok(ScanOutcome::MoreToRead)
    }

    /// Returns the indexes of the entries that cannot be the newest file or its successor, because they are tracked as
    /// earlier files or cannot be read.
    fn taken(&mut self, entries: &[ListedFile]) -> Vec<usize> {
        self.unreadable.retain(|id| entries.iter().any(|entry| entry.id == *id));
        let open = self.earlier.iter().filter_map(|file| Some(file.content.as_ref()?.id));
        let ids: Vec<_> = open.chain(self.unreadable.iter().copied()).collect();
        (0..entries.len()).filter(|&index| ids.contains(&entries[index].id)).collect()
    }

    /// Makes a listed file the newest, and keeps the previous one among the earlier files.
    fn begin(&mut self, entries: &[ListedFile], index: usize, content: FileContent) {
        let entry = &entries[index];
        let marker = self.newest.marker.of_successor(entries, index);
        let next = TrackedFile::new(self.newest.key + 1, marker, Some(content), &self.options);
        let mut superseded = std::mem::replace(&mut self.newest, next);
        superseded.superseded = Some(SystemTime::now().min(UNIX_EPOCH + Duration::from_micros(entry.modified)));
        self.earlier.push(superseded);
        self.has_reported_loss = false;
    }
}

/// Reads from a file, also from a finished one that has grown. A damaged compressed file is read up to the damage.
fn read(file: &mut TrackedFile, buffer: &mut [u8], events: &mut Vec<FileEvent>) -> io::Result<usize> {
    let reopened = if file.marker.is_finished { file.reopen_if_grown() } else { Ok(()) };
    match reopened.and_then(|()| file.read(buffer)) {
        Err(error) if file.content.as_ref().is_some_and(FileContent::is_compressed) => {
            events.push(FileEvent::Warning(format!("a rotated file is damaged, and the rest of it is lost: {error}")));
            file.abandon(events);
            Ok(0)
        }
        read => read,
    }
}

fn unread_file_warning(entry: &ListedFile) -> FileEvent {
    FileEvent::Warning(format!(
        "{} is newer than what was read, but its name does not place it among the rotated files; if it is one of \
         them, its records are left out",
        entry.path.display()
    ))
}

fn rotated_ids(entries: &[ListedFile]) -> Vec<FileId> {
    entries.iter().filter(|entry| entry.naming.is_rotated()).map(|entry| entry.id).collect()
}

/// Returns whether two listings have the same files under the same names.
fn is_same_files(before: &[ListedFile], after: &[ListedFile]) -> bool {
    before.iter().map(|entry| (&entry.path, entry.id)).eq(after.iter().map(|entry| (&entry.path, entry.id)))
}

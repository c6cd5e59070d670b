//! Reads a followed file through its rotations, on a thread of its own.
//!
//! The follower tracks the newest file that it has begun, and the few before it, to which a writer may still append. It
//! reads them oldest first. When all are read and the newest no longer has the followed name, it surveys the folder for
//! the next file.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{io, thread};

use super::bookmark::{FileBookmark, Trace};
use super::content::{Content, SAMPLE_BYTES};
use super::event::{CHUNK_BYTES, Event, Sender};
use super::listing::{self, Entry};
use super::rotation::{Files, Place};
use super::tracked::Tracked;
use crate::records::Options;
use crate::stream::connectors::file::identity::FileId;

const POLL: Duration = Duration::from_millis(20);
/// How often the folder is listed while the followed file is missing or empty.
const SURVEY_INTERVAL: Duration = Duration::from_millis(200);
/// So many finished files are watched for late writes.
const WATCHED: usize = 2;

const GAP: &str = "a rotated file may have been deleted before it was read; if so, its records are lost";

pub(super) struct Follower {
    path: PathBuf,
    options: Options,
    /// The files before the newest, oldest first.
    earlier: Vec<Tracked>,
    newest: Tracked,
    /// The listing of the last survey that found nothing to read, and when the folder was last listed.
    surveyed: Option<(Vec<Entry>, Instant)>,
    /// The rotated files when the newest file was last checked against them.
    known: Vec<FileId>,
    /// The rotated files that cannot be read.
    unreadable: Vec<FileId>,
    has_reported_loss: bool,
    /// Whether the last survey failed. The user is warned once until one succeeds.
    is_failing: bool,
    events: Vec<Event>,
}

#[derive(PartialEq)]
enum Progress {
    /// There may be more to do at once.
    Busy,
    /// There may be unread text that cannot be read yet.
    Blocked,
    /// All is read, and no file has the followed name.
    Missing,
    CaughtUp,
}

#[derive(PartialEq)]
enum Survey {
    MoreToRead,
    NothingNew,
    /// A rotation went on during the survey, so nothing was decided.
    Disturbed,
}

impl Follower {
    /// Finds the files of a bookmark. Without any, it starts at the followed file and leaves out those rotated so far.
    pub fn new(path: PathBuf, options: Options, saved: &[FileBookmark]) -> io::Result<Self> {
        let entries = listing::list(&path)?;
        let traces = saved.iter().enumerate();
        let mut earlier =
            Vec::from_iter(traces.map(|(key, file)| Tracked::new(key, file.trace.clone(), None, &options)));
        let mut events = Vec::new();
        let newest = earlier.pop().unwrap_or_else(|| {
            let trace = Trace::before_followed(&entries);
            events.push(Event::Traced(0, trace.clone()));
            Tracked::new(0, trace, None, &options)
        });

        let files = Files { entries: &entries, open: Content::open };
        let mut taken = Vec::new();
        for (file, saved) in earlier.iter_mut().zip(saved) {
            file.superseded = Some(SystemTime::now());
            let Some(Place { index, .. }) = files.locate(&file.trace, &taken) else { continue };
            // A file without records may be just a header, with which every later file starts too.
            let is_recognised = saved.records > 0 || file.trace.id == Some(entries[index].id);
            if is_recognised && !entries[index].is_followed() {
                file.move_to(&entries[index], Content::open(&entries[index])?);
                taken.push(index);
            }
        }

        let mut follower = Self {
            path,
            options,
            earlier,
            newest,
            surveyed: None,
            known: Vec::new(),
            unreadable: Vec::new(),
            has_reported_loss: false,
            is_failing: false,
            events,
        };
        while follower.survey()? == Survey::Disturbed {}
        // A missing file is an error, unless a rotated file shows that it will be back.
        if follower.newest.content.is_none() && !entries.iter().any(|entry| entry.naming.is_rotated()) {
            follower.path.metadata()?;
        }
        Ok(follower)
    }

    /// Whether the newest file of the bookmark is nowhere to be found.
    pub fn has_lost_its_file(&self) -> bool {
        self.events.iter().any(|event| matches!(event, Event::Lost))
    }

    /// Sends events until nobody listens. Unless it `follows`, it ends once it has read all that is there.
    pub fn run(mut self, follows: bool, sender: &Sender) {
        let mut buffer = vec![0; CHUNK_BYTES];
        while !sender.is_closed() {
            let started = Instant::now();
            let progress = self.step(&mut buffer);
            let is_drained = !follows && matches!(progress, Ok(Progress::CaughtUp | Progress::Missing));
            if is_drained {
                for file in self.earlier.iter_mut().chain([&mut self.newest]) {
                    file.finish(&mut self.events);
                }
                self.events.push(Event::Drained);
            }
            for event in self.events.drain(..) {
                drop(sender.blocking_send(Ok(event)));
            }
            match progress {
                Err(error) => return drop(sender.blocking_send(Err(error))),
                Ok(Progress::Busy) => continue,
                Ok(_) if is_drained => return,
                Ok(Progress::Blocked | Progress::Missing) => {}
                Ok(Progress::CaughtUp) => drop(sender.try_send(Ok(Event::CaughtUp(started)))),
            }
            thread::sleep(POLL);
        }
    }

    fn step(&mut self, buffer: &mut [u8]) -> io::Result<Progress> {
        for file in &mut self.earlier {
            let len = read(file, buffer, &mut self.events)?;
            if len > 0 {
                file.accept(&buffer[..len], &mut self.events)?;
                return Ok(Progress::Busy);
            } else if !file.trace.is_finished && file.is_settled()? {
                file.finish(&mut self.events);
            } else if !file.trace.is_finished && file.holds_back_successors() {
                return Ok(Progress::Blocked);
            }
        }
        while self.earlier.len() > WATCHED && self.earlier[0].trace.is_finished {
            self.events.push(Event::Forgotten(self.earlier.remove(0).key));
        }

        let was_open = self.newest.content.is_some();
        let len = read(&mut self.newest, buffer, &mut self.events)?;
        if len > 0 && !self.may_be_refilled()? {
            self.newest.accept(&buffer[..len], &mut self.events)?;
            return Ok(Progress::Busy);
        } else if len > 0 {
            self.newest.content = None;
        }
        if was_open && self.newest.content.is_none() {
            self.surveyed = None;
        }

        let progress = self.look_for_more().unwrap_or_else(|error| {
            if !self.is_failing {
                self.events.push(Event::Warning(format!("the file cannot be read, and is tried again: {error}")));
            }
            self.is_failing = true;
            Progress::Blocked
        });
        self.is_failing &= progress == Progress::Blocked;
        Ok(progress)
    }

    /// Whether a rotated file has appeared while so little was read that a refilled file could start the same.
    fn may_be_refilled(&self) -> io::Result<bool> {
        if self.newest.trace.fingerprint.len > SAMPLE_BYTES as u64 {
            return Ok(false);
        }
        let entries = listing::list(&self.path)?;
        let is_followed = entries.last().is_some_and(|entry| entry.is_followed() && self.is_newest(entry));
        Ok(is_followed && rotated_ids(&entries) != self.known)
    }

    fn is_newest(&self, entry: &Entry) -> bool {
        self.newest.content.as_ref().is_some_and(|content| content.id == entry.id)
    }

    /// Surveys the folder if there may be a file after the newest.
    fn look_for_more(&mut self) -> io::Result<Progress> {
        let followed = Entry::followed(&self.path)?;
        if followed.as_ref().is_some_and(|entry| self.is_newest(entry)) {
            return Ok(Progress::CaughtUp);
        }
        let idle = if followed.is_some() { Progress::CaughtUp } else { Progress::Missing };
        if let Some((entries, listed)) = &mut self.surveyed {
            if followed.is_none_or(|entry| entry.len == 0) && listed.elapsed() < SURVEY_INTERVAL {
                return Ok(idle);
            }
            *listed = Instant::now();
            if *entries == listing::list(&self.path)? {
                return Ok(idle);
            }
        }
        Ok(if self.survey()? == Survey::NothingNew { idle } else { Progress::Busy })
    }

    /// Finds the newest file if it is not open, or else begins its successor.
    fn survey(&mut self) -> io::Result<Survey> {
        self.surveyed = None;
        // The followed file is opened first and checked last, so that no truncation in between goes unnoticed.
        let followed = match Entry::followed(&self.path)?.map(|entry| Content::open(&entry)).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Survey::Disturbed),
            followed => followed?,
        };
        let entries = listing::list(&self.path)?;
        let files = Files { entries: &entries, open: Content::open };
        let taken = self.taken(&entries);
        let place = match entries.iter().position(|entry| self.is_newest(entry)) {
            Some(index) => Some(Place { index, is_shorter: false }),
            None => files.locate(&self.newest.trace, &taken),
        };
        let home = place
            .map(|place| &entries[place.index])
            .filter(|entry| !self.is_newest(entry) && (self.newest.content.is_none() || entry.is_followed()));
        let moved = home.map(|entry| self.newest.open_at_position(entry)).transpose();
        let next = files.successor(&self.newest.trace, place, &taken);
        let rotated_next = next.filter(|&next| !entries[next].is_followed()).map(|next| Content::open(&entries[next]));

        let has_gap = next.is_some_and(|next| match place {
            Some(place) => files.has_gap(place.index, next),
            None => self.newest.content.is_some() && !entries[next].is_followed(),
        });
        if has_gap {
            // A rotation that is renumbering the files leaves a gap for a moment.
            thread::sleep(SURVEY_INTERVAL);
        }

        let followed_id = entries.last().filter(|entry| entry.is_followed()).map(|entry| entry.id);
        let is_stable = followed.as_ref().map(|content| content.id) == followed_id
            && followed.as_ref().map_or(Ok(true), Content::is_intact)?
            && is_same_files(&entries, &listing::list(&self.path)?);
        if !is_stable {
            return Ok(Survey::Disturbed);
        }
        self.known = rotated_ids(&entries);

        if let Some((entry, content)) = home.zip(moved?.flatten()) {
            self.newest.move_to(entry, content);
            return Ok(Survey::MoreToRead);
        }
        let was_read = self.newest.trace.fingerprint.len > 0 && !self.newest.trace.is_finished;
        if place.is_none() && self.newest.content.is_none() && was_read && !self.has_reported_loss {
            self.has_reported_loss = true;
            self.events.push(Event::Lost);
        }
        let next_content = rotated_next.or(followed.filter(|content| !content.was_empty()).map(Ok));
        let Some((next, content)) = next.zip(next_content) else {
            self.surveyed = Some((entries, Instant::now()));
            return Ok(Survey::NothingNew);
        };
        match content {
            Ok(content) => {
                self.events.extend(has_gap.then(|| Event::Warning(GAP.into())));
                if entries[next].is_followed() {
                    let passed_over = files.passed_over(&self.newest.trace, place, &taken);
                    self.events.extend(passed_over.into_iter().map(not_read));
                }
                self.begin(&entries, next, content);
            }
            Err(error) => {
                let name = entries[next].path.display();
                self.events
                    .push(Event::Warning(format!("the records of the rotated file {name} are left out: {error}")));
                self.unreadable.push(entries[next].id);
            }
        }
        Ok(Survey::MoreToRead)
    }

    /// Lists the entries that are earlier files, or cannot be read.
    fn taken(&mut self, entries: &[Entry]) -> Vec<usize> {
        self.unreadable.retain(|id| entries.iter().any(|entry| entry.id == *id));
        let open = self.earlier.iter().filter_map(|file| Some(file.content.as_ref()?.id));
        let ids = Vec::from_iter(open.chain(self.unreadable.iter().copied()));
        (0..entries.len()).filter(|&index| ids.contains(&entries[index].id)).collect()
    }

    fn begin(&mut self, entries: &[Entry], index: usize, content: Content) {
        let (entry, trace) = (&entries[index], self.newest.trace.of_successor(entries, index));
        let next = Tracked::new(self.newest.key + 1, trace, Some(content), &self.options);
        let mut superseded = std::mem::replace(&mut self.newest, next);
        superseded.superseded = Some(SystemTime::now().min(UNIX_EPOCH + Duration::from_micros(entry.modified)));
        self.earlier.push(superseded);
        self.has_reported_loss = false;
    }
}

/// Reads from a file, also from a finished one that has grown. A damaged compressed file is read up to the damage.
fn read(file: &mut Tracked, buffer: &mut [u8], events: &mut Vec<Event>) -> io::Result<usize> {
    let reopened = if file.trace.is_finished { file.reopen_if_grown() } else { Ok(()) };
    match reopened.and_then(|()| file.read(buffer)) {
        Err(error) if file.content.as_ref().is_some_and(Content::is_compressed) => {
            events.push(Event::Warning(format!("a rotated file is damaged, and the rest of it is lost: {error}")));
            file.abandon(events);
            Ok(0)
        }
        read => read,
    }
}

fn not_read(entry: &Entry) -> Event {
    Event::Warning(format!(
        "{} is newer than what was read, but its name does not place it among the rotated files; if it is one of \
         them, its records are left out",
        entry.path.display()
    ))
}

fn rotated_ids(entries: &[Entry]) -> Vec<FileId> {
    entries.iter().filter(|entry| entry.naming.is_rotated()).map(|entry| entry.id).collect()
}

fn is_same_files(before: &[Entry], after: &[Entry]) -> bool {
    before.iter().map(|entry| (&entry.path, entry.id)).eq(after.iter().map(|entry| (&entry.path, entry.id)))
}

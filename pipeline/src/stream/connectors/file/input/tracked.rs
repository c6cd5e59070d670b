//! One file that has, or once had, the followed name.

use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use super::bookmark::FileMarker;
use super::content::FileContent;
use super::decoder::TextDecoder;
use super::event::{FileEvent, FileKey};
use super::fingerprint::{FingerprintHasher, FingerprintMatch};
use super::listing::{self, ListedFile};
use crate::records::Options;
use crate::stream::connectors::file::identity::is_deleted;

/// A rotated file is finished once it has been quiet for this long, and its successor has had text for as long.
const QUIET: Duration = Duration::from_secs(1);
/// Replaces [`QUIET`] for a file that has grown after it was finished. It is longer, because each time that happens the
/// file's records are read and skipped again.
const QUIET_AGAIN: Duration = Duration::from_secs(60);

/// A file that the follower reads or watches, with the fingerprint and the decoder of what has been read.
pub(super) struct TrackedFile {
    pub key: FileKey,
    pub marker: FileMarker,
    /// The open file, or `None` while it is not found. A finished file stays open, to see whether it grows.
    pub content: Option<FileContent>,
    /// When a later file first had text.
    pub superseded: Option<SystemTime>,
    /// The file's length and modification time when it was last known to have nothing new.
    finished_as: Option<(u64, u64)>,
    /// The file's modification time at the last read.
    read_modified: u64,
    /// How long the file must be unchanged before it is finished.
    quiet: Duration,
    is_damaged: bool,
    hasher: FingerprintHasher,
    decoder: TextDecoder,
    options: Options,
}

impl TrackedFile {
    pub fn new(key: FileKey, marker: FileMarker, content: Option<FileContent>, options: &Options) -> Self {
        Self {
            key,
            marker,
            content,
            superseded: None,
            finished_as: None,
            read_modified: 0,
            quiet: QUIET,
            is_damaged: false,
            hasher: FingerprintHasher::default(),
            decoder: TextDecoder::new(options.clone()),
            options: options.clone(),
        }
    }

    /// Returns how many bytes have been passed on since the file was opened from its start.
    pub fn position(&self) -> u64 {
        self.hasher.len()
    }

    /// Opens another file that has the same bytes, at this file's position. Returns `None` if it ends before that.
    pub fn open_at_position(&self, entry: &ListedFile) -> io::Result<Option<FileContent>> {
        let mut content = FileContent::open(entry)?;
        Ok(content.skip_to(self.position())?.then_some(content))
    }

    /// Goes on in a file that was [opened at the position](Self::open_at_position).
    pub fn move_to(&mut self, entry: &ListedFile, content: FileContent) {
        self.marker.id = Some(content.id);
        if entry.is_followed() {
            self.marker.followed_id = self.marker.id;
        }
        self.content = Some(content);
    }

    /// Reads the next bytes, which the caller then [accepts](Self::accept). A file that was truncated is closed.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(content) = self.content.as_mut().filter(|_| !self.marker.is_finished) else { return Ok(0) };
        let len = content.read(buffer)?;
        self.read_modified = listing::modified(&content.metadata()?);
        if !content.is_intact()? {
            self.content = None;
            return Ok(0);
        }
        Ok(len)
    }

    /// Adds bytes that were read to the fingerprint, and emits their text.
    pub fn accept(&mut self, bytes: &[u8], events: &mut Vec<FileEvent>) -> io::Result<()> {
        self.hasher.update(bytes);
        self.marker.modified = self.marker.modified.max(self.read_modified);
        if self.hasher.len() >= self.marker.fingerprint.len {
            self.marker.fingerprint = self.hasher.fingerprint();
            events.push(FileEvent::Marker(self.key, self.marker.clone()));
        }
        let text = self.decoder.decode(bytes)?;
        if !text.is_empty() {
            events.push(FileEvent::Text(self.key, text));
        }
        Ok(())
    }

    /// Returns whether a file that has been read to its end is unlikely to get more.
    pub fn is_settled(&self) -> io::Result<bool> {
        let Some(superseded) = self.superseded else { return Ok(false) };
        let Some(content) = self.content.as_ref().filter(|content| !content.is_compressed()) else { return Ok(true) };
        Ok(has_passed(QUIET, superseded) && has_passed(self.quiet, content.metadata()?.modified()?))
    }

    /// Returns whether later files should wait, so that this file's last line keeps its place before their records.
    pub fn holds_back_successors(&self) -> bool {
        self.content.as_ref().is_some_and(FileContent::is_in_line)
            && self.superseded.is_some_and(|superseded| !has_passed(2 * QUIET, superseded))
    }

    /// Ends the file's text, so that a last line without a line break becomes a record.
    pub fn finish(&mut self, events: &mut Vec<FileEvent>) {
        if self.position() > 0 {
            match self.decoder.decode(&[]) {
                Ok(text) if text.is_empty() => {}
                Ok(text) => events.push(FileEvent::Text(self.key, text)),
                Err(error) => events.push(FileEvent::Warning(format!("the end of a rotated file is lost: {error}"))),
            }
            events.push(FileEvent::Text(self.key, Vec::new()));
        }
        self.hasher = FingerprintHasher::default();
        self.decoder = TextDecoder::new(self.options.clone());
        self.marker.is_finished = true;
        events.push(FileEvent::Marker(self.key, self.marker.clone()));
    }

    /// Finishes a compressed file that cannot be read any further.
    pub fn abandon(&mut self, events: &mut Vec<FileEvent>) {
        self.finish(events);
        self.is_damaged = true;
    }

    /// Starts a finished file again if it has grown, and lets go of one that has been deleted.
    pub fn reopen_if_grown(&mut self) -> io::Result<()> {
        let Some(content) = &mut self.content else { return Ok(()) };
        let metadata = content.metadata()?;
        let state = (metadata.len(), listing::modified(&metadata));
        let has_changed = self.finished_as.replace(state) != Some(state);
        if has_changed && !self.is_damaged && content.is_longer_than(self.marker.fingerprint.len)? {
            content.rewind()?;
            if self.marker.fingerprint.compare(&mut *content)? == FingerprintMatch::Same {
                content.rewind()?;
                self.marker.is_finished = false;
                self.quiet = QUIET_AGAIN;
                return Ok(());
            }
            self.content = None;
        }
        if is_deleted(&metadata) {
            self.content = None;
        }
        Ok(())
    }
}

/// Returns whether the duration has passed since a time. A time in the future comes from another machine's clock, and
/// counts as long past.
fn has_passed(duration: Duration, since: SystemTime) -> bool {
    since.elapsed().map_or(true, |elapsed| elapsed >= duration)
}

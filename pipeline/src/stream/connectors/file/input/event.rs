//! What the thread that reads the text tells the workflow.

use std::io::{self, Read};
use std::time::Instant;

use tokio::sync::mpsc;

use super::bookmark::FileMarker;

/// The most bytes that are read at once.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// Numbers the files of one run, from 0 for the first in its bookmark.
pub(super) type FileKey = usize;

pub(super) type FileEventSender = mpsc::Sender<io::Result<FileEvent>>;

/// A message from the reading thread.
pub(super) enum FileEvent {
    /// More text of a file. An empty vector means that the file has ended. If the file grows after that, its text is
    /// sent again from the beginning.
    Text(FileKey, Vec<u8>),
    /// A followed file's new marker. It comes before the text that it covers.
    Marker(FileKey, FileMarker),
    /// The file is no longer watched, and leaves the bookmark.
    Forgotten(FileKey),
    /// The newest file is gone, and no rotated file has what was read of it.
    Lost,
    Warning(String),
    /// There was nothing more to read at this time.
    CaughtUp(Instant),
    /// The last file has ended, in a run that does not follow.
    Drained,
}

/// Returns how many bytes each of a workflow's inputs reads at once. An input holds up to five such chunks.
pub(super) fn chunk_bytes(inputs: usize) -> usize {
    ((4 << 20) / inputs).clamp(32 << 10, CHUNK_BYTES)
}

/// Sends the text of a file or pipe that is read once.
///
/// The chunks of a stored file end with a line where they can, so that the parser has nothing left over and need not
/// copy the next chunk. A pipe's text is never held back.
pub(super) fn send_text(mut text: impl Read, is_stored: bool, chunk_bytes: usize, sender: &FileEventSender) {
    let send = |text: &[u8]| sender.blocking_send(Ok(FileEvent::Text(0, text.to_vec()))).is_ok();
    let mut buffer = vec![0; chunk_bytes];
    let mut held = 0;
    let end = loop {
        let len = match text.read(&mut buffer[held..]) {
            Ok(0) => break Ok(FileEvent::Text(0, Vec::new())),
            Ok(read) => held + read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => break Err(error),
        };
        let last_break = memchr::memrchr(b'\n', &buffer[..len]).filter(|_| is_stored);
        let sent = last_break.map_or(len, |last_break| last_break + 1);
        if !send(&buffer[..sent]) {
            return;
        }
        buffer.copy_within(sent..len, 0);
        held = len - sent;
    };
    if held == 0 || send(&buffer[..held]) {
        drop(sender.blocking_send(end));
    }
}

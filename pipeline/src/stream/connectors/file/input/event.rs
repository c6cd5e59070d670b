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

/// Sends the text of a file or pipe that is read once.
pub(super) fn send_text(mut text: impl Read, sender: &FileEventSender) {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let read = text.read(&mut buffer);
        if read.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {
            continue;
        }
        let is_last = !matches!(read, Ok(1..));
        if sender.blocking_send(read.map(|len| FileEvent::Text(0, buffer[..len].to_vec()))).is_err() || is_last {
            return;
        }
    }
}

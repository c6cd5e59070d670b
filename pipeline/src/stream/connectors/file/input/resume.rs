//! Starts a [`Follower`] from a bookmark, unless the file has been edited since.

use std::io::{self, Read};
use std::path::Path;

use super::bookmark::{FileBookmark, FileMarker, InputBookmark};
use super::content::FileContent;
use super::fingerprint::FingerprintHasher;
use super::follower::Follower;
use super::listing;
use super::reading::checksum;
use crate::Error;
use crate::records::{Options, Reader};

/// Creates the follower that goes on from a bookmark. Returns `None` if the bookmark does not fit the file. If the
/// bookmark was saved without `files`, by a run that did not follow, its file is looked up and added to it.
pub(super) fn follower(
    path: &Path,
    options: &Options,
    bookmark: &mut InputBookmark,
) -> Result<Option<Follower>, Error> {
    if bookmark.files.is_empty() && bookmark.text.0 > 0 {
        let Some(file) = find_by_text(path, options, bookmark)? else { return Ok(None) };
        bookmark.files.push(file);
    }
    let follower = Follower::new(path.to_owned(), options.clone(), &bookmark.files)?;
    if let Some(lost) = bookmark.files.last().filter(|_| follower.has_lost_its_file()) {
        // No file has the bytes that the bookmark describes. If the followed file still starts with the same record, it
        // has been edited and not rotated. Reading it as a new file would repeat its records, so the bookmark is
        // refused.
        let first = Reader::open(path, options.clone()).ok().and_then(|mut reader| reader.next()?.ok());
        if first.is_some_and(|first| Some(checksum(&first.value)) == lost.first_record) {
            return Ok(None);
        }
    }
    Ok(Some(follower))
}

/// Finds the file of a bookmark from version 1, or from a run that did not follow. The newest files are tried first.
fn find_by_text(path: &Path, options: &Options, bookmark: &InputBookmark) -> Result<Option<FileBookmark>, Error> {
    let entries = listing::list(path)?;
    for (index, entry) in entries.iter().enumerate().rev() {
        let Ok(content) = FileContent::open(entry) else { continue };
        if !bookmark.is_start_of(Reader::new(content, options.clone())?.take_text()) {
            continue;
        }
        let mut hasher = FingerprintHasher::default();
        io::copy(&mut FileContent::open(entry)?.take(bookmark.text.0), &mut hasher)?;
        let older = entries[..index].iter().filter(|older| older.naming.is_rotated());
        let older = older.map(|older| older.modified).filter(|&modified| modified < entry.modified);
        let marker = FileMarker {
            fingerprint: hasher.fingerprint(),
            id: Some(entry.id),
            followed_id: Some(entry.id),
            since: older.max().unwrap_or(0),
            modified: entry.modified,
            is_finished: false,
        };
        return Ok(Some(FileBookmark { records: bookmark.records, first_record: None, marker }));
    }
    path.metadata()?;
    Ok(None)
}

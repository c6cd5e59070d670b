//! The error messages for a file input that cannot go on from its bookmark.

use crate::stream::connectors::assignment::Assignment;
use crate::stream::model::discard_setting;

/// Returns the error message for a file that does not fit its bookmark.
pub(super) fn changed_file_message(assignment: Option<&Assignment>) -> String {
    let discard = discard_setting([assignment.map_or("NAME", |assignment| &assignment.task)]);
    format!(
        "it is not the file that the saved state was read from; put that file back, or run once with \
         {discard} to read this one from its start, which keeps the outputs and the rest of the state; if \
         the last start had that option too, start once without it first"
    )
}

/// Returns the error message for options under which the saved position would stand for another record.
pub(super) fn changed_layout_message(assignment: Option<&Assignment>) -> String {
    let discard = discard_setting([assignment.map_or("NAME", |assignment| &assignment.task)]);
    format!(
        "its `format`, `header-line`, `no-header` or `no-quotes` has changed since the saved state was read from it, so \
         records would be skipped or repeated; undo that change, or run once with {discard} to read it from its start"
    )
}

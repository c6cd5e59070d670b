//! Tracks which parts of its messages a query reads, so that the rest need not be parsed and a missing field can be
//! reported.

use std::collections::BTreeSet;

use crate::records::Text;

/// The longest path into a message that is followed.
const MAX_TRACKED_DEPTH: usize = 16;

/// What an operator does with the parts of its input.
#[derive(Clone, Copy)]
pub enum FieldUse {
    /// The operator is a user's, and may read anything.
    Unknown,
    /// The operator reads only the topic and the clock.
    ReadsMoment,
    /// The operator may read all of its input.
    ReadsAll,
    /// The operator may read all of its input, and emits an object with some of its entries.
    Prunes,
    /// The operator reads only its arguments, and emits its input.
    Passes,
    /// The operator reads only its arguments, and emits arrays of its inputs.
    Collects,
    /// The operator emits elements of its input.
    Picks,
    /// The operator emits every element of its input.
    Flattens,
    /// The operator reads only its subject if it has one, and otherwise all of its input.
    ReadsSubject,
    /// The operator reads only its arguments, and emits something new.
    Computes,
    /// The operator emits something new, and its arguments are about the elements of its input.
    ComputesOverElements,
}

/// One step into a message: to a field, or to any element of an array.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldPathPart {
    Field(Text),
    Elements,
}

impl FieldPathPart {
    /// Returns the field's name, if the step leads to a field.
    pub fn field(&self) -> Option<&str> {
        if let Self::Field(name) = self { Some(name) } else { None }
    }
}

/// Which part of a message the values at one place in a query are.
#[derive(Clone)]
pub enum FieldCursor {
    /// The values are the part at `path`, inside `wrapped` levels of arrays that the query made.
    At { path: Vec<FieldPathPart>, wrapped: usize },
    /// The values are computed, or lie deeper than is worth following.
    Untracked,
}

impl Default for FieldCursor {
    fn default() -> Self {
        Self::At { path: Vec::new(), wrapped: 0 }
    }
}

impl FieldCursor {
    /// Returns whether the values are whole messages, or arrays of them.
    pub fn is_at_whole(&self) -> bool {
        matches!(self, Self::At { path, .. } if path.is_empty())
    }

    /// Moves the cursor one step into its values.
    fn descend(&mut self, part: FieldPathPart) {
        match (&mut *self, part) {
            (Self::At { path, wrapped: 0 }, part) if path.len() < MAX_TRACKED_DEPTH => path.push(part),
            (Self::At { wrapped: wrapped @ 1.., .. }, FieldPathPart::Elements) => *wrapped -= 1,
            _ => *self = Self::Untracked,
        }
    }
}

/// The parts of its messages that a query reads.
#[derive(Clone, Default)]
pub struct FieldUsage {
    /// The paths that the query names. Each ends in a field.
    pub paths: BTreeSet<Vec<FieldPathPart>>,
    /// The paths of the values that are read or emitted whole.
    whole: BTreeSet<Vec<FieldPathPart>>,
    /// The paths of the arrays whose elements become messages.
    pub flattened: BTreeSet<Vec<FieldPathPart>>,
    /// Whether fields that the query does not name can matter.
    pub needs_whole: bool,
    /// Whether the query has `meta` or a user's operator, which see the topic and the clock.
    pub reads_moment: bool,
}

impl FieldUsage {
    /// Moves the cursor into a field, and notes that the query names it.
    pub fn enter(&mut self, cursor: &mut FieldCursor, field: &Text) {
        cursor.descend(FieldPathPart::Field(field.clone()));
        if let FieldCursor::At { path, .. } = cursor {
            self.paths.insert(path.clone());
        }
    }

    /// Notes that all of the value at the cursor is read.
    pub fn consume(&mut self, cursor: &FieldCursor) {
        self.needs_whole |= cursor.is_at_whole();
        self.note_output(cursor);
    }

    /// Notes that the value at the cursor is passed on whole.
    pub fn note_output(&mut self, cursor: &FieldCursor) {
        if let FieldCursor::At { path, .. } = cursor {
            self.whole.insert(path.clone());
        }
    }

    /// Returns the fields that matter in the object at this path, or `None` if any may.
    pub fn read_at(&self, path: &[FieldPathPart]) -> Option<Vec<&str>> {
        if path.len() >= MAX_TRACKED_DEPTH || self.whole.iter().any(|whole| path.starts_with(whole)) {
            return None;
        }
        Some(self.paths.iter().filter_map(|named| named.strip_prefix(path)?.first()?.field()).collect())
    }

    /// Moves the cursor past an operator, and returns the cursor for the operator's arguments.
    pub fn pass(&mut self, cursor: &mut FieldCursor, field_use: FieldUse) -> FieldCursor {
        self.reads_moment |= matches!(field_use, FieldUse::Unknown | FieldUse::ReadsMoment);
        let mut inside = cursor.clone();
        match (field_use, &mut *cursor) {
            (FieldUse::Unknown | FieldUse::ReadsAll | FieldUse::ReadsSubject | FieldUse::Prunes, _) => {
                self.consume(cursor);
                inside = FieldCursor::Untracked;
                *cursor = FieldCursor::Untracked;
            }
            (FieldUse::Collects, FieldCursor::At { wrapped, .. }) => *wrapped += 1,
            (FieldUse::Passes | FieldUse::Collects, _) => {}
            (FieldUse::Flattens, FieldCursor::At { path, wrapped: 0 }) => {
                self.flattened.insert(path.clone());
                cursor.descend(FieldPathPart::Elements);
            }
            (FieldUse::Picks | FieldUse::Flattens, _) => cursor.descend(FieldPathPart::Elements),
            (FieldUse::Computes | FieldUse::ReadsMoment, _) => *cursor = FieldCursor::Untracked,
            (FieldUse::ComputesOverElements, _) => {
                inside.descend(FieldPathPart::Elements);
                *cursor = FieldCursor::Untracked;
            }
        }
        inside
    }

    /// Returns the top-level fields that are named. A name may come more than once.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.paths
            .iter()
            .filter_map(|path| if let [FieldPathPart::Field(name)] = &path[..] { Some(name.as_str()) } else { None })
    }
}

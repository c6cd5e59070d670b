//! Notices fields that a query names and no message has.

use std::collections::BTreeSet;

use super::compile::FieldPathPart;
use super::syntax::SUBTRACTION_HINT;
use crate::core::nearest;
use crate::query::Query;
use crate::records::{Text, Value};

/// The most names that are examined for one missing field. This bounds the time of the search for a similar name.
const MAX_NAMES_EXAMINED: usize = 50_000;
/// Once this many names are kept for one missing field, no further messages add to them.
const MAX_NAMES_KEPT: usize = 2000;
/// A name of this many bytes or more is not kept.
const MAX_NAME_BYTES: usize = 200;

/// Looks for some fields in each message, until it has seen them all. After that it costs nothing.
pub struct FieldWatch {
    unseen: Vec<UnseenField>,
}

/// A field that no message has had so far.
struct UnseenField {
    path: Vec<FieldPathPart>,
    /// Whether a message had the value that should hold the field. If none did, the parent is what is reported.
    has_parent: bool,
    /// Whether that value was an array, which has no fields.
    has_array_parent: bool,
    /// An array beside the missing field, whose first element has that field.
    found_in: Option<Text>,
    /// The names of the fields that were there in its place.
    others: BTreeSet<Text>,
    /// How many more names may be examined for `others`.
    names_left: usize,
}

impl FieldWatch {
    /// Watches the fields that a query names.
    pub fn of(query: &Query) -> Self {
        Self::new(query.fields().paths.iter().cloned())
    }

    /// Watches fields that are named as for [`Value::at`].
    pub fn of_fields<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(names.into_iter().map(|name| vec![FieldPathPart::Field(name.into())]))
    }

    fn new(paths: impl Iterator<Item = Vec<FieldPathPart>>) -> Self {
        let unseen = paths.map(|path| UnseenField {
            path,
            has_parent: false,
            has_array_parent: false,
            found_in: None,
            others: BTreeSet::new(),
            names_left: MAX_NAMES_EXAMINED,
        });
        Self { unseen: unseen.collect() }
    }

    /// Notes which of the watched fields this message has.
    #[inline(always)]
    pub fn see(&mut self, message: &Value) {
        if !self.unseen.is_empty() {
            self.search(message);
        }
    }

    #[inline(never)]
    fn search(&mut self, message: &Value) {
        self.unseen.retain_mut(|unseen| !unseen.find_in(message, 0));
    }

    /// Returns a warning for each field that no message has had.
    pub fn missing(&self) -> impl Iterator<Item = String> {
        self.unseen.iter().filter(|unseen| unseen.has_parent).filter_map(UnseenField::warning)
    }
}

impl UnseenField {
    /// Words the warning, with the nearest name that the messages did have.
    fn warning(&self) -> Option<String> {
        let names: Vec<&str> = self.path.iter().filter_map(FieldPathPart::field).collect();
        let name = names.last()?;
        if let Some(array) = &self.found_in {
            let missing = names.join(".");
            return Some(format!(
                "no record has the field {missing:?}; for the elements of {array:?}, use `.{array}.concat()`"
            ));
        }
        let mut hint = match nearest(name, self.others.iter().map(Text::as_str)) {
            Some(nearest) => format!("; the nearest is {nearest:?}"),
            None if self.has_array_parent && names.len() > 1 => {
                "; to reach into an array, use `concat()` or `map`".into()
            }
            None => String::new(),
        };
        let is_operand = |part: &str| self.others.contains(part) || part.parse::<u64>().is_ok();
        if name.contains('-') && name.split('-').all(is_operand) {
            hint.push_str(SUBTRACTION_HINT);
        }
        Some(format!("no record has the field {:?}{hint}", names.join(".")))
    }

    /// Returns whether the value, which lies `depth` parts down the path, has the field. If not, it notes the other
    /// names.
    fn find_in(&mut self, value: &Value, depth: usize) -> bool {
        let is_last = depth + 1 == self.path.len();
        self.has_parent |= is_last;
        self.has_array_parent |= is_last && value.as_array().is_some();
        match (self.path.get(depth), value) {
            (None, _) => true,
            (Some(FieldPathPart::Elements), Value::Array(elements)) => {
                elements.iter().any(|element| self.find_in(element, depth + 1))
            }
            (Some(FieldPathPart::Field(name)), Value::Object(object)) => match object.get(name) {
                Some(field) => self.find_in(field, depth + 1),
                // A name such as `meta.time` may also be a path into nested objects.
                None if is_last && !value.at(name).is_null() => true,
                None if is_last && self.others.len() < MAX_NAMES_KEPT => {
                    if self.others.is_empty() {
                        let array = object.iter().find(|(_, field)| !field[0][name.as_str()].is_null());
                        self.found_in = array.map(|(key, _)| key.into());
                    }
                    self.others.extend(
                        object
                            .iter()
                            .take(self.names_left)
                            .filter(|(key, _)| key.len() < MAX_NAME_BYTES)
                            .map(|(key, _)| key.into()),
                    );
                    self.names_left = self.names_left.saturating_sub(object.len());
                    false
                }
                None => false,
            },
            _ => false,
        }
    }
}

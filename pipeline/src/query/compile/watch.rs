//! Notices fields that a query names and no message has.

use std::collections::BTreeSet;

use super::fields::Part;
use crate::core::nearest;
use crate::query::Query;
use crate::records::{Text, Value};

/// It costs nothing once each field has been seen.
pub struct FieldWatch {
    unseen: Vec<Unseen>,
}

struct Unseen {
    path: Vec<Part>,
    /// Whether a message had what holds the field. If none did, that is the one to report.
    has_parent: bool,
    /// Fields that were there in its place.
    others: BTreeSet<Text>,
    /// How many more fields it may look at for those.
    patience: usize,
}

impl FieldWatch {
    pub fn of(query: &Query) -> Self {
        Self::new(query.fields().paths.iter().cloned())
    }

    /// Of names that [`Value::at`] takes.
    pub fn of_fields<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(names.into_iter().map(|name| vec![Part::Field(name.into())]))
    }

    fn new(paths: impl Iterator<Item = Vec<Part>>) -> Self {
        let unseen = paths.map(|path| Unseen { path, has_parent: false, others: BTreeSet::new(), patience: 50_000 });
        Self { unseen: unseen.collect() }
    }

    #[inline]
    pub fn see(&mut self, message: &Value) {
        if !self.unseen.is_empty() {
            self.unseen.retain_mut(|unseen| !unseen.is_in(message, 0));
        }
    }

    /// A sentence for each.
    pub fn missing(&self) -> impl Iterator<Item = String> {
        self.unseen.iter().filter(|unseen| unseen.has_parent).filter_map(|unseen| {
            let fields = unseen
                .path
                .iter()
                .filter_map(|part| if let Part::Field(name) = part { Some(name.as_str()) } else { None });
            let fields = Vec::from_iter(fields);
            let nearest = nearest(fields.last()?, unseen.others.iter().map(Text::as_str));
            let hint = nearest.map(|name| format!("; the nearest is {name:?}")).unwrap_or_default();
            Some(format!("no record has the field {:?}{hint}", fields.join(".")))
        })
    }
}

impl Unseen {
    fn is_in(&mut self, value: &Value, depth: usize) -> bool {
        let is_last = depth + 1 == self.path.len();
        self.has_parent |= is_last;
        match (self.path.get(depth), value) {
            (None, _) => true,
            (Some(Part::Elements), Value::Array(elements)) => {
                elements.iter().any(|element| self.is_in(element, depth + 1))
            }
            (Some(Part::Field(name)), Value::Object(object)) => match object.get(name) {
                Some(field) => self.is_in(field, depth + 1),
                None if is_last && !value.at(name).is_null() => true,
                None if is_last && self.others.len() < 2000 => {
                    self.others.extend(
                        object.iter().take(self.patience).filter(|(key, _)| key.len() < 200).map(|(key, _)| key.into()),
                    );
                    self.patience = self.patience.saturating_sub(object.len());
                    false
                }
                None => false,
            },
            _ => false,
        }
    }
}

//! Splits a record whose times are inside an array, as in `{"Records": [{"eventTime": …}, …]}`.
//!
//! Each *element* of the array becomes a message with its own time. If the query takes the array apart itself, with
//! `concat()`, each message is the *envelope*: a copy of the record with just that element in the array. Otherwise each
//! message is the element.

use std::mem;

use crate::query::{FieldPathPart, Query};
use crate::records::limits::RECORD_BYTES;
use crate::records::{Text, Value};

/// The most bytes, as JSON, that the copies of one envelope may have together.
const MAX_ENVELOPE_BYTES: usize = 16 * RECORD_BYTES;
/// A field that is missing is looked for in this many levels of a record.
const MAX_SEARCH_DEPTH: usize = 8;

/// The message for one element, and the value that spells its time.
pub(super) struct Element {
    pub time: Value,
    pub message: Value,
}

/// Splits the records of one query.
pub(super) struct RecordSplitter<'a> {
    pub query: &'a Query,
    /// The field that `--time` names.
    pub time_field: &'a str,
    /// The field that `--value` names.
    pub value_field: Option<&'a str>,
    /// Whether to drop the fields of an element that the query does not read, since the messages may be held for long.
    pub drops_unread_fields: bool,
}

impl RecordSplitter<'_> {
    /// Takes the elements out of the record, or returns `None` if its time is not inside an array.
    pub fn split(&self, record: &mut Value) -> Option<Result<Vec<Element>, String>> {
        if !record.at(self.time_field).is_null() {
            return None;
        }
        let path = self.path_to_times(record)?;
        let outer_array = &path[..depth_of_array(record, &path)?];
        let keeps_envelope = match self.value_field {
            Some(field) => field.split('.').next() == path.first().copied(),
            None => self.query.flattened_arrays().any(|array| field_names(array) == outer_array),
        };
        let mut walk = Walk { splitter: self, keeps_envelope, place: Vec::new(), elements: Vec::new() };
        let elements = walk.descend(mem::take(record), &path).map(|()| walk.elements);
        Some(elements.and_then(|elements| self.check_use(outer_array, &elements).map(|()| elements)))
    }

    /// Fails if the query looks for the array in messages that are the array's elements.
    fn check_use(&self, array: &[&str], elements: &[Element]) -> Result<(), String> {
        let Some(&name) = array.first().filter(|_| self.value_field.is_none() && !elements.is_empty()) else {
            return Ok(());
        };
        let has_field =
            |element: &Element| element.message.as_object().is_some_and(|object| object.get(name).is_some());
        if self.query.named_fields().all(|field| field != name) || elements.iter().any(has_field) {
            return Ok(());
        }
        let array = array.join(".");
        Err(format!(
            "with this --time, each element of {array:?} is a record; leave `.{array}` out of the query, or write \
             `.{array}.concat()`"
        ))
    }

    /// Returns the fields that lead from the record through arrays to the times. `--time` gives either all of them, or
    /// those within an array that the query takes apart.
    fn path_to_times(&self, record: &Value) -> Option<Vec<&str>> {
        let written: Vec<&str> = self.time_field.split('.').collect();
        if record.as_object().is_some() && depth_of_array(record, &written).is_some() {
            return Some(written);
        }
        let arrays = self.query.flattened_arrays().filter(|_| self.value_field.is_none());
        arrays.map(|array| [field_names(array), written.clone()].concat()).find(|path| may_hold(record, path))
    }
}

/// The splitting of one record.
struct Walk<'a> {
    splitter: &'a RecordSplitter<'a>,
    keeps_envelope: bool,
    /// Where the current value is in the envelope.
    place: Vec<FieldPathPart>,
    elements: Vec<Element>,
}

impl Walk<'_> {
    /// Adds the elements within a value, in which the path leads to the times.
    fn descend(&mut self, mut value: Value, path: &[&str]) -> Result<(), String> {
        let Some(depth) = depth_of_array(&value, path) else {
            self.add_element(value, path);
            return Ok(());
        };
        let (to_array, within) = path.split_at(depth);
        let Some(Value::Array(array)) = field_mut(&mut value, to_array).map(mem::take) else { return Ok(()) };

        let (first, outer_depth) = (self.elements.len(), self.place.len());
        if self.keeps_envelope {
            self.place.extend(to_array.iter().map(|&name| FieldPathPart::Field(name.into())));
            self.place.push(FieldPathPart::Elements);
        }
        for element in array {
            self.descend(element, within)?;
        }
        self.place.truncate(outer_depth);
        if self.keeps_envelope { wrap(&mut self.elements[first..], &value, to_array) } else { Ok(()) }
    }

    fn add_element(&mut self, mut message: Value, time_path: &[&str]) {
        let time = message.at(&time_path.join(".")).clone();
        let RecordSplitter { query, value_field, drops_unread_fields, .. } = self.splitter;
        // An element without a time keeps its fields, so that the error can suggest one of them.
        if *drops_unread_fields
            && value_field.is_none()
            && !time.is_null()
            && let Some(read) = query.fields_read_at(&self.place)
            && let Value::Object(object) = message
        {
            let is_needed = |name: &Text| name == "topic" || read.contains(&name.as_str());
            message = Value::Object(object.into_iter().filter(|(name, _)| is_needed(name)).collect());
        }
        self.elements.push(Element { time, message });
    }
}

/// Puts each message into a copy of the envelope, as the only element of the array at the path.
fn wrap(elements: &mut [Element], envelope: &Value, to_array: &[&str]) -> Result<(), String> {
    if envelope.to_string().len().saturating_mul(elements.len()) > MAX_ENVELOPE_BYTES {
        return Err(format!(
            "a copy of the record's other fields for each element would be over the limit of {} MiB; \
             leave out `concat()`, so that the query gets just the elements",
            MAX_ENVELOPE_BYTES >> 20
        ));
    }
    for Element { message, .. } in elements {
        let element = mem::replace(message, envelope.clone());
        if let Some(array) = field_mut(message, to_array) {
            *array = vec![element].into();
        }
    }
    Ok(())
}

/// Returns how many fields of the path lead to an array, if one comes before the path's end.
fn depth_of_array(mut value: &Value, path: &[&str]) -> Option<usize> {
    for (depth, name) in path.iter().enumerate() {
        if value.as_array().is_some() {
            return Some(depth);
        }
        value = &value[*name];
    }
    None
}

/// Returns whether the path leads to a value through any element of the arrays on its way, or ends in an empty array.
fn may_hold(value: &Value, path: &[&str]) -> bool {
    match (value, path) {
        (_, []) => !value.is_null(),
        (Value::Array(elements), _) => elements.is_empty() || elements.iter().any(|element| may_hold(element, path)),
        (_, [first, rest @ ..]) => may_hold(&value[*first], rest),
    }
}

fn field_mut<'a>(mut value: &'a mut Value, path: &[&str]) -> Option<&'a mut Value> {
    for name in path {
        let Value::Object(object) = value else { return None };
        value = object.get_mut(name)?;
    }
    Some(value)
}

fn field_names(path: &[FieldPathPart]) -> Vec<&str> {
    path.iter().filter_map(FieldPathPart::field).collect()
}

/// Returns the path to a field of this name, in any letter case, within the value. Only the first element of an array
/// is searched.
pub(super) fn path_to_field(value: &Value, name: &str, depth: usize) -> Option<String> {
    match value {
        _ if depth > MAX_SEARCH_DEPTH => None,
        Value::Array(elements) => path_to_field(elements.first()?, name, depth + 1),
        Value::Object(object) => {
            if let Some((key, _)) = object.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)) {
                return Some(key.to_owned());
            }
            object.iter().find_map(|(key, inner)| Some(format!("{key}.{}", path_to_field(inner, name, depth + 1)?)))
        }
        _ => None,
    }
}

/// Returns the innermost value that a path such as `Records.eventTime` reaches through the first element of arrays.
pub(super) fn innermost<'a>(mut value: &'a Value, path: &str) -> &'a Value {
    for name in path.split('.') {
        match &value[name] {
            Value::Array(elements) => value = elements.first().unwrap_or(value),
            object @ Value::Object(_) => value = object,
            _ => {}
        }
    }
    value
}

//! Turns records into the messages of a query, and notices fields and topics that the query names but never finds.

use super::nested::{Element, RecordSplitter, innermost, path_to_field};
use super::time_check::TimeCheck;
use crate::core::nearest;
use crate::query::{FieldWatch, Query};
use crate::records::{Audience, Text, Time, TimeError, TimeSpelling, TimeZone, Value};

/// All fields of this many first records are read, so that the nearest name to a missing field can be suggested.
const SAMPLE_RECORDS: u64 = 1000;

/// Takes the time, the topic and the value of a message from each record.
pub(super) struct RecordConverter {
    query: Query,
    /// The field that `--time` names.
    time_field: Option<String>,
    /// The field that `--value` names.
    value_field: Option<String>,
    spelling: TimeSpelling,
    /// Looks for the field of `--value` in the records.
    record_fields: FieldWatch,
    /// Looks for the query's fields in the messages.
    message_fields: FieldWatch,
    record_count: u64,
    /// How many of the records were arrays.
    array_count: u64,
    time_check: TimeCheck,
    topic_match: TopicMatch,
    nesting: Nesting,
    /// The zone of the times that have no offset.
    zone: TimeZone,
}

/// Whether the times are inside arrays. The first record that has a time decides.
#[derive(Clone, Copy, PartialEq)]
enum Nesting {
    Undecided,
    Flat,
    Nested,
}

/// Whether any record's topic has matched the query's glob.
enum TopicMatch {
    /// No record has had a topic.
    NoTopics,
    /// Records have had topics, but none has matched.
    Unmatched { first_topic: String },
    /// A topic has matched, or the query has no glob.
    Matched,
}

impl RecordConverter {
    pub fn new(
        query: &Query,
        time_field: Option<String>,
        value_field: Option<String>,
        spelling: TimeSpelling,
        zone: &TimeZone,
    ) -> Self {
        Self {
            nesting: if time_field.is_some() { Nesting::Undecided } else { Nesting::Flat },
            zone: zone.clone(),
            query: query.clone(),
            record_fields: FieldWatch::of_fields(value_field.as_deref()),
            message_fields: FieldWatch::of(query),
            time_field,
            value_field,
            spelling,
            record_count: 0,
            array_count: 0,
            time_check: TimeCheck::START,
            topic_match: if query.topic().is_some() { TopicMatch::NoTopics } else { TopicMatch::Matched },
        }
    }

    /// Returns the fields of a record that the options and the query name.
    pub fn named_fields(&self) -> Vec<&str> {
        let mut fields = Vec::new();
        for name in [&self.time_field, &self.value_field].into_iter().flatten() {
            // `a.b` may be the field `b` within `a`, or a field with a dot in its name.
            fields.extend(name.split('.').next());
            fields.push(name.as_str());
        }
        if self.query.reads_topics() {
            fields.push("topic");
        }
        if self.value_field.is_none() {
            fields.extend(self.query.named_fields());
        }
        fields
    }

    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn record_count(&self) -> u64 {
        self.record_count
    }

    /// Returns whether the first records have been read, after which the fields that are needed no longer change.
    pub fn has_sampled(&self) -> bool {
        self.record_count >= SAMPLE_RECORDS
    }

    /// Returns whether the reader may skip all but the [named fields](Self::named_fields) from now on.
    pub fn needs_only_named_fields(&self) -> bool {
        self.has_sampled() && (self.value_field.is_some() || !self.query.needs_whole_messages())
    }

    /// Takes the elements out of a record whose times are inside an array. Returns `None` for any other record.
    #[inline(always)]
    pub fn split(&mut self, record: &mut Value) -> Option<Result<Vec<Element>, String>> {
        if self.nesting == Nesting::Flat { None } else { self.split_if_nested(record) }
    }

    #[inline(never)]
    fn split_if_nested(&mut self, record: &mut Value) -> Option<Result<Vec<Element>, String>> {
        let time_field = self.time_field.as_deref()?;
        let splitter = RecordSplitter {
            query: &self.query,
            time_field,
            value_field: self.value_field.as_deref(),
            drops_unread_fields: self.has_sampled(),
        };
        let elements = splitter.split(record);
        let time = match &elements {
            Some(Ok(elements)) => elements.iter().map(|element| &element.time).find(|time| !time.is_null()),
            _ => Some(record.at(time_field)).filter(|time| !time.is_null()),
        };
        if time.is_some() && self.nesting == Nesting::Undecided {
            self.nesting = if elements.is_some() { Nesting::Nested } else { Nesting::Flat };
        }
        elements
    }

    /// Like [`Self::convert`], for an element that [`Self::split`] gave.
    pub fn convert_element(&mut self, element: &mut Element) -> Result<(Option<Time>, Option<Text>), String> {
        let name = self.time_field.as_deref().unwrap_or_default();
        let time = read_time(&self.spelling, &self.zone, &mut self.time_check, name, &element.time, &element.message)?;
        Ok((Some(time), self.take_topic_and_value(&mut element.message)))
    }

    /// Reads a record's time and topic, and replaces the record with the value that the query gets. The record stays in
    /// place, because moving a value that was just written stalls the processor.
    ///
    /// # Errors
    ///
    /// Fails if the record has no usable time.
    #[inline(always)]
    pub fn convert(&mut self, record: &mut Value) -> Result<(Option<Time>, Option<Text>), String> {
        let time = match &self.time_field {
            Some(name) => {
                Some(read_time(&self.spelling, &self.zone, &mut self.time_check, name, record.at(name), record)?)
            }
            None => None,
        };
        Ok((time, self.take_topic_and_value(record)))
    }

    /// Returns a record's topic, and replaces the record with the value that the query gets.
    #[inline(always)]
    fn take_topic_and_value(&mut self, record: &mut Value) -> Option<Text> {
        self.record_count += 1;
        self.array_count += u64::from(record.as_array().is_some());
        self.record_fields.see(record);
        let topic = if self.query.reads_topics() { record["topic"].as_str() } else { None };
        if let Some(topic) = topic
            && !matches!(self.topic_match, TopicMatch::Matched)
        {
            if self.query.takes_topic(topic) {
                self.topic_match = TopicMatch::Matched;
            } else if matches!(self.topic_match, TopicMatch::NoTopics) {
                self.topic_match = TopicMatch::Unmatched { first_topic: Value::from(topic).excerpt() };
            }
        }
        let topic = topic.map(Into::into);
        if let Some(name) = &self.value_field {
            *record = record.at(name).clone();
        }
        self.message_fields.see(record);
        topic
    }

    /// Returns why the times cannot be trusted, if all of them so far look like dates in another unit.
    #[inline(always)]
    pub fn suspect_times(&self) -> Option<String> {
        let TimeCheck::Suspect(range) = self.time_check else { return None };
        self.describe_suspicion(range)
    }

    #[cold]
    fn describe_suspicion(&self, range: [Time; 2]) -> Option<String> {
        Some(format!(
            "field {:?}: {}",
            self.time_field.as_ref()?,
            self.spelling.suspicion(range)?.render(Audience::CommandLine)
        ))
    }

    /// Returns warnings that may explain an empty or null answer.
    pub fn warnings(&self) -> Vec<String> {
        if self.record_count == 0 {
            return Vec::new();
        }
        let glob = self.query.topic().unwrap_or_default();
        let mut warnings = match &self.topic_match {
            TopicMatch::Unmatched { first_topic } => {
                vec![format!("no record's topic matches {glob:?}; the first is {first_topic}")]
            }
            TopicMatch::NoTopics => vec![format!(
                "no record has a field \"topic\" with a string to match {glob:?}; to take every record, start the query with `.`"
            )],
            TopicMatch::Matched => Vec::new(),
        };
        warnings.extend(self.record_fields.missing().chain(self.message_fields.missing()));
        if !warnings.is_empty() && self.array_count == self.record_count {
            warnings.push("each record is an array; to read the elements of one as records, give --format json".into());
        }
        warnings
    }
}

/// Reads the value of the record's field `name` as a time, and has `check` look at it.
#[inline(always)]
fn read_time(
    spelling: &TimeSpelling,
    zone: &TimeZone,
    check: &mut TimeCheck,
    name: &str,
    value: &Value,
    record: &Value,
) -> Result<Time, String> {
    let time = spelling.read_in(value, zone).map_err(|error| unusable_time(name, record, &error))?;
    check.observe(time, value, spelling).map_err(|reason| format!("field {name:?}: {reason}"))?;
    Ok(time)
}

/// Words the error for a record whose time cannot be read, with a hint if the field is missing.
#[cold]
fn unusable_time(name: &str, record: &Value, error: &TimeError) -> String {
    let hint = match (error, record) {
        (TimeError::Missing, Value::Object(object)) if object.get(name).is_none() => {
            let last_name = name.rsplit('.').next().unwrap_or(name);
            // An element has the field under a shorter path than `--time` gives.
            let is_written = |path: &String| name == path || name.ends_with(&format!(".{path}"));
            let siblings = innermost(record, name).as_object().unwrap_or(object);
            match path_to_field(record, last_name, 0).filter(|path| !is_written(path) && path.contains('.')) {
                Some(path) => Some(format!("; the record has it elsewhere, so give --time {path}")),
                // Only the first 1,000 fields are compared, which bounds the work for a huge record.
                None => nearest(last_name, siblings.iter().take(1000).map(|(key, _)| key))
                    .map(|key| format!("; the nearest field is {key:?}")),
            }
        }
        (TimeError::Missing, Value::Array(_)) => Some("; for an array of records, give --format json".into()),
        _ => None,
    };
    format!("field {name:?}: {error}{}", hint.unwrap_or_default())
}

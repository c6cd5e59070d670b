//! Makes messages of records, and notices what the query looks for in vain.

use super::time_check::TimeCheck;
use crate::core::nearest;
use crate::query::{FieldWatch, Message, Query};
use crate::records::{TimeError, TimeSpelling, Value};

pub(super) struct Messages {
    query: Query,
    time: Option<String>,
    value: Option<String>,
    spelling: TimeSpelling,
    in_records: FieldWatch,
    in_messages: FieldWatch,
    count: u64,
    arrays: u64,
    times: TimeCheck,
    /// A topic that was seen, until one has matched.
    unmatched: Option<Option<String>>,
}

impl Messages {
    /// The fields of this many records are all read, to find the nearest to a missing one.
    const SAMPLE: u64 = 1000;

    pub fn new(query: &Query, time: Option<String>, value: Option<String>, spelling: TimeSpelling) -> Self {
        let in_records = FieldWatch::of_fields(value.as_deref());
        let (in_messages, unmatched) = (FieldWatch::of(query), query.topic().map(|_| None));
        Self {
            query: query.clone(),
            time,
            value,
            spelling,
            in_records,
            in_messages,
            count: 0,
            arrays: 0,
            times: TimeCheck::START,
            unmatched,
        }
    }

    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        let options = self.time.iter().chain(&self.value).flat_map(|name| name.split('.').take(1).chain([&**name]));
        let topic = self.query.reads_topics().then_some("topic");
        options.chain(topic).chain(self.query.named_fields().filter(|_| self.value.is_none()))
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn need_only_named_fields(&self) -> bool {
        self.count >= Self::SAMPLE && (self.value.is_some() || !self.query.needs_whole_messages())
    }

    #[inline(always)]
    pub fn of(&mut self, record: Value) -> Result<Message, String> {
        self.count += 1;
        self.arrays += u64::from(record.as_array().is_some());
        self.in_records.see(&record);
        let time = match &self.time {
            Some(name) => {
                let value = record.at(name);
                let time = self.spelling.read(value).map_err(|error| unusable_time(name, &record, &error))?;
                self.times
                    .observe(time, value, &self.spelling)
                    .map_err(|reason| format!("field {name:?}: {reason}"))?;
                Some(time)
            }
            None => None,
        };
        let topic = if self.query.reads_topics() { record["topic"].as_str() } else { None };
        if let (Some(seen), Some(topic)) = (&mut self.unmatched, topic) {
            seen.get_or_insert_with(|| Value::from(topic).excerpt());
            self.unmatched.take_if(|_| self.query.takes_topic(topic));
        }
        let topic = topic.map(Into::into);
        let value = match &self.value {
            Some(name) => record.at(name).clone(),
            None => record,
        };
        self.in_messages.see(&value);
        Ok(Message { value, topic, time, number: None })
    }

    /// Why the times cannot be trusted, if all of them so far look like dates in another unit.
    #[inline]
    pub fn suspect_times(&self) -> Option<String> {
        let TimeCheck::Suspect(range) = self.times else { return None };
        Some(format!("field {:?}: {}", self.time.as_ref()?, self.spelling.doubt(range)?))
    }

    /// What may explain an empty or null answer.
    pub fn warnings(&self) -> Vec<String> {
        let glob = self.query.topic().unwrap_or_default();
        let mut warnings = match &self.unmatched {
            _ if self.count == 0 => return Vec::new(),
            Some(Some(seen)) => vec![format!("no record's topic matches {glob:?}; the first is {seen}")],
            Some(None) => vec![format!(
                "no record has a field \"topic\" with a string to match {glob:?}; to take every record, start the query with `.`"
            )],
            None => Vec::new(),
        };
        warnings.extend(self.in_records.missing().chain(self.in_messages.missing()));
        if !warnings.is_empty() && self.arrays == self.count {
            warnings.push("each record is an array; to read the elements of one as records, give --format json".into());
        }
        warnings
    }
}

#[cold]
fn unusable_time(name: &str, record: &Value, error: &TimeError) -> String {
    let hint = match (error, record) {
        (TimeError::Missing, Value::Object(object)) if object.get(name).is_none() => {
            nearest(name, object.iter().take(1000).map(|(key, _)| key))
                .map(|key| format!("; the nearest field is {key:?}"))
        }
        (TimeError::Missing, Value::Array(_)) => Some("; for an array of records, give --format json".into()),
        _ => None,
    };
    format!("field {name:?}: {error}{}", hint.unwrap_or_default())
}

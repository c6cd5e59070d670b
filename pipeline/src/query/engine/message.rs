//! What goes into a query, and what comes out.

use std::time::Duration;

use crate::query::limits::JUMP_PERIODS;
use crate::records::{Text, Time, Value, format_duration};

/// One input of a query.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub(crate) value: Value,
    pub(crate) topic: Option<Text>,
    pub(crate) time: Option<Time>,
    pub(crate) number: Option<u64>,
}

impl Message {
    /// A message without a topic, which happens at whatever time the query's clock shows. If that has not started,
    /// it starts at the system's time.
    pub fn new(value: impl Into<Value>) -> Self {
        Self { value: value.into(), topic: None, time: None, number: None }
    }

    /// What the start of a query is matched against.
    pub fn topic(self, topic: &str) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// When it happened: a [`Time`], a `SystemTime` or epoch milliseconds.
    pub fn at(self, time: impl Into<Time>) -> Self {
        Self { time: Some(time.into()), ..self }
    }

    /// What [`Invalid`] calls it, such as its line. By default messages are counted from 1.
    pub fn numbered(self, number: u64) -> Self {
        Self { number: Some(number), ..self }
    }
}

impl From<Value> for Message {
    fn from(value: Value) -> Self {
        Self::new(value)
    }
}

impl From<serde_json::Value> for Message {
    fn from(value: serde_json::Value) -> Self {
        Self::new(value)
    }
}

/// One result of a query.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    /// For the result of a period, the start of that period; the whole input starts at its earliest time. For any other
    /// result, what the clock showed: the time of its message, or the end of an `after` window.
    pub time: Time,
    /// The result.
    pub value: Value,
}

/// A message, or something made of messages, that was dropped at one operator. The query can go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{cause}", number.map(|number| format!("message {number}: ")).unwrap_or_default())]
pub struct Invalid {
    /// The [number](Message::numbered) of the message at fault, or for a timer or the end, of the last one taken.
    pub number: Option<u64>,
    /// Why.
    pub cause: Cause,
}

/// Why something is [`Invalid`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Cause {
    /// An operator cannot use it.
    #[error("`{operator}` {reason}")]
    Unfit { operator: &'static str, reason: String },
    /// It is older than the clock. With this `delay` it would have been in time.
    #[error(
"the time {time} is too late, as {clock} has been reached; it needs a delay of {}",
        format_duration(*delay)
    )]
    Late { time: Time, clock: Time, delay: Duration },
    /// It would move the clock by more than [`JUMP_PERIODS`].
    #[error(
        "the time jumps from {clock} to {time}, which is over the limit of {JUMP_PERIODS} periods of {}",
        format_duration(*period)
    )]
    Jump { time: Time, clock: Time, period: Duration },
}

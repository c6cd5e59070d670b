//! What goes into a query, and what comes out.

use std::time::Duration;

use crate::query::limits::JUMP_PERIODS;
use crate::records::{Text, Time, TimeSpelling, TimeZone, Value, format_duration};

/// One input of a query.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub(crate) value: Value,
    pub(crate) topic: Option<Text>,
    pub(crate) time: Option<Time>,
    pub(crate) number: Option<u64>,
}

impl Message {
    /// Makes a message without a topic, which happens at whatever time the query's clock shows. If the clock has not
    /// started, it starts at the system's time.
    pub fn new(value: impl Into<Value>) -> Self {
        Self { value: value.into(), topic: None, time: None, number: None }
    }

    /// Sets the topic, which the glob at the start of a query is matched against.
    pub fn topic(self, topic: &str) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Sets when the message happened: a [`Time`], a `SystemTime` or epoch milliseconds.
    pub fn at(self, time: impl Into<Time>) -> Self {
        Self { time: Some(time.into()), ..self }
    }

    /// Sets the number by which [`Invalid`] refers to the message, such as its line. By default messages are counted
    /// from 1.
    pub fn numbered(self, number: u64) -> Self {
        Self { number: Some(number), ..self }
    }

    /// Moves the message out, and leaves an empty one.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(Value::Null))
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

/// The topic and the time of the event that an operator is working on.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Moment<'a> {
    /// The topic of the input message. Timers and the end of the input have none.
    pub topic: Option<&'a str>,
    /// The query's clock.
    pub time: Time,
    /// How the messages spell the times that `min`, `max` and `sort` compare.
    pub(super) spelling: &'a TimeSpelling,
    /// The zone of those times that have no offset.
    pub(super) zone: &'a TimeZone,
}

impl<'a> Moment<'a> {
    /// Makes a moment at which times have the default spelling.
    pub(super) fn new(topic: Option<&'a str>, time: Time) -> Self {
        Self { topic, time, spelling: const { &TimeSpelling::DEFAULT }, zone: const { &TimeZone::UTC } }
    }

    /// Returns the time that a text in a message spells, if it spells one.
    pub(super) fn recognize_time(&self, text: &str) -> Option<Time> {
        self.spelling.recognize(text, self.zone)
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
    /// Why it was dropped.
    pub cause: Cause,
}

/// Why something is [`Invalid`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An operator cannot use the message.
    #[error("`{operator}` {reason}")]
    Unfit {
        /// The operator's name.
        operator: &'static str,
        /// What is wrong, worded to follow that name.
        reason: String,
    },
    /// The message is older than the query's clock.
    #[error(
        "the time {time} is too late, as {clock} has been reached; it needs a delay of {}",
        format_duration(*delay)
    )]
    Late {
        /// The message's time.
        time: Time,
        /// The time that the query had reached.
        clock: Time,
        /// A delay with which the message would have been in time.
        delay: Duration,
    },
    /// The message would move the clock by more than [`JUMP_PERIODS`].
    #[error(
        "the time jumps from {clock} to {time}, which is over the limit of {JUMP_PERIODS} periods of {}",
        format_duration(*period)
    )]
    Jump {
        /// The message's time.
        time: Time,
        /// The time that the query had reached.
        clock: Time,
        /// The query's shortest period.
        period: Duration,
    },
}

//! The numbers and times by which records are ranked.

use std::cmp::Ordering;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::unit::{MixedUnits, Unit};
use crate::records::{ExactAmount, Time, Value};

/// A number or a time that is compared with others of its kind.
#[derive(Clone)]
pub enum SortKey {
    /// A number, which may have a currency.
    Amount(ExactAmount),
    /// An instant.
    Time(Time),
}

impl SortKey {
    /// Returns what the key measures.
    #[inline]
    pub(crate) fn unit(&self) -> Unit {
        match self {
            Self::Amount(amount) => Unit::of(amount),
            Self::Time(_) => Unit::Time,
        }
    }

    /// Compares two keys whose units go together. To make the order total, numbers come before times.
    #[inline]
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Amount(own), Self::Amount(other)) => own.exact.compare(&other.exact),
            (Self::Time(own), Self::Time(other)) => own.cmp(other),
            (Self::Amount(_), Self::Time(_)) => Ordering::Less,
            (Self::Time(_), Self::Amount(_)) => Ordering::Greater,
        }
    }

    /// Becomes the other key if that compares to this one as `wanted`. After a failure, this key is unchanged.
    #[inline]
    pub(crate) fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), MixedUnits> {
        match (self, other) {
            (Self::Amount(own), Self::Amount(other)) => own.keep_extreme(other, wanted)?,
            (Self::Time(own), Self::Time(other)) if other.cmp(own) == wanted => *own = other,
            (Self::Time(_), Self::Time(_)) => {}
            _ => return Err(MixedUnits::TimesAndNumbers),
        }
        Ok(())
    }

    /// Returns the time, if the key is one.
    pub(crate) fn into_time(self) -> Option<Time> {
        if let Self::Time(time) = self { Some(time) } else { None }
    }
}

/// A time becomes text in the form of RFC 3339.
impl From<SortKey> for Value {
    fn from(key: SortKey) -> Self {
        match key {
            SortKey::Amount(amount) => amount.to_value(),
            SortKey::Time(time) => time.to_string().into(),
        }
    }
}

/// A checkpoint holds an amount as it holds the state of a minimum or a maximum of amounts, and a time as a list of its
/// milliseconds alone.
impl Serialize for SortKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Amount(amount) => amount.serialize(serializer),
            Self::Time(time) => [time.millis()].serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for SortKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = match Value::deserialize(deserializer)? {
            list @ Value::Array(_) => list.to().map(|[millis]: [i64; 1]| Self::Time(Time::from_millis(millis))),
            amount => amount.to().map(Self::Amount),
        };
        key.map_err(D::Error::custom)
    }
}

//! Time zones: finding one by its name, and the spans of time between the changes of its clock.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::{self, TimeZoneDatabase};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Time;
use crate::core::misspelt;

/// A time zone of the IANA database, such as `Europe/Berlin`. The default is UTC.
///
/// Parse a name to get a zone. The rules come from the system's database, or from a copy in the program if the system
/// does not have the zone. Two zones are equal if they have the same name.
///
/// ```
/// use pipeline::records::TimeZone;
///
/// let zone: TimeZone = "europe/berlin".parse()?;
/// assert_eq!(zone.name(), "Europe/Berlin");
/// # Ok::<(), pipeline::Error>(())
/// ```
#[derive(Clone)]
pub struct TimeZone(tz::TimeZone);

/// The error for a name that is not in the IANA database of time zones.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` is not a time zone; {}", match .suggestion {
    Some(suggestion) => format!("did you mean `{suggestion}`?"),
    None => "give an IANA name such as `Europe/Berlin`, `America/New_York` or `UTC`".to_owned(),
})]
pub struct UnknownTimeZone {
    name: String,
    suggestion: Option<String>,
}

/// A span of time in which a zone's clock is not changed. All fields are in milliseconds.
pub(super) struct OffsetSpan {
    /// The change of the clock that starts the span, if there is one.
    pub start: Option<i128>,
    /// The change of the clock that ends the span, if there is one.
    pub end: Option<i128>,
    /// How far the clock is ahead of UTC.
    pub offset: i128,
    /// How far the clock was put forward at the start. The shift is negative if the clock was put back.
    pub shift: i128,
}

impl TimeZone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(tz::TimeZone::UTC);

    /// Returns the zone's name, as the database spells it.
    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("UTC")
    }

    /// Writes a time as RFC 3339, with the zone's offset at that time. It writes UTC if the offset has seconds, as some
    /// had long ago, because that format cannot hold them.
    pub fn format(&self, time: Time) -> String {
        if let Ok(timestamp) = Timestamp::from_millisecond(time.millis())
            && *self != Self::UTC
        {
            let offset = self.0.to_offset(timestamp);
            if offset.seconds() % 60 == 0 {
                return format!("{:.3}", timestamp.display_with_offset(offset));
            }
        }
        time.to_string()
    }

    /// Returns the instant at which the zone's clock shows what a clock in UTC shows at `local`. A time that the clock
    /// shows twice is the first of the two, and a time that it skips is moved on by the length of the gap.
    #[inline]
    pub(super) fn instant_of(&self, local: Time) -> Option<Time> {
        if self.0 == tz::TimeZone::UTC {
            return Some(local);
        }
        let clock = tz::TimeZone::UTC.to_datetime(Timestamp::from_millisecond(local.0).ok()?);
        Some(Time(self.0.to_timestamp(clock).ok()?.as_millisecond()))
    }

    /// Returns the zone as jiff has it.
    pub(super) fn rules(&self) -> &tz::TimeZone {
        &self.0
    }

    /// Returns the span that holds an instant. The clock is never changed outside the years -9999 to 9999.
    pub(super) fn span_at(&self, millis: i128) -> OffsetSpan {
        if self.0 == tz::TimeZone::UTC {
            return OffsetSpan { start: None, end: None, offset: 0, shift: 0 };
        }
        let (first, last) = (Timestamp::MIN.as_second() + 1, Timestamp::MAX.as_second() - 1);
        let second = millis.div_euclid(1000).clamp(first.into(), last.into()) as i64;
        let timestamp = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MIN);
        let offset_at = |second| i128::from(self.0.to_offset(timestamp(second)).seconds()) * 1000;

        // Clocks are changed on whole seconds. Both iterators leave out a change at the instant that they are given.
        let start = self.0.preceding(timestamp(second + 1)).next().map(|change| change.timestamp().as_second());
        let end = self.0.following(timestamp(second)).next().map(|change| change.timestamp().as_second());
        let offset = offset_at(second);
        OffsetSpan {
            start: start.map(|start| i128::from(start) * 1000),
            end: end.filter(|&end| end <= last).map(|end| i128::from(end) * 1000),
            offset,
            shift: start.map_or(0, |start| offset - offset_at(start - 1)),
        }
    }
}

/// Finds a zone by its IANA name, in any letter case.
impl FromStr for TimeZone {
    type Err = UnknownTimeZone;

    fn from_str(name: &str) -> Result<Self, UnknownTimeZone> {
        match tz::db().get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)) {
            Ok(zone) if !zone.is_unknown() => Ok(Self(zone)),
            _ => Err(UnknownTimeZone { name: name.to_owned(), suggestion: similar_name(name) }),
        }
    }
}

/// Returns the zone of the city with this name, or else the zone whose name is nearly this one.
fn similar_name(name: &str) -> Option<String> {
    let names: Vec<String> = TimeZoneDatabase::bundled().available().map(|name| name.to_string()).collect();
    let city = |name: &str| name.rsplit('/').next().unwrap_or(name).replace(' ', "_").to_lowercase();
    if let Some(known) = names.iter().find(|known| city(known) == city(name)) {
        return Some(known.clone());
    }
    // The sign in a name such as `Etc/GMT+2` is the opposite of the usual one, so such a suggestion would mislead.
    let places = names.iter().map(String::as_str).filter(|known| known.contains('/') && !known.starts_with("Etc/"));
    misspelt(name, places).map(String::from)
}

impl Default for TimeZone {
    fn default() -> Self {
        Self::UTC
    }
}

impl PartialEq for TimeZone {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for TimeZone {}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for TimeZone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for TimeZone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_gets_a_suggestion() {
        let message = |name: &str| name.parse::<TimeZone>().unwrap_err().to_string();
        assert_eq!(message("Europe/Berln"), "`Europe/Berln` is not a time zone; did you mean `Europe/Berlin`?");
        assert!(message("new york").contains("did you mean `America/New_York`?"));
        for name in ["", "+02:00", "CEST", "Etc/Unknown"] {
            assert!(message(name).contains("give an IANA name"), "{}", message(name));
        }
    }
}

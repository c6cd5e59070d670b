//! Cron expressions, and the times at which they fire.

use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::JobError;

/// When a schedule fires: a cron expression of five fields, or six with seconds first, in a time zone.
///
/// A `&str` converts into one in UTC.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cron {
    expression: String,
    zone: Option<String>,
}

impl Cron {
    /// An expression in UTC.
    pub fn new(expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), zone: None }
    }

    /// Reads it in an IANA time zone, such as `Europe/Paris`.
    #[must_use]
    pub fn in_zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// The first firing after a time. Both are in milliseconds since the epoch.
    pub fn next_after(&self, time: u64) -> Result<u64, JobError> {
        let next = || -> Result<_, Box<dyn std::error::Error>> {
            let zone = self.zone.as_deref().map_or(Ok(TimeZone::UTC), TimeZone::get)?;
            let after = Timestamp::from_second(i64::try_from(time / 1000)?)?.to_zoned_datetime(zone);
            let next = croner::Cron::from_str(&self.expression)?.find_next_occurrence(&after, false)?;
            Ok(next.timestamp().as_millisecond().try_into()?)
        };
        next()
            .map_err(|error| JobError::Invalid(format!("the schedule {:?} has no next time: {error}", self.expression)))
    }
}

impl From<&str> for Cron {
    fn from(expression: &str) -> Self {
        Self::new(expression)
    }
}

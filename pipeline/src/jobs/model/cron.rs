//! Cron expressions, and the times at which they fire.
//!
//! `croner` finds the local times that an expression names. This file turns them into instants, because `croner`'s own
//! daylight-saving rules depend on how an expression is spelled, and lose a skipped time just before midnight.

use std::fmt::Display;
use std::str::FromStr;

use croner::errors::CronError;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::error::JobError;

/// When a schedule fires: a cron expression in a time zone. The expression has five fields, or six with seconds first,
/// or seven with seconds first and a year last.
///
/// A `&str` converts into one in UTC.
///
/// # Daylight saving
///
/// Each local time that the expression names fires once. If the clocks skip that time, it fires at the moment they
/// jump, and all the times that fall on that moment fire as one. If the clocks repeat that time, it fires the first
/// time.
///
/// The exception is an expression that names all 24 hours, such as `*/15 * * * *`. It fires whenever the clock shows a
/// time that it names, so it keeps its pace through a skipped or a repeated hour.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cron {
    expression: String,
    zone: Option<String>,
}

impl Cron {
    /// Returns an expression that is read in UTC. It is checked when it is first used.
    pub fn new(expression: impl Into<String>) -> Self {
        Self { expression: expression.into(), zone: None }
    }

    /// Reads the expression in an IANA time zone, such as `Europe/Paris`.
    #[must_use]
    pub fn in_zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// Returns the first firing after a time. Both are in milliseconds since the epoch.
    ///
    /// # Errors
    ///
    /// Returns [`JobError::Invalid`] if the expression or the time zone is wrong, or if the expression names no later
    /// time.
    pub fn next_after(&self, time: u64) -> Result<u64, JobError> {
        self.next_firing(time)?.ok_or_else(|| self.no_next_time("it names no date in the future"))
    }

    /// Like [`Self::next_after`], but returns `None` if the expression names no later time, as after its last year.
    pub(crate) fn next_firing(&self, after: u64) -> Result<Option<u64>, JobError> {
        let next = || -> Result<Option<u64>, SearchError> {
            let after = Timestamp::from_second(i64::try_from(after / 1000)?)?;
            let Some(next) = Timetable::parse(self)?.next_firing(after)? else { return Ok(None) };
            Ok(Some(u64::try_from(next.as_millisecond())?))
        };
        next().map_err(|error| self.no_next_time(error))
    }

    fn no_next_time(&self, cause: impl Display) -> JobError {
        JobError::Invalid(format!("the schedule {:?} has no next time: {cause}", self.expression))
    }
}

impl From<&str> for Cron {
    fn from(expression: &str) -> Self {
        Self::new(expression)
    }
}

/// Any error of `croner` or `jiff`. Only its message is shown.
type SearchError = Box<dyn std::error::Error>;

/// A parsed expression with its time zone.
struct Timetable {
    pattern: croner::Cron,
    zone: TimeZone,
    /// Whether the expression names all 24 hours, and so keeps its pace when the clocks change.
    names_every_hour: bool,
}

impl Timetable {
    fn parse(cron: &Cron) -> Result<Self, SearchError> {
        let zone = cron.zone.as_deref().map_or(Ok(TimeZone::UTC), TimeZone::get)?;
        let pattern = croner::Cron::from_str(&cron.expression)?;
        let names_every_hour = (0..24).all(|hour| pattern.pattern.hour_match(hour) == Ok(true));
        Ok(Self { pattern, zone, names_every_hour })
    }

    /// Returns the first firing after that instant, if there is one.
    fn next_firing(&self, after: Timestamp) -> Result<Option<Timestamp>, SearchError> {
        let local = self.zone.to_datetime(after);
        let mut firings = Vec::new();
        firings.extend(self.search(local, after)?);

        // When the clocks are about to go back over the present time, some earlier local times are still to come.
        if let AmbiguousOffset::Fold { before, after: later_offset } = self.zone.to_ambiguous_timestamp(local).offset()
            && self.zone.to_offset(after) == before
        {
            let just_before_change = self.next_clock_change(after)?.checked_sub(SignedDuration::from_secs(1))?;
            firings.extend(self.search(later_offset.to_datetime(just_before_change), after)?);
        }
        Ok(firings.into_iter().min())
    }

    /// Goes through the named local times that follow `local`, until one of them fires later than `after`.
    fn search(&self, mut local: DateTime, after: Timestamp) -> Result<Option<Timestamp>, SearchError> {
        loop {
            local = match self.pattern.find_next_occurrence(&local, false) {
                Ok(next) => next,
                Err(CronError::TimeSearchLimitExceeded) => return Ok(None),
                Err(error) => return Err(error.into()),
            };
            if let Some(firing) = self.firings_of(local)?.into_iter().find(|firing| *firing > after) {
                return Ok(Some(firing));
            }
        }
    }

    /// Returns the instants at which a named local time fires, in order. This is the daylight-saving rule.
    fn firings_of(&self, local: DateTime) -> Result<Vec<Timestamp>, SearchError> {
        let time = self.zone.to_ambiguous_timestamp(local);
        Ok(match time.offset() {
            AmbiguousOffset::Gap { .. } if self.names_every_hour => Vec::new(),
            AmbiguousOffset::Gap { .. } => vec![self.next_clock_change(time.earlier()?)?],
            AmbiguousOffset::Fold { .. } if self.names_every_hour => vec![time.earlier()?, time.later()?],
            AmbiguousOffset::Fold { .. } | AmbiguousOffset::Unambiguous { .. } => vec![time.earlier()?],
        })
    }

    /// Returns the first instant after `after` at which the zone's offset changes.
    fn next_clock_change(&self, after: Timestamp) -> Result<Timestamp, SearchError> {
        let change = self.zone.following(after).next().ok_or("the time zone's data lacks a change of the clocks")?;
        Ok(change.timestamp())
    }
}

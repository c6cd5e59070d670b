//! Refuses numbers that are probably dates in another unit, before any result is made of them.
//!
//! One time such as 45413 proves little, because milliseconds that count from zero pass through that range too. So the
//! first messages wait until a time falls outside the range, or until there is no point in waiting for one.
//!
//! A *placeholder* is the number that a spreadsheet saves for an empty date or for 9999-12-31, and proves nothing by
//! itself. A time after April 1970 counts as a real date, since a spreadsheet's day or a number such as 20240501 falls
//! long before that when it is read as milliseconds.

use std::time::Duration;

use tokio::time::Instant;

use crate::query::Message;
use crate::records::{Audience, Time, TimeSpelling, Value};

/// What the times so far say about their spelling.
#[derive(Clone, Copy)]
pub(super) enum TimeCheck {
    /// There have been no times, or only placeholders.
    Undecided { has_placeholder: bool },
    /// All times but placeholders look like dates in another unit. These are the earliest and the latest.
    Suspect([Time; 2]),
    /// The times are milliseconds that count from zero.
    Counted,
    /// The times are real dates.
    Dates,
}

impl TimeCheck {
    pub const START: Self = Self::Undecided { has_placeholder: false };

    /// Takes note of a time, which was read from `value`.
    ///
    /// # Errors
    ///
    /// Fails for a number that looks like a date in another unit, among times that are real dates.
    #[inline]
    pub fn observe(&mut self, time: Time, value: &Value, spelling: &TimeSpelling) -> Result<(), String> {
        match self {
            Self::Counted => Ok(()),
            Self::Dates if time.is_after_april_1970() => Ok(()),
            _ => self.observe_unsettled(time, value, spelling),
        }
    }

    /// Moves to the next state for a time that the quick checks of `observe` did not accept.
    #[cold]
    fn observe_unsettled(&mut self, time: Time, value: &Value, spelling: &TimeSpelling) -> Result<(), String> {
        let is_number = value.as_number().is_some() || value.text().trim().parse::<f64>().is_ok();
        let suspicion = |range| spelling.suspicion(range).filter(|_| is_number);
        *self = match *self {
            Self::Dates => {
                return suspicion([time; 2]).map_or(Ok(()), |advice| Err(advice.render(Audience::CommandLine)));
            }
            Self::Counted => Self::Counted,
            // Neither a placeholder nor a real date shows that the earlier numbers were milliseconds.
            Self::Suspect(range) if time.may_be_placeholder() || !is_number && time.is_after_april_1970() => {
                Self::Suspect(range)
            }
            Self::Suspect([earliest, latest]) => {
                let range = [earliest.min(time), latest.max(time)];
                if suspicion(range).is_some() { Self::Suspect(range) } else { Self::Counted }
            }
            Self::Undecided { .. } if time.may_be_placeholder() => Self::Undecided { has_placeholder: true },
            // A 0 and then a whole tenth of a second are typical of milliseconds that count from zero.
            Self::Undecided { has_placeholder: true } if time.is_round() && !time.is_after_april_1970() => {
                Self::Counted
            }
            Self::Undecided { .. } if suspicion([time; 2]).is_some() => Self::Suspect([time; 2]),
            Self::Undecided { .. } if time.is_after_april_1970() => Self::Dates,
            Self::Undecided { .. } => Self::Counted,
        };
        Ok(())
    }
}

/// The first messages of the input, which wait while their times are suspect.
pub(super) struct HeldMessages {
    /// What the user is told if no other time turns up.
    pub error: String,
    pub messages: Vec<Message>,
    /// When a pipe has had long enough to send another time. A stored file has no deadline.
    pub deadline: Option<Instant>,
}

impl HeldMessages {
    const MAX_MESSAGES: usize = 1000;
    const MAX_WAIT: Duration = Duration::from_secs(2);

    pub fn new(error: String, is_regular_file: bool) -> Self {
        Self { error, messages: Vec::new(), deadline: (!is_regular_file).then(|| Instant::now() + Self::MAX_WAIT) }
    }

    /// Returns whether so many messages or so much time has passed that the suspicion counts as an error.
    pub fn is_confirmed(&self) -> bool {
        self.messages.len() >= Self::MAX_MESSAGES || self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observe(check: &mut TimeCheck, number: &str) -> Result<(), String> {
        let spelling = TimeSpelling { format: None, unit: None };
        let value = Value::parse_number(number).unwrap();
        check.observe(spelling.read(&value).unwrap(), &value, &spelling)
    }

    #[test]
    fn a_time_outside_the_suspect_range_shows_that_the_times_are_milliseconds() {
        let mut check = TimeCheck::START;
        observe(&mut check, "45413").unwrap();
        assert!(matches!(check, TimeCheck::Suspect(_)));
        observe(&mut check, "500123").unwrap();
        assert!(matches!(check, TimeCheck::Counted));
    }

    #[test]
    fn a_spreadsheet_day_among_real_dates_is_refused() {
        let mut check = TimeCheck::START;
        observe(&mut check, "1714521600000").unwrap();
        assert!(matches!(check, TimeCheck::Dates));
        assert!(observe(&mut check, "45413").is_err());
    }
}

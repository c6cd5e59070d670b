//! Why a value is not a time, and which setting would make it one.

use crate::records::advice::{Advice, Audience, Setting, advice};

/// Why a value is not a time. Each variant but `Missing` holds the start of the value, as JSON.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.advice().render(Audience::CommandLine))]
#[non_exhaustive]
pub enum TimeError {
    /// The value is null.
    Missing,
    /// The value is a date that does not start with its year.
    DayOrMonthFirst(String),
    /// The value is a number from 1e9 to 1e10 of either sign, and no unit is given.
    LooksLikeSeconds(String),
    /// The value is a number outside the years -9999 to 9999.
    OutOfRange(String),
    /// The value does not fit the format that was given, for the reason in the second field.
    Misfit(String, String),
    /// The value is anything else.
    Unreadable(String),
}

impl TimeError {
    /// Returns the error's message, to be worded for an audience.
    pub(crate) fn advice(&self) -> Advice {
        match self {
            Self::Missing => "the time is missing".into(),
            Self::DayOrMonthFirst(value) => advice![
                format!("{value} could start with the day or the month; say which, as in "),
                Setting::TimeFormat,
                " '%d/%m/%Y' or '%m/%d/%Y %H:%M'",
            ],
            Self::LooksLikeSeconds(value) => advice![
                format!("{value} looks like epoch seconds; say which it is with "),
                Setting::TimeUnit,
                " s or ",
                Setting::TimeUnit,
                " ms",
            ],
            Self::OutOfRange(value) => advice![
                format!("{value} is out of range for a time; say what it counts with "),
                Setting::TimeUnit,
                " s, ms, us or ns",
            ],
            Self::Misfit(value, reason) => {
                advice![format!("{value} does not fit the "), Setting::TimeFormat, format!(": {reason}")]
            }
            Self::Unreadable(value) => advice![
                format!("{value} is not a valid time such as 2024-05-01T12:00:00Z; for another spelling, give "),
                Setting::TimeFormat,
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_is_worded_for_either_audience() {
        let error = TimeError::Misfit("7".into(), "too short".into());
        assert_eq!(error.to_string(), "7 does not fit the --time-format: too short");
        assert_eq!(error.advice().render(Audience::WorkflowFile), "7 does not fit the `time-format`: too short");
    }
}

//! Reads states and priorities from their names and numbers.

use std::fmt::Display;
use std::str::FromStr;

use super::error::JobError;
use super::state::{Priority, State};
use crate::core::join_with_commas;

/// Reads a state's name, in any letter case.
impl FromStr for State {
    type Err = JobError;

    fn from_str(name: &str) -> Result<Self, JobError> {
        let found = Self::ALL.into_iter().find(|state| state.as_str().eq_ignore_ascii_case(name));
        found.ok_or_else(|| unknown_name(name, "state", &Self::ALL))
    }
}

/// Reads a priority's name, in any letter case.
impl FromStr for Priority {
    type Err = JobError;

    fn from_str(name: &str) -> Result<Self, JobError> {
        let found = Self::ALL.into_iter().find(|priority| priority.as_str().eq_ignore_ascii_case(name));
        found.ok_or_else(|| unknown_name(name, "priority", &Self::ALL))
    }
}

impl TryFrom<i8> for Priority {
    type Error = JobError;

    fn try_from(value: i8) -> Result<Self, JobError> {
        let found = Self::ALL.into_iter().find(|&priority| priority as i8 == value);
        found.ok_or_else(|| JobError::Invalid(format!("no priority has the value {value}")))
    }
}

fn unknown_name(name: &str, what: &str, known: &[impl Display]) -> JobError {
    JobError::Invalid(format!("{name:?} is not a {what}; there are {}", join_with_commas(known)))
}

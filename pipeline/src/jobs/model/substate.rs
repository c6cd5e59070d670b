//! The reasons for which a job can be delayed, and the ways in which it can have failed.

use std::fmt;

use super::state::State;

/// Says why a job is [delayed](State::Delayed), or how it has [failed](State::Failed). Each such job has exactly one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Substate {
    /// The job is delayed on purpose: by its delay, a debounce period or a snooze.
    Scheduled,
    /// The job is delayed because an attempt has failed, and waits for its next attempt.
    Retrying,
    /// The job is delayed because its resumable run waits for a time, a signal or children.
    Waiting,
    /// The job is delayed because its saved steps do not fit the code of the worker that last took it.
    Stuck,
    /// The job has failed for good with an error, and keeps no other job waiting.
    Errored,
    /// The job has failed for good with an error, and keeps the rest of its sequence waiting.
    HoldsSequence,
    /// The job has failed because it was cancelled.
    Cancelled,
}

/// A number of jobs for each substate, in the order of [`Substate::ALL`].
pub(crate) type SubstateCounts = [u64; Substate::ALL.len()];

impl Substate {
    /// All substates: first those of delayed jobs, and then those of failed jobs.
    pub const ALL: [Self; 7] = [
        Self::Scheduled,
        Self::Retrying,
        Self::Waiting,
        Self::Stuck,
        Self::Errored,
        Self::HoldsSequence,
        Self::Cancelled,
    ];

    /// Returns the state that this substate is a part of.
    pub fn state(self) -> State {
        match self {
            Self::Scheduled | Self::Retrying | Self::Waiting | Self::Stuck => State::Delayed,
            Self::Errored | Self::HoldsSequence | Self::Cancelled => State::Failed,
        }
    }

    /// Returns the substate's name, such as `holds_sequence`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Retrying => "retrying",
            Self::Waiting => "waiting",
            Self::Stuck => "stuck",
            Self::Errored => "errored",
            Self::HoldsSequence => "holds_sequence",
            Self::Cancelled => "cancelled",
        }
    }

    /// Returns the substates of a state. Only delayed and failed jobs have any.
    pub(crate) fn within(state: State) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |substate| substate.state() == state)
    }
}

impl fmt::Display for Substate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

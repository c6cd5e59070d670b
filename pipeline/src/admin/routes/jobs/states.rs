//! The states in which the page shows jobs. They set retries apart from other delays, and cancels apart from failures.

use serde_json::Value;

use crate::admin::error::ApiError;
use crate::core::join_with_commas;
use crate::jobs::{JobRecord, JobType, Listing, State, Substate};

/// The substates of the jobs that have failed with an error.
pub(super) const FAILURES: [Substate; 2] = [Substate::Errored, Substate::HoldsSequence];

/// A set of jobs that the page can count and list.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::admin::routes) enum ShownState {
    /// The jobs in a state. Among the failed ones, this leaves out those that were cancelled.
    State(State),
    Substate(Substate),
}

impl ShownState {
    pub fn all() -> impl Iterator<Item = Self> {
        State::ALL.into_iter().map(Self::State).chain(Substate::ALL.into_iter().map(Self::Substate))
    }

    /// Returns the state that a job's badge names.
    pub fn of(job: &JobRecord) -> Self {
        job.substate.filter(|substate| !FAILURES.contains(substate)).map_or(Self::State(job.state), Self::Substate)
    }

    /// Reads a name in any letter case.
    pub fn parse(name: &str) -> Result<Self, ApiError> {
        Self::all().find(|state| state.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = join_with_commas(Self::all().map(Self::name));
            ApiError::bad_request(format!("there is no state {name:?}; there are {names}"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::State(state) => state.as_str(),
            Self::Substate(substate) => substate.as_str(),
        }
    }

    pub fn narrow(self, listing: Listing) -> Listing {
        match self {
            Self::State(State::Failed) => listing.in_substates(FAILURES),
            Self::State(state) => listing.in_state(state),
            Self::Substate(substate) => listing.in_substates([substate]),
        }
    }

    pub fn includes(self, job: &JobRecord) -> bool {
        match self {
            Self::State(state) => job.state == state && !job.is_cancelled(),
            Self::Substate(substate) => job.substate == Some(substate),
        }
    }

    pub fn count_in(self, job_type: &JobType) -> u64 {
        match self {
            Self::State(State::Failed) => FAILURES.into_iter().map(|substate| job_type.count_of(substate)).sum(),
            Self::State(state) => job_type.counts.of(state),
            Self::Substate(substate) => job_type.count_of(substate),
        }
    }
}

/// Returns the number of the type's jobs under the name of each [`ShownState`].
pub(super) fn counts_json(job_type: &JobType) -> Value {
    ShownState::all().map(|state| (state.name(), state.count_in(job_type))).collect()
}

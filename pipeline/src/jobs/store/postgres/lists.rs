//! The column `jobs.list`, by which one index serves both claims and listings.

use crate::jobs::model::{JobStatus, Priority, State, Substate};
use crate::jobs::store::query::StatusFilter;

// A ready job without a group is in the list whose number is its priority. The other lists follow those.
const WAITING_APART: i64 = 20;
const ACTIVE: i64 = 21;
const COMPLETE: i64 = 22;
/// Each substate has a list, in the order of [`Substate::ALL`].
const FIRST_SUBSTATE: i64 = 23;

pub(super) fn list_of(job: &JobStatus) -> i64 {
    match (job.substate(), job.state) {
        (Some(substate), _) => list_of_substate(substate),
        (None, State::Active) => ACTIVE,
        (None, State::Complete) => COMPLETE,
        (None, _) if job.is_ready_without_group() => job.priority as i64,
        (None, _) => WAITING_APART,
    }
}

fn list_of_substate(substate: Substate) -> i64 {
    FIRST_SUBSTATE + substate as i64
}

/// Returns the lists whose jobs pass the filter.
pub(super) fn lists_in(filter: &StatusFilter) -> Vec<i64> {
    match filter {
        StatusFilter::Any => State::ALL.into_iter().flat_map(|state| lists_in(&StatusFilter::InState(state))).collect(),
        StatusFilter::InState(State::Inactive) => {
            Priority::ALL.into_iter().map(|priority| priority as i64).chain([WAITING_APART]).collect()
        }
        StatusFilter::InState(State::Active) => vec![ACTIVE],
        StatusFilter::InState(State::Complete) => vec![COMPLETE],
        StatusFilter::InState(state) => Substate::within(*state).map(list_of_substate).collect(),
        StatusFilter::InSubstates(substates) => substates.iter().copied().map(list_of_substate).collect(),
    }
}

//! The column `jobs.list`, by which one index serves both claims and listings.

use crate::jobs::model::{JobStatus, Priority, State};
use crate::jobs::store::query::StatusFilter;

// A ready job without a group is in the list whose number is its priority. The other lists follow those.
const WAITING_APART: i64 = 20;
const DELAYED: i64 = 21;
const ACTIVE: i64 = 22;
const COMPLETE: i64 = 23;
const FAILED: i64 = 24;
const HOLDING: i64 = 25;

pub(super) fn list_of(job: &JobStatus) -> i64 {
    match job.state {
        State::Inactive if job.is_ready_without_group() => job.priority as i64,
        State::Inactive => WAITING_APART,
        State::Delayed => DELAYED,
        State::Active => ACTIVE,
        State::Complete => COMPLETE,
        State::Failed if job.holds_sequence() => HOLDING,
        State::Failed => FAILED,
    }
}

/// Returns the lists whose jobs pass the filter.
pub(super) fn lists_in(filter: StatusFilter) -> Vec<i64> {
    match filter {
        StatusFilter::Any => State::ALL.into_iter().map(StatusFilter::InState).flat_map(lists_in).collect(),
        StatusFilter::InState(State::Inactive) => {
            Priority::ALL.into_iter().map(|priority| priority as i64).chain([WAITING_APART]).collect()
        }
        StatusFilter::InState(State::Delayed) => vec![DELAYED],
        StatusFilter::InState(State::Active) => vec![ACTIVE],
        StatusFilter::InState(State::Complete) => vec![COMPLETE],
        StatusFilter::InState(State::Failed) => vec![FAILED, HOLDING],
        StatusFilter::HoldsSequence => vec![HOLDING],
    }
}

//! Lists the ids of jobs.

use rusqlite::{Connection, Result, ToSql, params};

use super::rows::{WAITING_APART, first_column, read_head, substate_code};
use crate::jobs::model::{State, Substate};
use crate::jobs::store::query::{IdPage, JobFilter, StatusFilter};

/// Reads one page of the ids of the jobs that pass the filter.
pub(super) fn read_ids(db: &Connection, filter: &JobFilter, page: IdPage) -> Result<Vec<u64>> {
    let after = page.after.unwrap_or(if page.newest_first { i64::MAX as u64 } else { 0 });
    let misfiled = serde_json::to_string(&read_head(db)?.misfiled_ids(filter)).expect("ids are numbers");
    let params: &[&dyn ToSql] = params![page.take, page.skip, after, filter.job_type, misfiled];
    let mut statement = db.prepare_cached(&listing_sql(filter, page.newest_first))?;
    let used = &params[..statement.parameter_count()];
    statement.query_map(used, first_column)?.collect()
}

/// Returns the query for a page of ids. Its parameters are the limit, the offset, the id to start after, the type, and
/// the jobs of recent claims as a JSON array.
fn listing_sql(filter: &JobFilter, newest_first: bool) -> String {
    let (order, is_after) = if newest_first { ("DESC", "id < ?3") } else { ("ASC", "id > ?3") };
    if filter.status == StatusFilter::Any && filter.job_type.is_none() {
        return format!("SELECT id FROM jobs WHERE {is_after} ORDER BY id {order} LIMIT ?1 OFFSET ?2");
    }
    let mut selects = Vec::new();
    for code in codes_in(&filter.status) {
        // State 2 is `Active`, which `jobs_by_state` leaves out.
        let source = match (&filter.job_type, code) {
            (Some(_), _) => "jobs_by_type WHERE type = ?4",
            (None, 2) => "jobs_by_type WHERE type IN (SELECT type FROM counts WHERE state = 2)",
            (None, _) => "jobs_by_state WHERE state != 2",
        };
        let mut select = format!("SELECT id FROM jobs INDEXED BY {source} AND state = {code} AND {is_after}");
        if filter.status == StatusFilter::InState(State::Inactive) {
            select += " AND id NOT IN (SELECT value FROM json_each(?5))";
        }
        selects.push(select);
    }
    if filter.status == StatusFilter::InState(State::Active) {
        selects.push(format!("SELECT id FROM (SELECT value AS id FROM json_each(?5)) WHERE {is_after}"));
    }
    // Each select is in the order of ids, and SQLite merges them.
    format!("{} ORDER BY id {order} LIMIT ?1 OFFSET ?2", selects.join(" UNION ALL "))
}

/// Returns the values that the column `state` has in the jobs that pass the filter.
fn codes_in(filter: &StatusFilter) -> Vec<u8> {
    match filter {
        StatusFilter::Any => State::ALL.into_iter().flat_map(|state| codes_in(&StatusFilter::InState(state))).collect(),
        StatusFilter::InState(State::Inactive) => vec![State::Inactive as u8, WAITING_APART],
        StatusFilter::InState(state @ (State::Active | State::Complete)) => vec![*state as u8],
        StatusFilter::InState(state) => Substate::within(*state).map(substate_code).collect(),
        StatusFilter::InSubstates(substates) => substates.iter().copied().map(substate_code).collect(),
    }
}

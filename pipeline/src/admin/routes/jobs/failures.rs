//! `GET /api/failures`: the failed and the retrying jobs, grouped by their errors.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::Json;
use serde::Serialize;
use serde_json::json;

use super::filter::{FilterParams, JobFilter};
use super::search::{Order, search_page};
use super::states::ShownState;
use super::types::OptionalTypeParam;
use crate::admin::error::JsonResult;
use crate::admin::limits::GROUPED_FAILURES;
use crate::admin::routes::extract::QueryParams;
use crate::admin::routes::page::PageData;
use crate::admin::state::SharedState;
use crate::core::truncate;
use crate::jobs::{JobRecord, State, Substate};
use crate::records::Time;

/// Errors that agree in this many bytes have the same pattern.
const PATTERN_BYTES: usize = 200;
/// A number after one of these words tells errors apart, and stays in their pattern.
const WORDS_BEFORE_CODES: [&str; 5] = ["code", "error", "http", "sqlstate", "status"];

/// The jobs of one type and state whose errors have the same pattern.
#[derive(Serialize)]
struct FailureGroup {
    #[serde(rename = "type")]
    job_type: String,
    state: &'static str,
    error: String,
    count: u64,
    last_failed_at: u64,
}

/// Gives the page the newest failures in groups, the largest group first.
#[utoipa::path(get, path = "/api/failures", params(OptionalTypeParam), responses((status = OK, body = PageData)))]
pub(super) async fn failures_view(
    state: SharedState,
    QueryParams(params): QueryParams<OptionalTypeParam>,
) -> JsonResult<PageData> {
    let mut groups = BTreeMap::new();
    let mut is_complete = true;
    for shown in [ShownState::State(State::Failed), ShownState::Substate(Substate::Retrying)] {
        let (job_type, name) = (params.job_type.clone(), shown.name());
        let filter = JobFilter::new(FilterParams { job_type, state: Some(name.into()), ..FilterParams::default() })?;
        let summarize = |job: JobRecord| (error_pattern(&job), job.job_type, job.failed_at);
        let page = search_page(&state, &filter, Order::NewestFirst, GROUPED_FAILURES, summarize).await?;
        is_complete &= page.next.is_none();
        for (error, job_type, failed_at) in page.found {
            let key = (name, job_type.clone(), error.clone());
            let group = FailureGroup { job_type, state: name, error, count: 0, last_failed_at: 0 };
            let group = groups.entry(key).or_insert(group);
            group.count += 1;
            group.last_failed_at = group.last_failed_at.max(failed_at);
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    Ok(Json(PageData(json!({ "groups": groups, "is_complete": is_complete, "now": Time::now().millis() }))))
}

/// Returns the pattern of the job's last error.
pub(super) fn error_pattern(job: &JobRecord) -> String {
    pattern_of(job.error.as_deref().unwrap_or("no error was recorded"))
}

/// Returns the first line of an error, with `#` for each word that has a digit, such as an id, an address or a time.
fn pattern_of(error: &str) -> String {
    let is_in_word = |character: char| character.is_alphanumeric() || "-_".contains(character);
    let mut pattern = String::new();
    let mut previous = "";
    for piece in error.trim().lines().next().unwrap_or_default().split_inclusive(|character| !is_in_word(character)) {
        let word = piece.trim_end_matches(|character| !is_in_word(character));
        let is_code = WORDS_BEFORE_CODES.iter().any(|known| known.eq_ignore_ascii_case(previous));
        let is_hidden = word.contains(|character: char| character.is_ascii_digit()) && !is_code;
        pattern += if is_hidden { "#" } else { word };
        pattern += &piece[word.len()..];
        if !word.is_empty() {
            previous = word;
        }
    }
    truncate(&pattern, PATTERN_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_hides_ids_and_keeps_codes() {
        for (error, pattern) in [
            ("order 17 of café-9 failed\nat line 3", "order # of # failed"),
            ("GET /users/0b1e-77aa: status: 503", "GET /users/#: status: 503"),
            ("HTTP 404 after 1.5s", "HTTP 404 after #.#"),
            ("", ""),
        ] {
            assert_eq!(pattern_of(error), pattern);
        }
    }
}

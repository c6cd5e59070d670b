//! Vert.x Kue's routes under `/jobs`, which select jobs by their positions in the order of ids.

use std::sync::Arc;

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::openapi::{PathItem, Paths, RefOr};
use utoipa::{IntoParams, ToSchema};

use super::types::{JobSchema, one_of, state_schema};
use super::{array, filtered_listing};
use crate::admin::error::{ApiError, JsonResult};
use crate::admin::limits::RANGE;
use crate::admin::routes::extract::PathParams;
use crate::admin::state::{AppState, SharedState};
use crate::jobs::{Queue, State};

/// Handles every path under `/jobs`, and decides from its segments which route is meant.
pub(super) async fn dispatch(
    state: SharedState,
    PathParams(params): PathParams<Vec<(String, String)>>,
) -> Result<Response, ApiError> {
    let queue = state.queue()?;
    // The route's own parameters start at `a`. The prefix that the router is mounted under may have some before that.
    let first = params.iter().rposition(|(name, _)| name == "a").unwrap_or(0);
    let segments: Vec<_> = params[first..].iter().map(|(_, segment)| segment.as_str()).collect();
    let range = match segments[..] {
        [ref filter @ .., from, "to", to] if filter.len() <= 2 => JobRange::parse(filter, from, to, "asc")?,
        [ref filter @ .., from, "to", to, order] => JobRange::parse(filter, from, to, order)?,
        [job_type, state, "stats"] => {
            return Ok(count_jobs(queue, CountPath { job_type, state }).await.into_response());
        }
        _ => return Err(ApiError::not_found("a list is /jobs[[/TYPE]/STATE]/FROM/to/TO[/ORDER]")),
    };
    list_jobs(state.0, range).await
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
struct CountPath<'a> {
    #[param(rename = "type")]
    job_type: &'a str,
    #[param(schema_with = state_schema)]
    state: &'a str,
}

/// A number of jobs.
#[derive(Serialize, ToSchema)]
#[schema(as = Count)]
struct CountResponse {
    count: u64,
}

/// Counts the jobs of a type that are in a state.
#[utoipa::path(get, path = "/jobs/{type}/{state}/stats", params(CountPath), responses((status = OK, body = CountResponse)))]
async fn count_jobs(queue: &Queue, path: CountPath<'_>) -> JsonResult<CountResponse> {
    let counts = queue.counts_of(path.job_type).await?;
    Ok(Json(CountResponse { count: counts.of(path.state.parse()?) }))
}

/// The jobs that a path asks for.
#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
struct JobRange<'a> {
    #[param(rename = "type", value_type = String)]
    job_type: Option<&'a str>,
    #[param(schema_with = state_schema)]
    state: Option<State>,
    /// The first position, from 0. A negative position counts from the end, where -1 is the last.
    from: i64,
    /// The last position, inclusive. A negative position counts from the end, where -1 is the last.
    to: i64,
    #[param(rename = "order", schema_with = order_schema)]
    is_descending: bool,
}

fn order_schema() -> utoipa::openapi::Object {
    one_of(["asc", "desc"])
}

/// Lists jobs by their positions in the order of ids.
#[utoipa::path(
    get,
    path = "/jobs/{type}/{state}/{from}/to/{to}/{order}",
    params(JobRange),
    responses((status = OK, body = Vec<JobSchema>)),
)]
async fn list_jobs(state: Arc<AppState>, range: JobRange<'_>) -> Result<Response, ApiError> {
    let ids = range.ids(state.queue()?).await?;
    array::respond(state, ids).await
}

/// Adds the forms of [`list_jobs`] that leave out the type, the state or the order to the OpenAPI document.
pub(in crate::admin::routes) fn describe_short_forms(paths: &mut Paths) {
    let full_form = paths.paths.get("/jobs/{type}/{state}/{from}/to/{to}/{order}");
    let Some(full_form) = full_form.and_then(|path| path.get.clone()) else { return };
    for (path, operation_id) in [
        ("/jobs/{from}/to/{to}", "list_all_jobs_ascending"),
        ("/jobs/{from}/to/{to}/{order}", "list_all_jobs"),
        ("/jobs/{state}/{from}/to/{to}", "list_jobs_in_state_ascending"),
        ("/jobs/{state}/{from}/to/{to}/{order}", "list_jobs_in_state"),
        ("/jobs/{type}/{state}/{from}/to/{to}", "list_jobs_ascending"),
    ] {
        let mut operation = full_form.clone();
        operation.operation_id = Some(operation_id.to_owned());
        if let Some(parameters) = &mut operation.parameters {
            parameters.retain(|parameter| match parameter {
                RefOr::T(parameter) => path.contains(&format!("{{{}}}", parameter.name)),
                RefOr::Ref(_) => true,
            });
        }
        paths.paths.insert(path.to_owned(), PathItem::new(utoipa::openapi::HttpMethod::Get, operation));
    }
}

impl<'a> JobRange<'a> {
    /// Parses the segments of a path. `filter` is empty, a state, or a type and a state.
    fn parse(filter: &[&'a str], from: &str, to: &str, order: &str) -> Result<Self, ApiError> {
        let is_descending = match order.to_lowercase().as_str() {
            "asc" => false,
            "desc" => true,
            _ => return Err(ApiError::bad_request(format!("the order is `asc` or `desc`, not {order:?}"))),
        };
        let (job_type, state) = match *filter {
            [] => (None, None),
            [state] => (None, Some(state.parse()?)),
            [.., job_type, state] => (Some(job_type), Some(state.parse()?)),
        };
        let position =
            |text: &str| text.parse().map_err(|_| ApiError::bad_request(format!("{text:?} is not a position")));
        Ok(Self { job_type, state, from: position(from)?, to: position(to)?, is_descending })
    }

    /// Counts the jobs that the positions refer to.
    async fn total(&self, queue: &Queue) -> Result<u64, ApiError> {
        let counts = match self.job_type {
            Some(job_type) => queue.counts_of(job_type).await?,
            None => queue.counts().await?,
        };
        Ok(match self.state {
            Some(state) => counts.of(state),
            None => State::ALL.into_iter().map(|state| counts.of(state)).sum(),
        })
    }

    /// Returns the ids of the jobs in the range, in the order that was asked for.
    async fn ids(&self, queue: &Queue) -> Result<Vec<u64>, ApiError> {
        let total = self.total(queue).await? as i64;
        let from_start = |position: i64| if position < 0 { position + total } else { position };
        let from = from_start(self.from).max(0);
        let to = from_start(self.to);
        if to.saturating_sub(from) >= RANGE as i64 {
            let positions = (to - from) as u64 + 1;
            let message = format!("a range has at most {RANGE} jobs, and this asks for {positions} positions");
            return Err(ApiError::bad_request(message));
        }
        let length = (to.saturating_sub(from) + 1).max(0);

        // Negative positions are read from the end. That is quick, and stays right while jobs are added at the other end.
        let reads_backwards = self.from < 0 && self.to < 0;
        let skip = if reads_backwards { total - 1 - to.max(-1) } else { from };
        let mut listing = filtered_listing(self.job_type, self.state).skip(skip as u64).take(length as usize);
        if self.is_descending != reads_backwards {
            listing = listing.newest_first();
        }
        let mut ids = queue.ids(listing).await?;
        if reads_backwards {
            ids.reverse();
        }
        Ok(ids)
    }
}

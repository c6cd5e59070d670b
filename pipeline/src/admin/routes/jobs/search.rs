//! Finds jobs by their text. There is no index, so a search reads the jobs in the order of their ids.

use std::time::{Duration, Instant};

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::filter::{FilterParams, JobFilter};
use super::with_store_timeout;
use crate::admin::error::{ApiError, ErrorResponse, JsonResult};
use crate::admin::limits::RANGE;
use crate::admin::routes::extract::PathParams;
use crate::admin::state::{AppState, SharedState};
use crate::jobs::{JobError, JobRecord, Queue, limits};

/// After this time, a search for the page answers with what it has found, and says where to continue.
const TIME_LIMIT: Duration = Duration::from_millis(500);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct SearchPath {
    /// The words to find, in any letter case.
    text: String,
}

/// Returns the ids of the newest 1,000 jobs whose type, data or error has all the words.
#[utoipa::path(
    get,
    path = "/job/search/{text}",
    params(SearchPath),
    responses((status = OK, body = Vec<String>), (status = TOO_MANY_REQUESTS, body = ErrorResponse)),
)]
pub(super) async fn search_jobs(
    state: SharedState,
    PathParams(path): PathParams<SearchPath>,
) -> JsonResult<Vec<String>> {
    let _permit = state.searches.try_acquire()?;
    let filter = JobFilter::new(FilterParams { search: Some(path.text), ..FilterParams::default() })?;
    let mut search = JobSearch::new(&filter, Order::NewestFirst);
    let mut ids = Vec::new();
    while !search.is_finished && ids.len() < RANGE {
        search.scan_batch(state.queue()?, &mut ids, RANGE, |job| job.id.to_string()).await?;
    }
    ids.reverse();
    Ok(Json(ids))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    NewestFirst,
    OldestFirst,
}

/// A part of a search's results.
pub(super) struct SearchPage<T> {
    pub found: Vec<T>,
    /// The id after which the search has to go on, in its order, unless it is finished.
    pub next: Option<u64>,
}

/// Searches until it has `limit` matches or its time is over, and converts each match.
pub(super) async fn search_page<T>(
    state: &AppState,
    filter: &JobFilter,
    order: Order,
    limit: usize,
    convert: impl Fn(JobRecord) -> T,
) -> Result<SearchPage<T>, ApiError> {
    let _permit = filter.needs_scan().then(|| state.searches.try_acquire()).transpose()?;
    let mut search = JobSearch { deadline: Some(Instant::now() + TIME_LIMIT), ..JobSearch::new(filter, order) };
    let mut found = Vec::new();
    while !search.is_finished && found.len() < limit && !search.is_out_of_time() {
        with_store_timeout(search.scan_batch(state.queue()?, &mut found, limit, &convert)).await?;
    }
    Ok(SearchPage { found, next: search.cursor.filter(|_| !search.is_finished) })
}

/// A search that advances one batch of jobs at a time, so that its caller can stop it and continue later.
struct JobSearch<'a> {
    filter: &'a JobFilter,
    order: Order,
    /// The id of the last job that the search has looked at.
    cursor: Option<u64>,
    is_finished: bool,
    deadline: Option<Instant>,
}

impl<'a> JobSearch<'a> {
    fn new(filter: &'a JobFilter, order: Order) -> Self {
        let cursor = if order == Order::NewestFirst { filter.params.before } else { filter.params.after };
        Self { filter, order, cursor, is_finished: false, deadline: None }
    }

    /// Returns whether the search has to stop. A search first has to reach a place from which it can continue.
    fn is_out_of_time(&self) -> bool {
        self.cursor.is_some() && self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Looks at the next batch of jobs, and converts each match into `found`. Stops early once that has `limit` items.
    async fn scan_batch<T>(
        &mut self,
        queue: &Queue,
        found: &mut Vec<T>,
        limit: usize,
        convert: impl Fn(JobRecord) -> T,
    ) -> Result<(), JobError> {
        // When every job matches, one id beyond the limit is enough to tell whether there are more.
        let batch_size = if self.filter.needs_scan() { limits::BATCH } else { limit.min(limits::BATCH - 1) + 1 };
        let mut listing = self.filter.listing().take(batch_size);
        if self.order == Order::NewestFirst {
            listing = listing.newest_first();
        }
        if let Some(cursor) = self.cursor {
            listing = listing.after(cursor);
        }
        let mut ids = queue.ids(listing).await?;
        ids.retain(|&id| self.filter.is_in_range(id));
        for (index, chunk) in ids.chunks(limits::JOBS_PER_READ).enumerate() {
            // One batch of large jobs can take much longer than the whole search may.
            if found.len() == limit || index > 0 && self.is_out_of_time() {
                return Ok(());
            }
            for job in queue.records(chunk).await? {
                if found.len() == limit {
                    return Ok(());
                }
                self.cursor = Some(job.id);
                if self.filter.matches(&job) {
                    found.push(convert(job));
                }
            }
            self.cursor = chunk.last().copied();
        }
        self.is_finished = ids.len() < batch_size;
        Ok(())
    }
}

//! Finds jobs by their text. There is no index, so a search reads the jobs, newest first.

use axum::Json;
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use crate::admin::error::{ErrorResponse, JsonResult};
use crate::admin::limits::RANGE;
use crate::admin::routes::extract::PathParams;
use crate::admin::state::SharedState;
use crate::jobs::{JobError, JobRecord, Listing, Queue, limits};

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
    let mut search = JobSearch::new(&path.text, Listing::all(), None);
    let mut ids = Vec::new();
    while !search.is_finished && ids.len() < RANGE {
        search.scan_batch(state.queue()?, &mut ids, RANGE, |job| job.id.to_string()).await?;
    }
    ids.reverse();
    Ok(Json(ids))
}

/// A search that advances one batch of jobs at a time, so that its caller can stop it and continue later.
pub(super) struct JobSearch {
    /// The words are in lower case.
    words: Vec<String>,
    listing: Listing,
    /// The id of the last job that the search has looked at.
    pub cursor: Option<u64>,
    pub is_finished: bool,
}

impl JobSearch {
    /// Starts a search among the listing's jobs that are older than `cursor`. If `text` has no words, every job matches.
    pub fn new(text: &str, listing: Listing, cursor: Option<u64>) -> Self {
        let words = text.split_whitespace().map(str::to_lowercase).collect();
        Self { words, listing: listing.newest_first(), cursor, is_finished: false }
    }

    /// Looks at the next batch of jobs, and converts each match into `found`. Stops early once that has `limit` items.
    pub async fn scan_batch<T>(
        &mut self,
        queue: &Queue,
        found: &mut Vec<T>,
        limit: usize,
        convert: impl Fn(JobRecord) -> T,
    ) -> Result<(), JobError> {
        // When every job matches, one id beyond the limit is enough to tell whether there are more.
        let batch_size = if self.words.is_empty() { limit + 1 } else { limits::BATCH };
        let mut listing = self.listing.clone().take(batch_size);
        if let Some(cursor) = self.cursor {
            listing = listing.after(cursor);
        }
        let ids = queue.ids(listing).await?;
        for chunk in ids.chunks(limits::JOBS_PER_READ) {
            if found.len() == limit {
                return Ok(());
            }
            for job in queue.records(chunk).await? {
                if found.len() == limit {
                    return Ok(());
                }
                self.cursor = Some(job.id);
                if self.matches(&job) {
                    found.push(convert(job));
                }
            }
            self.cursor = chunk.last().copied();
        }
        self.is_finished = ids.len() < batch_size;
        Ok(())
    }

    /// Returns whether each of the words occurs in the job's type, data or error.
    fn matches(&self, job: &JobRecord) -> bool {
        if self.words.is_empty() {
            return true;
        }
        let mut text = format!("{}\n{}\n{}", job.job_type, job.data.get(), job.error.as_deref().unwrap_or_default());
        // An escape such as `\u00e9` hides a word in the JSON text, so the decoded strings are searched too.
        if job.data.get().contains('\\') {
            append_strings(&job.data().unwrap_or_default(), &mut text);
        }
        let text = text.to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }
}

/// Appends each string within the value to `text`, on a line of its own.
fn append_strings(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend(["\n", string]),
        Value::Array(items) => items.iter().for_each(|item| append_strings(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| append_strings(field, text)),
        _ => {}
    }
}

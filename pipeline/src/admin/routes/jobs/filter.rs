//! The conditions by which the page selects jobs. There is an index only for a job's type and state.

use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::failures::error_pattern;
use super::filtered_listing;
use super::states::ShownState;
use crate::admin::error::ApiError;
use crate::jobs::{JobRecord, Listing};

/// Which jobs a request is about. A job has to meet every condition.
#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct FilterParams {
    #[serde(rename = "type")]
    pub job_type: Option<String>,
    /// A state or a substate. Here, `failed` leaves out the cancelled jobs.
    pub state: Option<String>,
    /// Words that a job's type, data or error must contain.
    pub search: Option<String>,
    pub group: Option<String>,
    pub sequence: Option<String>,
    /// A pattern of errors, as `/api/failures` gives it.
    pub error: Option<String>,
    /// Only jobs with a lower id than this.
    pub before: Option<u64>,
    /// Only jobs with a higher id than this.
    pub after: Option<u64>,
}

/// The checked form of [`FilterParams`].
pub(super) struct JobFilter {
    pub params: FilterParams,
    pub state: Option<ShownState>,
    /// The words of the search, in lower case.
    words: Vec<String>,
}

impl JobFilter {
    pub fn new(params: FilterParams) -> Result<Self, ApiError> {
        let state = params.state.as_deref().map(ShownState::parse).transpose()?;
        let words = params.search.iter().flat_map(|text| text.split_whitespace()).map(str::to_lowercase).collect();
        Ok(Self { params, state, words })
    }

    /// Returns the listing of the jobs that have the filter's type and state.
    pub fn listing(&self) -> Listing {
        let listing = filtered_listing(self.params.job_type.as_deref(), None);
        match self.state {
            Some(state) => state.narrow(listing),
            None => listing,
        }
    }

    /// Returns whether some jobs of the [listing](Self::listing) may not match, so that each has to be read.
    pub fn needs_scan(&self) -> bool {
        let FilterParams { group, sequence, error, .. } = &self.params;
        !self.words.is_empty() || group.is_some() || sequence.is_some() || error.is_some()
    }

    pub fn is_in_range(&self, id: u64) -> bool {
        self.params.after.is_none_or(|after| id > after) && self.params.before.is_none_or(|before| id < before)
    }

    /// Returns whether a job of the listing matches. The job may have changed its state since it was listed.
    pub fn matches(&self, job: &JobRecord) -> bool {
        let FilterParams { group, sequence, error, .. } = &self.params;
        self.state.is_none_or(|state| state.includes(job))
            && (group.is_none() || *group == job.group)
            && (sequence.is_none() || *sequence == job.sequence)
            && error.as_ref().is_none_or(|pattern| *pattern == error_pattern(job))
            && self.has_words(job)
    }

    /// Returns whether each of the words occurs in the job's type, data or error.
    fn has_words(&self, job: &JobRecord) -> bool {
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

//! Finds jobs by their text. There is no index, so it reads them, newest first.

use axum::Json;
use serde_json::Value;

use super::listing;
use crate::admin::hub::State;
use crate::admin::limits::RANGE;
use crate::admin::refusal::{Path, Reply};
use crate::jobs::limits::READ_TOGETHER;
use crate::jobs::{JobError, JobRecord, Listing, Queue, limits};

pub(super) struct Search {
    words: Vec<String>,
    listing: Listing,
    /// The last job that it has looked at.
    pub reached: Option<u64>,
    pub is_over: bool,
}

impl Search {
    /// Without words, every job matches.
    pub fn new(text: &str, listing: Listing, reached: Option<u64>) -> Self {
        let words = text.split_whitespace().map(str::to_lowercase).collect();
        Self { words, listing: listing.newest_first(), reached, is_over: false }
    }

    /// Looks at some more jobs, and stops early once `found` has as many as are wanted.
    pub async fn go_on<T>(
        &mut self,
        queue: &Queue,
        found: &mut Vec<T>,
        wanted: usize,
        keep: impl Fn(JobRecord) -> T,
    ) -> Result<(), JobError> {
        let take = if self.words.is_empty() { wanted + 1 } else { limits::BATCH };
        let ids = queue.ids(self.reached.into_iter().fold(self.listing.clone(), Listing::after).take(take)).await?;
        for chunk in ids.chunks(READ_TOGETHER) {
            if found.len() == wanted {
                return Ok(());
            }
            for job in queue.records(chunk).await? {
                if found.len() == wanted {
                    return Ok(());
                }
                self.reached = Some(job.id);
                found.extend(self.matches(&job).then(|| keep(job)));
            }
            self.reached = chunk.last().copied();
        }
        self.is_over = ids.len() < take;
        Ok(())
    }

    fn matches(&self, job: &JobRecord) -> bool {
        if self.words.is_empty() {
            return true;
        }
        let mut text = format!("{}\n{}\n{}", job.job_type, job.data.get(), job.error.as_deref().unwrap_or_default());
        if job.data.get().contains('\\') {
            unescaped(&job.data().unwrap_or_default(), &mut text);
        }
        let text = text.to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }
}

fn unescaped(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend(["\n", string]),
        Value::Array(items) => items.iter().for_each(|item| unescaped(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| unescaped(field, text)),
        _ => {}
    }
}

#[derive(serde::Deserialize)]
pub(super) struct Text {
    text: String,
}

pub(super) async fn ids(hub: State, Path(Text { text }): Path<Text>) -> Reply<Vec<String>> {
    let (_place, mut search, mut ids) =
        (hub.searches.take()?, Search::new(&text, listing(None, None), None), Vec::new());
    while !search.is_over && ids.len() < RANGE {
        search.go_on(hub.queue()?, &mut ids, RANGE, |job| job.id.to_string()).await?;
    }
    ids.reverse();
    Ok(Json(ids))
}

//! The topics and fields of the events that a live query can see.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::admin::error::ApiError;
use crate::core::metric_names::{FINAL_STATUSES, status_label};
use crate::core::{join_with_commas, nearest};
use crate::query::Query;

/// The events whose topics start with one word, such as `run` in `run:failed`.
#[derive(Serialize)]
pub(super) struct EventFamily {
    name: &'static str,
    outcomes: Vec<&'static str>,
    fields: &'static [&'static str],
}

/// Describes all events that a query can see.
pub(super) fn families() -> [EventFamily; 3] {
    let statuses = FINAL_STATUSES.map(status_label);
    let job_events =
        ["start", "promotion", "progress", "failed_attempt", "failed", "cancelled", "complete", "remove", "error"];
    [
        EventFamily {
            name: "run",
            outcomes: statuses.into(),
            fields: &["pipeline", "status", "ms", "error", "uid", "tags"],
        },
        EventFamily {
            name: "call",
            outcomes: statuses.into(),
            fields: &["pipeline", "component", "status", "ms", "retries", "error", "tags"],
        },
        EventFamily {
            name: "job",
            outcomes: job_events.into(),
            fields: &["event", "id", "type", "at", "progress", "error", "cancelled"],
        },
    ]
}

impl EventFamily {
    fn topics(&self) -> impl Iterator<Item = String> {
        self.outcomes.iter().map(|outcome| format!("{}:{outcome}", self.name))
    }
}

/// Refuses a query with a topic or a field that no event has, because its answers would look like a system at rest.
pub(super) fn check_names(query: &Query) -> Result<(), ApiError> {
    let families = families();
    let taken = families.iter().filter(|family| family.topics().any(|topic| query.takes_topic(&topic)));
    let fields: BTreeSet<&str> = taken.flat_map(|family| family.fields).copied().collect();
    if fields.is_empty() {
        let topics = join_with_commas(families.iter().flat_map(EventFamily::topics));
        return Err(ApiError::bad_request(format!("no event has such a topic; there are {topics}")));
    }
    // A name such as `tags.tenant` can be a path into a field.
    let is_known = |name: &&str| fields.contains(name.split('.').next().unwrap_or_default());
    let Some(unknown) = query.named_fields().find(|name| !is_known(name)) else { return Ok(()) };
    let hint = nearest(unknown, fields.iter().copied()).map(|nearest| format!("the nearest is `{nearest}`, and "));
    Err(ApiError::bad_request(format!(
        "these events have no field `{unknown}`; {}their fields are {}",
        hint.unwrap_or_default(),
        join_with_commas(fields)
    )))
}

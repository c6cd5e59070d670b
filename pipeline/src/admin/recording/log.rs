//! The log of one run, which holds raw values in buffers that later runs use again. It is formatted when it is read.
//!
//! Errors and revealed values are the exception, and are cut to a text at once. Either can be of any size, and can own
//! things that must not outlive the run, as the error of a nested pipeline owns that run's input and results.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::fast::FixedState;
use tokio::time::Instant;

use super::record::{CallRecord, RunRecord, RunSummary, TimelineSpan, fractional_millis};
use super::values::excerpt;
use crate::admin::limits::{ATTEMPTS, CALLS, TEXT_BYTES};
use crate::core::metric_names::status_label;
use crate::{Call, Completion, Error, PipelineTag, Status, Tags};

/// What the dashboard keeps of one run.
pub(super) struct RunLog {
    /// The run's number within its pipeline.
    pub id: u64,
    pub start: RunStart,
    /// How the run ended, unless it is still running.
    pub span: Option<SpanLog>,
    pub calls: CallLogs,
}

/// What is known of a run when it starts.
pub(super) struct RunStart {
    pub tag: PipelineTag,
    pub time: SystemTime,
    pub tags: KeptTags,
    /// The run's input, if its type is revealed.
    pub input: Option<String>,
}

/// The tags of a run, in a form whose size is bounded.
pub(super) enum KeptTags {
    None,
    Whole(Arc<Tags>),
    Excerpt(String),
}

impl KeptTags {
    pub fn of(tags: Option<&Arc<Tags>>) -> Self {
        let Some(tags) = tags else { return Self::None };
        if tags.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() <= TEXT_BYTES {
            Self::Whole(tags.clone())
        } else {
            Self::Excerpt(excerpt(format_args!("{tags}")))
        }
    }

    fn text(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::Whole(tags) => excerpt(format_args!("{tags}")),
            Self::Excerpt(text) => text.clone(),
        }
    }
}

/// When a run, a call or an attempt took place, and how it ended.
pub(super) struct SpanLog {
    pub ended_at: Instant,
    pub elapsed: Duration,
    pub status: Status,
    pub error: Option<Arc<str>>,
}

impl SpanLog {
    #[inline(always)]
    pub fn of(completion: &Completion<'_>) -> Self {
        let &Completion { ended_at, elapsed, status, error } = completion;
        Self { ended_at, elapsed, status, error: error.map(error_text) }
    }

    fn started_at(&self) -> Instant {
        self.ended_at - self.elapsed
    }

    /// Places the span on a timeline that starts at `origin`.
    fn on_timeline(&self, origin: Instant) -> TimelineSpan {
        TimelineSpan {
            start: fractional_millis(self.started_at().saturating_duration_since(origin)),
            ms: fractional_millis(self.elapsed),
            status: status_label(self.status),
            error: self.error.as_deref().map(String::from),
        }
    }
}

#[cold]
fn error_text(error: &Error) -> Arc<str> {
    excerpt(format_args!("{error}")).into()
}

/// The calls of one run.
#[derive(Default)]
pub(super) struct CallLogs {
    /// The calls, in the order in which they ended.
    ended: Vec<CallLog>,
    /// The kept attempts of those calls, one call after another.
    attempts: Vec<SpanLog>,
    /// The revealed values of those calls, one call after another.
    values: Vec<String>,
    /// How many calls came after `ended` was full.
    left_out: u64,
    /// The attempts of the calls that have not ended, by the component's position and the object's index.
    open: HashMap<(usize, usize), AttemptLog, FixedState>,
}

struct CallLog {
    component: usize,
    object: Option<usize>,
    span: SpanLog,
    results: u64,
    /// The number of all attempts, of which at most [`ATTEMPTS`] are kept.
    attempt_count: u64,
    value_count: usize,
}

/// The attempts of one call. A single attempt needs no allocation.
#[derive(Default)]
pub(super) struct AttemptLog {
    /// The first few attempts, without the last.
    earlier: Vec<SpanLog>,
    last: Option<SpanLog>,
    count: u64,
}

impl AttemptLog {
    pub fn retries(&self) -> u64 {
        self.count.saturating_sub(1)
    }
}

impl CallLogs {
    /// Notes an attempt of a call that has not ended.
    pub fn add_attempt(&mut self, call: &Call<'_>, span: SpanLog) {
        let log = self.open.entry((call.node.position, call.row.index)).or_default();
        log.count += 1;
        if let Some(previous) = log.last.replace(span)
            && log.earlier.len() < ATTEMPTS - 1
        {
            log.earlier.push(previous);
        }
    }

    /// Removes the attempts of a call that has ended, and returns them.
    #[inline(always)]
    pub fn take_attempts(&mut self, call: &Call<'_>) -> Option<AttemptLog> {
        if self.open.is_empty() { None } else { self.open.remove(&(call.node.position, call.row.index)) }
    }

    /// Adds a call that has ended, or only counts it if the log is full. Returns whether the call was added.
    #[inline(always)]
    pub fn add_call(
        &mut self,
        call: &Call<'_>,
        span: SpanLog,
        attempts: Option<AttemptLog>,
        results: u64,
        values: Vec<String>,
    ) -> bool {
        // Failed calls get a tenth more room, so that a long run still shows what went wrong.
        let limit = if span.error.is_some() { CALLS + CALLS / 10 } else { CALLS };
        if self.ended.len() >= limit {
            self.left_out += 1;
            return false;
        }
        let attempt_count = attempts.as_ref().map_or(0, |attempts| attempts.count);
        let (component, object, value_count) = (call.node.position, call.object_index(), values.len());
        // Unlike `push`, this makes room first and then builds the entry in place, which saves a stalling copy.
        self.ended.extend(iter::once_with(|| CallLog { component, object, span, results, attempt_count, value_count }));
        if let Some(attempts) = attempts {
            self.attempts.extend(attempts.earlier);
            self.attempts.extend(attempts.last);
        }
        if !values.is_empty() {
            self.values.extend(values);
        }
        true
    }

    /// Empties the log, and keeps its buffers.
    pub fn clear(&mut self) {
        self.ended.clear();
        self.attempts.clear();
        self.values.clear();
        self.left_out = 0;
        self.open.clear();
    }

    /// Formats the calls for a timeline that starts at `origin`.
    fn records(&self, origin: Instant) -> Vec<CallRecord> {
        let (mut attempts, mut values) = (self.attempts.iter(), self.values.iter());
        let record = |call: &CallLog| {
            let kept_attempts = attempts.by_ref().take(call.attempt_count.min(ATTEMPTS as u64) as usize);
            CallRecord {
                component: call.component,
                object: call.object,
                span: call.span.on_timeline(origin),
                attempts: kept_attempts.map(|attempt| attempt.on_timeline(origin)).collect(),
                attempt_count: call.attempt_count,
                results: call.results,
                values: values.by_ref().take(call.value_count).cloned().collect(),
            }
        };
        self.ended.iter().map(record).collect()
    }
}

impl RunLog {
    pub fn summary(&self) -> RunSummary {
        let TimelineSpan { ms, status, error, .. } = self.own_span();
        let failed_call = self.last_call_that_is(Status::Failed).or_else(|| self.last_call_that_is(Status::Recovered));
        RunSummary {
            id: self.id,
            uid: self.start.tag.clone(),
            started_at: self.started_at(),
            ms,
            status,
            error: error.or_else(|| failed_call?.span.error.as_deref().map(String::from)),
            failed_component: failed_call.map(|call| call.component),
        }
    }

    fn last_call_that_is(&self, status: Status) -> Option<&CallLog> {
        self.calls.ended.iter().rfind(|call| call.span.status == status)
    }

    /// Formats the run's timeline.
    pub fn record(&self) -> RunRecord {
        // A run's start is known from its span. Until the run has ended, the start of its first call stands in.
        let spans = self.span.iter().chain(self.calls.ended.iter().map(|call| &call.span));
        let origin = spans.map(SpanLog::started_at).min();
        RunRecord {
            id: self.id,
            uid: self.start.tag.clone(),
            author: excerpt(format_args!("{}", self.start.tag.author())),
            tags: self.start.tags.text(),
            started_at: self.started_at(),
            input: self.start.input.clone(),
            span: self.own_span(),
            calls: origin.map_or_else(Vec::new, |origin| self.calls.records(origin)),
            calls_left_out: self.calls.left_out,
        }
    }

    /// Returns the milliseconds from the epoch to the run's start.
    pub(super) fn started_at(&self) -> i64 {
        self.start.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }

    /// Returns whether some call has had an error, and handlers have recovered from all such errors.
    fn is_recovered(&self) -> bool {
        self.last_call_that_is(Status::Recovered).is_some() && self.last_call_that_is(Status::Failed).is_none()
    }

    fn own_span(&self) -> TimelineSpan {
        match &self.span {
            Some(span) if span.status == Status::Done && self.is_recovered() => {
                TimelineSpan { status: status_label(Status::Recovered), ..span.on_timeline(span.started_at()) }
            }
            Some(span) => span.on_timeline(span.started_at()),
            None => TimelineSpan { start: 0.0, ms: 0.0, status: "running", error: None },
        }
    }
}

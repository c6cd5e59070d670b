//! Observes the runs of one shard of a pipeline. A call takes the shard's lock once, and no user code runs under it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use serde_json::{Value, json};

use super::bus::EventBus;
use super::history::{ListedRun, LogKey, RunHistory};
use super::log::{AttemptLog, KeptTags, RunStart, SpanLog};
use super::numbers::RunNumbers;
use super::record::fractional_millis;
use super::stats::PipelineStats;
use super::values::RevealedTypes;
use crate::admin::limits::ATTEMPTS;
use crate::core::lock;
use crate::core::metric_names::{count_results, status_label};
use crate::{Call, Completion, Error, Observer, Output, RunObserver, Status, Tags};

/// What the recorders of all shards of a pipeline have in common.
pub(super) struct RecorderSettings {
    pub pipeline_name: String,
    /// The number of products of each component.
    pub product_counts: Vec<usize>,
    pub event_bus: EventBus,
    pub revealed_types: Arc<RevealedTypes>,
}

/// The observer of one shard, which gives each run a [`RunRecorder`]. It is aligned so that no two shards share a cache
/// line.
#[repr(align(128))]
pub(super) struct ShardRecorder {
    state: Mutex<ShardState>,
    settings: Arc<RecorderSettings>,
    this: Weak<Self>,
}

/// All that is known of a shard's runs.
pub(super) struct ShardState {
    /// The statistics have no components until the shard's first run, since most shards never have one.
    pub stats: PipelineStats,
    pub history: RunHistory,
    numbers: RunNumbers,
}

impl ShardRecorder {
    /// Makes a recorder. `reserved_numbers` is the counter from which all shards of the pipeline number their runs.
    pub fn new(settings: Arc<RecorderSettings>, reserved_numbers: Arc<AtomicU64>) -> Arc<Self> {
        let numbers = RunNumbers::new(reserved_numbers);
        let state = Mutex::new(ShardState { stats: PipelineStats::default(), history: RunHistory::default(), numbers });
        Arc::new_cyclic(|this| Self { state, settings, this: this.clone() })
    }

    pub fn state(&self) -> MutexGuard<'_, ShardState> {
        lock(&self.state)
    }
}

impl Observer for ShardRecorder {
    fn run_started(&self, output: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        let shard = self.this.upgrade()?;
        let frame = output.frame();
        let tags = (!tags.is_empty()).then(|| Arc::new(tags.clone()));
        let start = RunStart {
            tag: output.tag().clone(),
            time: frame.started_at,
            tags: KeptTags::of(tags.as_ref()),
            input: frame.input.item(0, 0).and_then(|input| self.settings.revealed_types.format(input)),
        };
        let key = {
            let state = &mut *self.state();
            if state.stats.runs_started == 0 {
                state.stats = PipelineStats::new(&self.settings.product_counts);
            }
            state.stats.runs_started += 1;
            state.history.open(state.numbers.take(start.time), start)
        };
        Some(Arc::new(RunRecorder { shard, key, tags, is_log_full: AtomicBool::new(false) }))
    }
}

/// The observer of one run. It holds the run's log, to which a background sink can add after the run has ended.
struct RunRecorder {
    shard: Arc<ShardRecorder>,
    key: LogKey,
    tags: Option<Arc<Tags>>,
    /// Whether a call has been left out of the log. The values of later calls then need not be formatted.
    is_log_full: AtomicBool,
}

impl RunRecorder {
    /// Publishes the event of a run or a call. `complete` adds the fields that the two do not have in common.
    #[inline]
    fn publish(&self, kind: &str, completion: &Completion<'_>, complete: impl FnOnce(&mut Value)) {
        let settings = &self.shard.settings;
        let status = status_label(completion.status);
        settings.event_bus.publish(kind, status, || {
            let mut event = json!({
                "pipeline": settings.pipeline_name,
                "status": status,
                "ms": fractional_millis(completion.elapsed),
                "error": SpanLog::of(completion).error.as_deref(),
                "tags": self.tags.iter().flat_map(|tags| tags.iter()).collect::<Value>(),
            });
            complete(&mut event);
            event
        });
    }

    /// Formats those of the call's newest results whose types are revealed, oldest first.
    #[inline]
    fn revealed_values(&self, call: &Call<'_>, completion: &Completion<'_>) -> Vec<String> {
        let revealed_types = &self.shard.settings.revealed_types;
        if revealed_types.is_empty() || (completion.error.is_none() && self.is_log_full.load(Relaxed)) {
            return Vec::new();
        }
        let newest = call.own_results().take(ATTEMPTS);
        let mut values: Vec<_> = newest.filter_map(|value| revealed_types.format(value)).collect();
        values.reverse();
        values
    }

    fn listed(&self, completion: &Completion<'_>) -> ListedRun {
        ListedRun { key: self.key, listed_at: completion.ended_at, elapsed: completion.elapsed }
    }
}

impl RunObserver for RunRecorder {
    fn attempt_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let span = SpanLog::of(completion);
        self.shard.state().history[self.key].calls.add_attempt(call, span);
    }

    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let span = SpanLog::of(completion);
        let error_label = completion.error.map(Error::label);
        let values = self.revealed_values(call, completion);

        let mut state = self.shard.state();
        let ShardState { stats, history, .. } = &mut *state;
        let calls = &mut history[self.key].calls;
        let attempts = calls.take_attempts(call);
        let retries = attempts.as_ref().map_or(0, AttemptLog::retries);
        let stats = &mut stats.calls[call.node.position];
        stats.record(&span, error_label);
        stats.retries += retries;
        let mut results = 0;
        count_results(call, |product, count| {
            stats.results[product] += count;
            results += count;
        });
        if !calls.add_call(call, span, attempts, results, values) {
            self.is_log_full.store(true, Relaxed);
        }
        if completion.status == Status::Failed && call.node.is_background() {
            history.keep_failed(self.listed(completion));
        }
        drop(state);

        self.publish("call", completion, |event| {
            event["component"] = call.id().into();
            event["retries"] = retries.into();
        });
    }

    fn run_ended(&self, completion: &Completion<'_>) {
        let span = SpanLog::of(completion);
        let error_label = completion.error.map(Error::label);
        let run = self.listed(completion);

        let mut state = self.shard.state();
        state.stats.runs.record(&span, error_label);
        state.history[self.key].span = Some(span);
        state.history.keep_recent(run);
        state.history.keep_if_slow(run);
        if completion.error.is_some() {
            state.history.keep_failed(run);
        }
        drop(state);

        self.publish("run", completion, |event| {
            let tag = self.shard.state().history[self.key].start.tag.clone();
            event["uid"] = tag.uid().into();
        });
    }
}

impl Drop for RunRecorder {
    fn drop(&mut self) {
        self.shard.state().history.release(self.key);
    }
}

//! Observes a pipeline for the dashboard, and keeps its statistics and some of its runs.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::bus::EventBus;
use super::record::{AttemptLog, CallRecord, RunRecord, SharedRunRecord, TimelineSpan};
use super::stats::CompletionStats;
use super::values::{RevealedTypes, excerpt};
use crate::admin::limits::{ATTEMPTS, CALLS, RUNS, SLOW_RUNS};
use crate::core::{Plan, lock};
use crate::records::Time;
use crate::{Call, Completion, Description, Observer, Output, Pipeline, RunObserver, Status, Tags};

/// A slow run is forgotten after this time, or else one bad minute would hide all later slow runs.
const SLOW_RUN_RETENTION: Duration = Duration::from_secs(600);

/// A pipeline that the dashboard shows.
pub(in crate::admin) struct RecordedPipeline {
    recorder: Arc<PipelineRecorder>,
    /// The reference is weak, because a handle would keep the pipeline's owner from closing it.
    plan: Weak<Plan>,
    /// What the dashboard shows once the pipeline has been dropped.
    last_description: Description,
}

/// The statistics of one pipeline.
#[derive(Clone, Default)]
pub(in crate::admin) struct PipelineStats {
    pub runs_started: u64,
    pub runs: CompletionStats,
    /// The statistics of each component, by its position.
    pub calls: Vec<CompletionStats>,
}

/// The runs of one pipeline whose records are kept. A run can be in several lists.
pub(in crate::admin) struct RetainedRuns {
    pub recent: Vec<SharedRunRecord>,
    pub failed: Vec<SharedRunRecord>,
    pub slowest: Vec<SharedRunRecord>,
}

impl RecordedPipeline {
    /// Starts to record the pipeline's runs. The recording ends when this value is dropped.
    pub fn attach<I, R>(pipeline: &Pipeline<I, R>, event_bus: EventBus, revealed_types: Arc<RevealedTypes>) -> Self {
        let mut last_description = pipeline.describe();
        for component in &mut last_description.components {
            // This copy is shown only after the pipeline is gone, when its circuit breakers have no state.
            component.circuit = None;
        }
        let mut history = RunHistory::default();
        history.stats.calls.resize_with(last_description.components.len(), CompletionStats::default);
        let recorder = Arc::new_cyclic(|this| PipelineRecorder {
            history: Mutex::new(history),
            name: last_description.name.clone(),
            event_bus,
            revealed_types,
            this: this.clone(),
        });
        pipeline.attach_by_shard(|_| Arc::downgrade(&recorder) as _);
        Self { recorder, plan: pipeline.weak_plan(), last_description }
    }

    /// Describes the pipeline, with the present state of its circuit breakers if it still exists.
    pub fn describe(&self) -> Description {
        match self.plan.upgrade() {
            Some(plan) => Description::of(&plan),
            None => self.last_description.clone(),
        }
    }

    /// Returns a copy of the statistics, so that no run waits while they are formatted.
    pub fn stats(&self) -> PipelineStats {
        lock(&self.recorder.history).stats.clone()
    }

    pub fn retained_runs(&self) -> RetainedRuns {
        let history = lock(&self.recorder.history);
        RetainedRuns {
            recent: history.recent.iter().cloned().collect(),
            failed: history.failed.iter().cloned().collect(),
            slowest: history.slowest.iter().map(|slow| slow.record.clone()).collect(),
        }
    }
}

/// All that is known of a pipeline's past runs.
#[derive(Default)]
struct RunHistory {
    stats: PipelineStats,
    /// The newest run comes first.
    recent: VecDeque<SharedRunRecord>,
    /// Failed runs have a list of their own, so that good runs do not push them out.
    failed: VecDeque<SharedRunRecord>,
    /// The slowest run comes first.
    slowest: Vec<SlowRun>,
}

struct SlowRun {
    elapsed: Duration,
    ended_at: Instant,
    record: SharedRunRecord,
}

impl RunHistory {
    /// Lists the run as failed. It is listed once, even if both the run and a background sink fail.
    fn keep_failed(&mut self, record: &SharedRunRecord) {
        if !self.failed.iter().any(|kept| Arc::ptr_eq(kept, record)) {
            push_bounded(&mut self.failed, record);
        }
    }

    /// Forgets the slow runs that are too old, and lists this run if it is among the slowest that remain.
    fn keep_if_slow(&mut self, run: SlowRun) {
        self.slowest.retain(|kept| run.ended_at < kept.ended_at + SLOW_RUN_RETENTION);
        let rank = self.slowest.partition_point(|kept| kept.elapsed >= run.elapsed);
        self.slowest.insert(rank, run);
        self.slowest.truncate(SLOW_RUNS);
    }
}

/// Puts the record at the front of the list, and drops the oldest record if the list is full.
fn push_bounded(list: &mut VecDeque<SharedRunRecord>, record: &SharedRunRecord) {
    if list.len() == RUNS {
        list.pop_back();
    }
    list.push_front(record.clone());
}

/// The observer of one pipeline. It gives each run a [`RunRecorder`].
struct PipelineRecorder {
    history: Mutex<RunHistory>,
    name: String,
    event_bus: EventBus,
    revealed_types: Arc<RevealedTypes>,
    this: Weak<Self>,
}

impl Observer for PipelineRecorder {
    fn run_started(&self, output: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        let id = {
            let mut history = lock(&self.history);
            history.stats.runs_started += 1;
            history.stats.runs_started
        };
        let record = RunRecord {
            id,
            uid: output.tag().uid().into(),
            author: excerpt(format_args!("{}", output.tag().author())),
            tags: excerpt(format_args!("{tags}")),
            started_at: Time::now().millis(),
            input: output.frame().input.item(0, 0).and_then(|input| self.revealed_types.format(input)),
            span: TimelineSpan::RUNNING,
            calls: Vec::new(),
            calls_left_out: 0,
        };
        Some(Arc::new(RunRecorder {
            pipeline: self.this.upgrade()?,
            started_at: Instant::now(),
            tags: tags.clone(),
            record: Arc::new(Mutex::new(record)),
            open_calls: Mutex::default(),
        }))
    }
}

/// The observer of one run.
struct RunRecorder {
    pipeline: Arc<PipelineRecorder>,
    started_at: Instant,
    tags: Tags,
    record: SharedRunRecord,
    /// The attempts of the calls that have not ended, by the component's position and the object's index.
    open_calls: Mutex<HashMap<(usize, usize), AttemptLog>>,
}

impl RunRecorder {
    /// Returns the fields that the events of runs and of calls have in common.
    fn event(&self, span: &TimelineSpan) -> Value {
        let tags: Value = self.tags.iter().collect();
        json!({ "pipeline": self.pipeline.name, "status": span.status, "ms": span.ms, "error": span.error, "tags": tags })
    }
}

impl RunObserver for RunRecorder {
    fn attempt_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let span = TimelineSpan::ending_at(self.started_at.elapsed(), completion);
        let mut open_calls = lock(&self.open_calls);
        let log = open_calls.entry((call.node.position, call.row.index)).or_default();
        // Once the log is full, the newest attempt replaces the last one.
        log.attempts.truncate(ATTEMPTS - 1);
        log.attempts.push(span);
        log.attempt_count += 1;
    }

    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let component = call.node.position;
        let span = TimelineSpan::ending_at(self.started_at.elapsed(), completion);
        let attempts = lock(&self.open_calls).remove(&(component, call.row.index)).unwrap_or_default();
        let retries = attempts.attempt_count.saturating_sub(1);
        let newest_results = || call.own_results();
        let results = newest_results().count();
        self.pipeline.event_bus.publish("call", span.status, || {
            let mut event = self.event(&span);
            event["component"] = call.id().into();
            event["retries"] = retries.into();
            event
        });

        let mut history = lock(&self.pipeline.history);
        let stats = &mut history.stats.calls[component];
        stats.record(completion.status, completion.elapsed, span.error.as_deref());
        stats.retries += retries;
        stats.results += results as u64;
        if completion.status == Status::Failed && call.node.is_background() {
            history.keep_failed(&self.record);
        }
        drop(history);

        let mut record = lock(&self.record);
        // Failed calls get a tenth more room, so that a long run still shows what went wrong.
        let limit = if span.error.is_some() { CALLS + CALLS / 10 } else { CALLS };
        if record.calls.len() >= limit {
            record.calls_left_out += 1;
            return;
        }
        let mut values: Vec<_> =
            newest_results().take(ATTEMPTS).filter_map(|value| self.pipeline.revealed_types.format(value)).collect();
        values.reverse();
        // A component has a `kind` only if it is called for each object.
        let object = call.object_index();
        record.calls.push(CallRecord { component, object, span, attempts, results, values });
    }

    fn run_ended(&self, completion: &Completion<'_>) {
        let elapsed = completion.elapsed;
        let span = TimelineSpan::ending_at(elapsed, completion);
        self.pipeline.event_bus.publish("run", span.status, || {
            let mut event = self.event(&span);
            event["uid"] = lock(&self.record).uid.clone().into();
            event
        });
        lock(&self.record).span = span.clone();

        let mut history = lock(&self.pipeline.history);
        history.stats.runs.record(completion.status, elapsed, span.error.as_deref());
        push_bounded(&mut history.recent, &self.record);
        history.keep_if_slow(SlowRun { elapsed, ended_at: self.started_at + elapsed, record: self.record.clone() });
        if span.error.is_some() {
            history.keep_failed(&self.record);
        }
    }
}

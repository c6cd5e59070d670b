//! Reports runs and calls to the recorder of the `metrics` crate, under the names in [`super::metric_names`].
//!
//! The recorder's handles are looked up once, on the first run with each set of labels. Each shard then keeps its own
//! reference to them, so that threads share only what the recorder itself shares.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use metrics::{
    Counter, Histogram, Label, NoopRecorder, Recorder, counter, describe_counter, describe_histogram, histogram,
};

use super::metric_names::{
    COMPONENT_LABEL, CompletionCounter, ERROR_LABEL, MetricName, MetricSubject, OTHER_ERROR, PIPELINE_LABEL,
    RESULT_LABEL, count_results, result_label,
};
use crate::core::base::{SHARDS, lock, thread_shard};
use crate::core::execute::{Completion, Observer, RunObserver, Tags};
use crate::core::results::Layout;
use crate::{Call, Error, Family, Output};

/// The labels that the metrics have of their own. A tag with such a key gets a prefix.
const RESERVED_LABELS: [&str; 4] = [PIPELINE_LABEL, COMPONENT_LABEL, ERROR_LABEL, RESULT_LABEL];

/// Past this many sets of labels, runs with new labels are counted together, so that a stray user id cannot fill the
/// memory.
const MAX_LABEL_SETS: usize = 1000;

/// The labels that a run got from its tags.
type TagLabels = BTreeMap<Cow<'static, str>, String>;

/// The observer that reports one pipeline's metrics.
#[derive(Default)]
pub(crate) struct MetricsObserver {
    unlabelled: OnceLock<Arc<PipelineHandles>>,
    labelled: Mutex<HashMap<TagLabels, Arc<PipelineHandles>>>,
    /// The handles for the runs whose labels came after [`MAX_LABEL_SETS`] others.
    overflow: OnceLock<Arc<PipelineHandles>>,
    shards: [OnceLock<Box<ShardCache>>; SHARDS],
}

/// The reporters that the runs of one shard have used.
#[derive(Default)]
#[repr(align(128))]
struct ShardCache {
    unlabelled: OnceLock<Arc<RunReporter>>,
    labelled: Mutex<HashMap<TagLabels, Arc<RunReporter>>>,
}

/// Reports the runs of one shard that have one set of labels. It is aligned so that its reference count, which every
/// run changes, has a cache line to itself.
#[repr(align(128))]
struct RunReporter(Arc<PipelineHandles>);

impl Observer for MetricsObserver {
    fn run_started(&self, run: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        Some(self.reporter(&run.frame().layout, &tags.labels))
    }

    fn is_enabled(&self) -> bool {
        has_recorder()
    }
}

impl MetricsObserver {
    /// Returns this shard's reporter for runs with these labels, and registers their handles on first use.
    fn reporter(&self, layout: &Layout, labels: &TagLabels) -> Arc<RunReporter> {
        let cache = self.shards[thread_shard()].get_or_init(Box::default);
        if labels.is_empty() {
            let handles = || self.unlabelled.get_or_init(|| PipelineHandles::new(layout, labels)).clone();
            return cache.unlabelled.get_or_init(|| Arc::new(RunReporter(handles()))).clone();
        }
        let mut cached = lock(&cache.labelled);
        if let Some(reporter) = cached.get(labels) {
            return reporter.clone();
        }
        let Some(handles) = self.labelled_handles(layout, labels) else {
            let labels = || TagLabels::from([("overflow".into(), "true".to_owned())]);
            return Arc::new(RunReporter(
                self.overflow.get_or_init(|| PipelineHandles::new(layout, &labels())).clone(),
            ));
        };
        cached.entry(labels.clone()).or_insert(Arc::new(RunReporter(handles))).clone()
    }

    /// Returns the handles for these labels, or `None` if the labels are new and there is no room for them.
    fn labelled_handles(&self, layout: &Layout, labels: &TagLabels) -> Option<Arc<PipelineHandles>> {
        let mut labelled = lock(&self.labelled);
        if labelled.len() < MAX_LABEL_SETS && !labelled.contains_key(labels) {
            labelled.insert(labels.clone(), PipelineHandles::new(layout, labels));
        }
        labelled.get(labels).cloned()
    }
}

/// Returns whether this thread may have a recorder, either a local one or the global one.
///
/// The `metrics` crate has no such test, but it falls back on a [`NoopRecorder`], which is recognised by its vtable. A
/// recorder with that vtable runs that code, so `false` is always right. The compiler may emit several copies of a
/// vtable, and a wrong `true` then costs only time.
fn has_recorder() -> bool {
    // Inlining puts the closure in the code generation unit of `with_recorder`, so that both use the same copy.
    !metrics::with_recorder(
        #[inline(always)]
        |recorder| {
            let noop: &dyn Recorder = &NoopRecorder;
            ptr::eq(ptr::from_ref(recorder).with_addr(1), ptr::from_ref(noop).with_addr(1))
        },
    )
}

/// The handles of one pipeline for one set of labels.
struct PipelineHandles {
    run: CompletionHandles,
    /// The handles of each component, by its position.
    components: Vec<ComponentHandles>,
}

struct ComponentHandles {
    calls: CompletionHandles,
    /// The counter of each of a step's products. Other components count no results.
    results: Vec<Counter>,
}

impl PipelineHandles {
    fn new(layout: &Layout, tags: &TagLabels) -> Arc<Self> {
        let mut run_labels = vec![Label::new(PIPELINE_LABEL, layout.name.clone())];
        for (key, value) in tags {
            let mut label = key.to_string();
            while RESERVED_LABELS.contains(&label.as_str()) || (label != *key && tags.contains_key(label.as_str())) {
                label.insert_str(0, "tag_");
            }
            run_labels.push(Label::new(label, value.clone()));
        }
        let mut components = Vec::new();
        for component in &layout.components {
            let labels = with_label(&run_labels, COMPONENT_LABEL, component.id.to_string());
            let mut results = Vec::new();
            if component.family == Family::Step {
                for product in &component.products {
                    let labels = with_label(&labels, RESULT_LABEL, result_label(product));
                    results.push(register_counter(MetricName::step_results(), &labels));
                }
            }
            let calls = CompletionHandles::new(MetricSubject::Calls(component.family), labels);
            components.push(ComponentHandles { calls, results });
        }
        Arc::new(Self { run: CompletionHandles::new(MetricSubject::Runs, run_labels), components })
    }
}

impl RunObserver for RunReporter {
    fn wants_attempts(&self) -> bool {
        false
    }

    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let handles = &self.0.components[call.node.position];
        handles.calls.record(completion);
        if !handles.results.is_empty() {
            count_results(call, |product, count| handles.results[product].increment(count));
        }
    }

    fn run_ended(&self, completion: &Completion<'_>) {
        self.0.run.record(completion);
    }
}

/// The handles that measure a pipeline's runs, or one component's calls.
struct CompletionHandles {
    duration: Histogram,
    /// The counters are in the order of [`CompletionCounter::ALL`].
    counters: [Counter; CompletionCounter::ALL.len()],
    /// The counter for each label of an error that has occurred. Those labels name types, so their number is bounded.
    errors: RwLock<HashMap<String, Counter>>,
    /// The subject and the labels serve to register further counters of errors.
    subject: MetricSubject,
    labels: Vec<Label>,
}

impl CompletionHandles {
    fn new(subject: MetricSubject, labels: Vec<Label>) -> Self {
        let MetricName { name, help } = subject.duration();
        describe_histogram!(name.clone(), help);
        let other_errors = register_counter(subject.errors(), &with_label(&labels, ERROR_LABEL, OTHER_ERROR.into()));
        Self {
            duration: histogram!(name, labels.iter()),
            counters: CompletionCounter::ALL.map(|counter| register_counter(subject.counter(counter), &labels)),
            errors: RwLock::new(HashMap::from([(OTHER_ERROR.into(), other_errors)])),
            subject,
            labels,
        }
    }

    fn record(&self, completion: &Completion<'_>) {
        self.duration.record(completion.elapsed);
        for (counter, handle) in CompletionCounter::ALL.into_iter().zip(&self.counters) {
            if counter.includes(completion.status) {
                handle.increment(1);
            }
        }
        if let Some(error) = completion.error {
            self.count_error(error);
        }
    }

    #[cold]
    fn count_error(&self, error: &Error) {
        let label = error.label();
        if let Some(counter) = self.errors.read().unwrap_or_else(PoisonError::into_inner).get(&label) {
            return counter.increment(1);
        }
        // A call can end on a thread that lacks the run's local recorder, and a handle from there would stay useless.
        if has_recorder() {
            let counter =
                register_counter(self.subject.errors(), &with_label(&self.labels, ERROR_LABEL, label.clone()));
            counter.increment(1);
            self.errors.write().unwrap_or_else(PoisonError::into_inner).insert(label, counter);
        }
    }
}

fn with_label(labels: &[Label], key: &'static str, value: String) -> Vec<Label> {
    let mut labels = labels.to_vec();
    labels.push(Label::new(key, value));
    labels
}

fn register_counter(MetricName { name, help }: MetricName, labels: &[Label]) -> Counter {
    describe_counter!(name.clone(), help);
    counter!(name, labels.iter())
}

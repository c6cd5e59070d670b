//! Reports runs and calls to the recorder of the `metrics` crate, under the names in [`super::metric_names`].
//!
//! The recorder's handles are looked up once, on the first run with each set of labels.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use metrics::{Counter, Histogram, Label, counter, describe_counter, describe_histogram, histogram};

use super::metric_names::{COMPONENT_LABEL, CompletionCounter, MetricName, MetricSubject, PIPELINE_LABEL};
use crate::core::execute::{Completion, Observer, RunObserver, Tags};
use crate::core::results::Layout;
use crate::{Call, Family, Output};

/// Past this many sets of labels, runs with new labels are counted together, so that a stray user id cannot fill the memory.
const MAX_LABEL_SETS: usize = 1000;

/// The labels that a run got from its tags.
type TagLabels = BTreeMap<Cow<'static, str>, String>;

/// The observer that reports one pipeline's metrics.
#[derive(Default)]
pub(crate) struct MetricsObserver {
    /// The handles for runs without labels, which need no lock.
    unlabelled: OnceLock<Arc<PipelineHandles>>,
    labelled: RwLock<HashMap<TagLabels, Arc<PipelineHandles>>>,
}

impl Observer for MetricsObserver {
    fn run_started(&self, run: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        Some(self.handles(&run.frame().layout, &tags.labels))
    }
}

impl MetricsObserver {
    /// Returns the handles for runs with these labels, and registers them on first use.
    fn handles(&self, layout: &Layout, labels: &TagLabels) -> Arc<PipelineHandles> {
        if labels.is_empty() {
            return self.unlabelled.get_or_init(|| PipelineHandles::new(layout, labels)).clone();
        }
        if let Some(handles) = self.labelled.read().unwrap_or_else(PoisonError::into_inner).get(labels) {
            return handles.clone();
        }
        let mut labelled = self.labelled.write().unwrap_or_else(PoisonError::into_inner);
        let labels = if labelled.len() < MAX_LABEL_SETS {
            labels.clone()
        } else {
            TagLabels::from([("overflow".into(), "true".to_owned())])
        };
        labelled.entry(labels).or_insert_with_key(|labels| PipelineHandles::new(layout, labels)).clone()
    }
}

/// The handles of one pipeline for one set of labels.
struct PipelineHandles {
    run: CompletionHandles,
    /// The handles of each component, by its position.
    components: Vec<ComponentHandles>,
}

struct ComponentHandles {
    calls: CompletionHandles,
    /// Only a step counts its results.
    results: Option<Counter>,
}

impl PipelineHandles {
    fn new(layout: &Layout, tags: &TagLabels) -> Arc<Self> {
        let mut run_labels = vec![Label::new(PIPELINE_LABEL, layout.name.clone())];
        for (key, value) in tags {
            let is_reserved = key == PIPELINE_LABEL || key == COMPONENT_LABEL;
            let key = if is_reserved { format!("tag_{key}") } else { key.to_string() };
            run_labels.push(Label::new(key, value.clone()));
        }
        let mut components = Vec::new();
        for component in &layout.components {
            let mut labels = run_labels.clone();
            labels.push(Label::new(COMPONENT_LABEL, component.id.clone()));
            components.push(ComponentHandles {
                calls: CompletionHandles::new(MetricSubject::Calls(component.family), &labels),
                results: (component.family == Family::Step)
                    .then(|| register_counter(MetricName::step_results(), &labels)),
            });
        }
        Arc::new(Self { run: CompletionHandles::new(MetricSubject::Runs, &run_labels), components })
    }
}

impl RunObserver for PipelineHandles {
    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let handles = &self.components[call.node.position];
        handles.calls.record(completion);
        if let Some(results) = &handles.results {
            results.increment(call.own_results().count() as u64);
        }
    }

    fn run_ended(&self, completion: &Completion<'_>) {
        self.run.record(completion);
    }
}

/// The handles that measure a pipeline's runs, or one component's calls.
struct CompletionHandles {
    duration: Histogram,
    /// The counters are in the order of [`CompletionCounter::ALL`].
    counters: [Counter; CompletionCounter::ALL.len()],
}

impl CompletionHandles {
    fn new(subject: MetricSubject, labels: &[Label]) -> Self {
        let MetricName { name, help } = subject.duration();
        describe_histogram!(name.clone(), help);
        Self {
            duration: histogram!(name, labels.iter()),
            counters: CompletionCounter::ALL.map(|counter| register_counter(subject.counter(counter), labels)),
        }
    }

    fn record(&self, completion: &Completion<'_>) {
        self.duration.record(completion.elapsed);
        for (counter, handle) in CompletionCounter::ALL.into_iter().zip(&self.counters) {
            if counter.includes(completion.status, completion.error.is_some()) {
                handle.increment(1);
            }
        }
    }
}

fn register_counter(MetricName { name, help }: MetricName, labels: &[Label]) -> Counter {
    describe_counter!(name.clone(), help);
    counter!(name, labels.iter())
}

//! Reports runs and calls to the `metrics` recorder. Handles are looked up once, on the first run with their labels.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use metrics::{Counter, Histogram, Label, counter, histogram};

use super::{Completion, Observer, RunObserver, Tags};
use crate::core::results::Layout;
use crate::{Call, Family, Output, Status};

/// Past this, runs with new labels are counted together, so that a stray user id cannot fill the memory.
const MAX_LABEL_SETS: usize = 1000;
const OWN_LABELS: [&str; 2] = ["pipeline", "component"];

type Labels = BTreeMap<Cow<'static, str>, String>;

#[derive(Default)]
pub(crate) struct Metrics {
    unlabelled: OnceLock<Arc<Series>>,
    labelled: RwLock<HashMap<Labels, Arc<Series>>>,
}

impl Observer for Metrics {
    fn run_started(&self, run: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        Some(self.series(&run.frame().layout, &tags.labels))
    }
}

impl Metrics {
    fn series(&self, layout: &Layout, labels: &Labels) -> Arc<Series> {
        if labels.is_empty() {
            return self.unlabelled.get_or_init(|| Series::new(layout, labels)).clone();
        }
        if let Some(series) = self.labelled.read().unwrap_or_else(PoisonError::into_inner).get(labels) {
            return series.clone();
        }
        let mut labelled = self.labelled.write().unwrap_or_else(PoisonError::into_inner);
        let labels = match labelled.len() {
            ..MAX_LABEL_SETS => labels.clone(),
            _ => Labels::from([("overflow".into(), "true".to_owned())]),
        };
        labelled.entry(labels).or_insert_with_key(|labels| Series::new(layout, labels)).clone()
    }
}

/// The handles of one pipeline for one set of labels.
struct Series {
    run: Meters,
    /// By position, with a step's count of results.
    components: Vec<(Meters, Option<Counter>)>,
}

impl Series {
    fn new(layout: &Layout, tags: &Labels) -> Arc<Self> {
        let mut labels = vec![Label::new("pipeline", layout.name.clone())];
        labels.extend(tags.iter().map(|(key, value)| match OWN_LABELS.contains(&&**key) {
            true => Label::new(format!("tag_{key}"), value.clone()),
            false => Label::new(key.to_string(), value.clone()),
        }));
        let components = layout.places.iter().map(|place| {
            let labels = [&labels[..], &[Label::new("component", place.id.clone())]].concat();
            let results = (place.family == Family::Step).then(|| counter!("pipeline_step_result_total", labels.iter()));
            (Meters::new(&format!("pipeline_{}_run", place.family), &labels), results)
        });
        Arc::new(Self { components: components.collect(), run: Meters::new("pipeline_run", &labels) })
    }
}

impl RunObserver for Series {
    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let (meters, results) = &self.components[call.node.position];
        meters.record(completion);
        if let (Some(results), Some(slot)) = (results, call.cell().kept()) {
            results.increment(slot.newest_first().count() as u64);
        }
    }

    fn run_ended(&self, completion: &Completion<'_>) {
        self.run.record(completion);
    }
}

struct Meters {
    duration: Histogram,
    total: Counter,
    success: Counter,
    failure: Counter,
    error: Counter,
}

impl Meters {
    fn new(prefix: &str, labels: &[Label]) -> Self {
        let counter = |suffix: &str| counter!(format!("{prefix}_{suffix}"), labels.iter());
        Self {
            duration: histogram!(format!("{prefix}_duration_seconds"), labels.iter()),
            total: counter("total"),
            success: counter("success_total"),
            failure: counter("failure_total"),
            error: counter("error_total"),
        }
    }

    fn record(&self, completion: &Completion<'_>) {
        self.duration.record(completion.elapsed);
        self.total.increment(1);
        match completion.status {
            Status::Done | Status::Recovered => self.success.increment(1),
            Status::Failed => self.failure.increment(1),
            _ => {}
        }
        if completion.error.is_some() {
            self.error.increment(1);
        }
    }
}

//! Measures what the feature `metrics` and a dashboard add to each call, and how runs with them scale to two threads.
//!
//! The cases take turns within each round, so that a change in the machine's speed affects all of them alike. Every
//! figure is the median of the rounds.

use std::hint::black_box;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use metrics::{
    Counter, CounterFn, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};
use pipeline::admin::{Access, Admin};
use pipeline::prelude::*;

const ROUNDS: usize = 21;
/// The number of runs that each thread makes in one round of one case.
const RUNS: u32 = 10_000;

#[step]
async fn first(#[input] n: &u64) -> u64 {
    n + 1
}

#[step]
async fn next(#[current] n: &u64) -> u64 {
    n + 1
}

#[sink]
async fn store(#[current] n: &u64) {
    black_box(n);
}

/// A recorder whose handles discard their values. It shows the pipeline's own share of the cost of metrics.
struct Discard;

impl CounterFn for Discard {
    fn increment(&self, _: u64) {}
    fn absolute(&self, _: u64) {}
}

impl HistogramFn for Discard {
    fn record(&self, _: f64) {}
}

impl Recorder for Discard {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(Arc::new(Self))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(Arc::new(Self))
    }
}

/// Where a case sends its metrics.
enum Metrics {
    Off,
    Discarded,
    Prometheus(PrometheusRecorder),
}

impl Metrics {
    fn prometheus() -> Self {
        Self::Prometheus(PrometheusBuilder::new().build_recorder())
    }

    fn recorder(&self) -> Option<&dyn Recorder> {
        match self {
            Self::Off => None,
            Self::Discarded => Some(&Discard),
            Self::Prometheus(recorder) => Some(recorder),
        }
    }
}

/// A pipeline with one combination of observers.
struct Case {
    name: &'static str,
    pipeline: Pipeline<u64>,
    metrics: Metrics,
    _dashboard: Option<Admin>,
}

impl Case {
    fn new(name: &'static str, steps: usize, metrics: Metrics, has_dashboard: bool) -> Self {
        let builder = (1..steps).fold(Pipeline::builder("observed").step(first), |builder, _| builder.step(next));
        let pipeline = builder.sink(store).build().unwrap();
        let dashboard = has_dashboard.then(|| Admin::new(Access::unguarded()).pipeline(&pipeline));
        Self { name, pipeline, metrics, _dashboard: dashboard }
    }

    /// Returns the nanoseconds that a run takes on the slowest of that many threads.
    fn measure(&self, threads: usize) -> f64 {
        let barrier = Barrier::new(threads);
        let slowest = thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(|| self.time_runs(&barrier))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
        });
        if let Metrics::Prometheus(recorder) = &self.metrics {
            // The exporter keeps every duration until its upkeep, which its server does in the background.
            recorder.handle().run_upkeep();
        }
        slowest.as_nanos() as f64 / f64::from(RUNS)
    }

    /// Warms this thread up, waits for the other threads, and times [`RUNS`] runs.
    fn time_runs(&self, barrier: &Barrier) -> Duration {
        let _recorder = self.metrics.recorder().map(metrics::set_default_local_recorder);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let runs = async |count| {
            for input in 0..count {
                black_box(self.pipeline.run(u64::from(input)).await.unwrap());
            }
        };
        runtime.block_on(runs(RUNS / 5));
        barrier.wait();
        let started = Instant::now();
        runtime.block_on(runs(RUNS));
        started.elapsed()
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    for steps in [5, 10] {
        let cases = [
            Case::new("unobserved", steps, Metrics::Off, false),
            Case::new("metrics, Prometheus", steps, Metrics::prometheus(), false),
            Case::new("metrics, discarded", steps, Metrics::Discarded, false),
            Case::new("dashboard", steps, Metrics::Off, true),
            Case::new("both, Prometheus", steps, Metrics::prometheus(), true),
            Case::new("both, discarded", steps, Metrics::Discarded, true),
        ];
        let round = |_| cases.each_ref().map(|case| (case.measure(1), case.measure(2)));
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();

        println!("\n{steps} async steps and an async sink. The sink counts as a step.");
        println!("{:<22}{:>10}{:>18}{:>22}", "", "ns a run", "added ns a step", "two threads over one");
        for (index, case) in cases.iter().enumerate() {
            let per_run = median(rounds.iter().map(|round| round[index].0));
            let added = median(rounds.iter().map(|round| round[index].0 - round[0].0)) / (steps + 1) as f64;
            let scaling = median(rounds.iter().map(|round| 2.0 * round[index].0 / round[index].1));
            println!("{:<22}{per_run:>10.0}{added:>18.0}{scaling:>22.2}", case.name);
        }
    }
}

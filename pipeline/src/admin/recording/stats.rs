//! Counts runs or calls, and estimates how long they take.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hdrhistogram::Histogram;
use tokio::time::Instant;

use super::log::SpanLog;
use crate::Status;
use crate::admin::limits::DURATIONS;
use crate::core::metric_names::{CompletionCounter, FINAL_STATUSES, OTHER_ERROR};

const QUANTILES: [f64; 3] = [0.5, 0.95, 0.99];
/// A quantile is exact to this many decimal digits.
const SIGNIFICANT_DIGITS: u8 = 3;
/// The error rate is computed from this many of the latest completions.
const ERROR_RATE_SAMPLES: usize = 100;

/// The statistics of one pipeline.
#[derive(Clone, Default)]
pub(in crate::admin) struct PipelineStats {
    pub runs_started: u64,
    pub runs: CompletionStats,
    /// The statistics of each component, by its position.
    pub calls: Vec<CompletionStats>,
}

impl PipelineStats {
    /// Returns the statistics of a pipeline without runs, whose components have these numbers of products.
    pub(super) fn new(product_counts: &[usize]) -> Self {
        let calls = |&products| CompletionStats { results: vec![0; products], ..CompletionStats::default() };
        Self { calls: product_counts.iter().map(calls).collect(), ..Self::default() }
    }

    /// Adds the statistics of another shard.
    pub(super) fn merge(&mut self, other: Self) {
        self.runs_started += other.runs_started;
        self.runs.merge(other.runs);
        for (calls, more) in self.calls.iter_mut().zip(other.calls) {
            calls.merge(more);
        }
    }
}

/// Statistics of a pipeline's runs, or of one component's calls.
#[derive(Clone, Default)]
pub(in crate::admin) struct CompletionStats {
    /// The counts are in the order of [`FINAL_STATUSES`].
    by_status: [u64; FINAL_STATUSES.len()],
    /// The number of errors with each label. The labels name types, so their number is bounded.
    by_error: BTreeMap<String, u64>,
    pub total_time: Duration,
    pub retries: u64,
    /// How many results the calls registered, for each of the component's products.
    pub results: Vec<u64>,
    /// The time and the text of the latest error.
    last_error: Option<(Instant, Arc<str>)>,
    /// The last [`DURATIONS`] completions, as a ring.
    latest: Vec<CompletionSample>,
    /// The index of the oldest of those completions.
    oldest: usize,
}

#[derive(Clone, Copy)]
struct CompletionSample {
    ended_at: Instant,
    nanos: u64,
    had_error: bool,
}

impl CompletionStats {
    /// Counts a run or a call that has ended. `error_label` is the label of the span's error.
    #[inline(always)]
    pub(super) fn record(&mut self, span: &SpanLog, error_label: Option<String>) {
        let index = FINAL_STATUSES.iter().position(|&known| known == span.status).unwrap_or(0);
        self.by_status[index] += 1;
        self.total_time += span.elapsed;
        let nanos = u64::try_from(span.elapsed.as_nanos()).unwrap_or(u64::MAX);
        let sample = CompletionSample { ended_at: span.ended_at, nanos, had_error: span.error.is_some() };
        if self.latest.len() < DURATIONS {
            self.latest.push(sample);
        } else {
            self.latest[self.oldest] = sample;
            self.oldest = if self.oldest + 1 == DURATIONS { 0 } else { self.oldest + 1 };
        }
        if let (Some(error), Some(label)) = (&span.error, error_label) {
            self.record_error(span.ended_at, error.clone(), label);
        }
    }

    #[cold]
    fn record_error(&mut self, ended_at: Instant, text: Arc<str>, label: String) {
        self.last_error = Some((ended_at, text));
        *self.by_error.entry(label).or_default() += 1;
    }

    /// Returns the last [`DURATIONS`] completions, oldest first.
    fn samples(&self) -> impl DoubleEndedIterator<Item = &CompletionSample> {
        let (newer, older) = self.latest.split_at(self.oldest);
        older.iter().chain(newer)
    }

    /// Adds the statistics of another shard.
    fn merge(&mut self, other: Self) {
        for (count, more) in self.by_status.iter_mut().zip(other.by_status) {
            *count += more;
        }
        for (count, more) in self.results.iter_mut().zip(&other.results) {
            *count += more;
        }
        for (label, more) in &other.by_error {
            *self.by_error.entry(label.clone()).or_default() += more;
        }
        self.total_time += other.total_time;
        self.retries += other.retries;
        let mut samples: Vec<_> = self.samples().chain(other.samples()).copied().collect();
        samples.sort_by_key(|sample| sample.ended_at);
        self.latest = samples.split_off(samples.len().saturating_sub(DURATIONS));
        self.oldest = 0;
        self.last_error = self.last_error.take().max(other.last_error);
    }

    pub fn total(&self) -> u64 {
        self.by_status.iter().sum()
    }

    pub fn by_status(&self) -> impl Iterator<Item = (Status, u64)> {
        FINAL_STATUSES.into_iter().zip(self.by_status)
    }

    pub fn by_counter(&self) -> impl Iterator<Item = (CompletionCounter, u64)> {
        CompletionCounter::ALL.into_iter().map(|counter| {
            (counter, self.by_status().filter(|&(status, _)| counter.includes(status)).map(|(_, count)| count).sum())
        })
    }

    /// Returns the number of errors with each label. [`OTHER_ERROR`] is always among the labels.
    pub fn by_error(&self) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::from([(OTHER_ERROR, 0)]);
        counts.extend(self.by_error.iter().map(|(label, &count)| (label.as_str(), count)));
        counts
    }

    pub fn last_error(&self) -> Option<&str> {
        self.last_error.as_ref().map(|(_, text)| &**text)
    }

    /// Returns each of the [`QUANTILES`] with its duration, or nothing before the first completion.
    ///
    /// A histogram cannot forget old values, so one is built from the latest durations each time.
    pub fn quantiles(&self) -> Vec<(f64, Duration)> {
        let Some(longest) = self.latest.iter().map(|sample| sample.nanos).max() else { return Vec::new() };
        // The histogram needs a maximum of at least 2, and accepts any larger one.
        let Ok(mut histogram) = Histogram::<u32>::new_with_max(longest.max(2), SIGNIFICANT_DIGITS) else {
            return Vec::new();
        };
        for sample in &self.latest {
            histogram.saturating_record(sample.nanos);
        }
        let duration_at = |quantile| Duration::from_nanos(histogram.value_at_quantile(quantile).min(longest));
        QUANTILES.into_iter().map(|quantile| (quantile, duration_at(quantile))).collect()
    }

    /// Returns the share of the latest [`ERROR_RATE_SAMPLES`] completions that had an error, from 0 to 1.
    pub fn error_rate(&self) -> f64 {
        let errors = self.samples().rev().take(ERROR_RATE_SAMPLES).filter(|sample| sample.had_error).count();
        errors as f64 / self.latest.len().clamp(1, ERROR_RATE_SAMPLES) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(status: Status, ended_at: Instant, elapsed: Duration, error: Option<&str>) -> SpanLog {
        SpanLog { ended_at, elapsed, status, error: error.map(Arc::from) }
    }

    #[test]
    fn quantiles_cover_only_the_latest_durations_of_all_shards() {
        let (mut stats, mut earlier) = (CompletionStats::default(), CompletionStats::default());
        assert_eq!(stats.quantiles(), []);
        let start = Instant::now();
        for _ in 0..DURATIONS {
            stats.record(&span(Status::Done, start, Duration::from_secs(60), None), None);
            earlier.record(&span(Status::Done, start, Duration::from_secs(60), None), None);
        }
        for step in 1..=DURATIONS {
            let elapsed = Duration::from_micros(10 * step as u64);
            stats.record(&span(Status::Done, start + elapsed, elapsed, None), None);
        }
        stats.merge(earlier);
        let tens_of_micros: Vec<_> = stats.quantiles().iter().map(|(_, duration)| duration.as_micros() / 10).collect();
        assert_eq!(tens_of_micros, [500, 950, 990]);
    }

    #[test]
    fn a_recovered_error_is_both_a_success_and_an_error() {
        let (mut stats, now) = (CompletionStats::default(), Instant::now());
        stats.record(&span(Status::Recovered, now, Duration::ZERO, Some("declined")), Some("Declined".into()));
        stats.record(&span(Status::Cancelled, now, Duration::ZERO, None), None);
        let counts: Vec<_> = stats.by_counter().map(|(_, count)| count).collect();
        assert_eq!(counts, [2, 1, 0]);
        assert_eq!(stats.by_error(), BTreeMap::from([("Declined", 1), ("other", 0)]));
        assert_eq!(stats.error_rate(), 0.5);
        assert_eq!(stats.last_error(), Some("declined"));
    }
}

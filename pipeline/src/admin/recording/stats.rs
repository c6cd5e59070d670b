//! Counts runs or calls, and estimates how long they take.

use std::collections::VecDeque;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::Status;
use crate::admin::limits::DURATIONS;
use crate::core::metric_names::{CompletionCounter, FINAL_STATUSES};

const QUANTILES: [f64; 3] = [0.5, 0.95, 0.99];
/// A quantile is exact to this many decimal digits.
const SIGNIFICANT_DIGITS: u8 = 3;
/// The error rate is computed from this many of the latest completions.
const ERROR_RATE_SAMPLES: usize = 100;

/// Statistics of a pipeline's runs, or of one component's calls.
#[derive(Clone, Default)]
pub(in crate::admin) struct CompletionStats {
    /// The counts are in the order of [`FINAL_STATUSES`].
    by_status: [u64; FINAL_STATUSES.len()],
    /// The counts are in the order of [`CompletionCounter::ALL`].
    by_counter: [u64; CompletionCounter::ALL.len()],
    pub total_time: Duration,
    pub retries: u64,
    /// How many results the calls registered.
    pub results: u64,
    pub last_error: Option<String>,
    /// The last [`DURATIONS`] completions, oldest first.
    latest: VecDeque<CompletionSample>,
}

#[derive(Clone, Copy)]
struct CompletionSample {
    elapsed: Duration,
    had_error: bool,
}

impl CompletionStats {
    /// Counts a run or a call that has ended.
    pub fn record(&mut self, status: Status, elapsed: Duration, error: Option<&str>) {
        let index = FINAL_STATUSES.iter().position(|&known| known == status).unwrap_or(0);
        self.by_status[index] += 1;
        for (counter, count) in CompletionCounter::ALL.into_iter().zip(&mut self.by_counter) {
            *count += u64::from(counter.includes(status, error.is_some()));
        }
        self.total_time += elapsed;
        if self.latest.len() == DURATIONS {
            self.latest.pop_front();
        }
        self.latest.push_back(CompletionSample { elapsed, had_error: error.is_some() });
        if let Some(error) = error {
            self.last_error = Some(error.to_owned());
        }
    }

    pub fn total(&self) -> u64 {
        self.by_status.iter().sum()
    }

    pub fn by_status(&self) -> impl Iterator<Item = (Status, u64)> {
        FINAL_STATUSES.into_iter().zip(self.by_status)
    }

    pub fn by_counter(&self) -> impl Iterator<Item = (CompletionCounter, u64)> {
        CompletionCounter::ALL.into_iter().zip(self.by_counter)
    }

    /// Returns each of the [`QUANTILES`] with its duration, or nothing before the first completion.
    ///
    /// A histogram cannot forget old values, so one is built from the latest durations each time.
    pub fn quantiles(&self) -> Vec<(f64, Duration)> {
        let Some(longest) = self.latest.iter().map(|sample| sample.elapsed).max() else { return Vec::new() };
        let nanos = |duration: Duration| u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        // The histogram needs a maximum of at least 2, and accepts any larger one.
        let Ok(mut histogram) = Histogram::<u32>::new_with_max(nanos(longest).max(2), SIGNIFICANT_DIGITS) else {
            return Vec::new();
        };
        for sample in &self.latest {
            histogram.saturating_record(nanos(sample.elapsed));
        }
        let duration_at = |quantile| Duration::from_nanos(histogram.value_at_quantile(quantile)).min(longest);
        QUANTILES.into_iter().map(|quantile| (quantile, duration_at(quantile))).collect()
    }

    /// Returns the share of the latest [`ERROR_RATE_SAMPLES`] completions that had an error, from 0 to 1.
    pub fn error_rate(&self) -> f64 {
        let errors = self.latest.iter().rev().take(ERROR_RATE_SAMPLES).filter(|sample| sample.had_error).count();
        errors as f64 / self.latest.len().clamp(1, ERROR_RATE_SAMPLES) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_cover_only_the_latest_durations() {
        let mut stats = CompletionStats::default();
        assert_eq!(stats.quantiles(), []);
        for _ in 0..DURATIONS {
            stats.record(Status::Done, Duration::from_secs(60), None);
        }
        for step in 1..=DURATIONS {
            stats.record(Status::Done, Duration::from_micros(10 * step as u64), None);
        }
        let tens_of_micros: Vec<_> = stats.quantiles().iter().map(|(_, duration)| duration.as_micros() / 10).collect();
        assert_eq!(tens_of_micros, [500, 950, 990]);
    }

    #[test]
    fn a_recovered_error_is_both_a_success_and_an_error() {
        let mut stats = CompletionStats::default();
        stats.record(Status::Recovered, Duration::ZERO, Some("declined"));
        stats.record(Status::Cancelled, Duration::ZERO, None);
        let counts: Vec<_> = stats.by_counter().map(|(_, count)| count).collect();
        assert_eq!(counts, [2, 1, 0, 1]);
        assert_eq!(stats.error_rate(), 0.5);
        assert_eq!(stats.last_error.as_deref(), Some("declined"));
    }
}

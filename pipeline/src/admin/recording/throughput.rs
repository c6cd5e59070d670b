//! Counts the attempts of jobs in buckets of time, for the throughput chart. Times are milliseconds since the epoch.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::core::lock;
use crate::jobs::EventKind;

const BUCKET_MILLIS: i64 = 2000;
/// The chart shows this many buckets.
const BUCKETS: i64 = 150;

/// Counts how many attempts completed and failed, in all and over the last five minutes.
#[derive(Default)]
pub(in crate::admin) struct Throughput(Mutex<AttemptHistory>);

#[derive(Default)]
struct AttemptHistory {
    /// The key is the time divided by [`BUCKET_MILLIS`].
    buckets: BTreeMap<i64, AttemptCounts>,
    totals: AttemptCounts,
    /// The first bucket that was observed from its start.
    first_bucket: Option<i64>,
}

/// The number of attempts with each outcome.
#[derive(Clone, Copy, Default)]
pub(in crate::admin) struct AttemptCounts {
    pub complete: u64,
    pub failed: u64,
}

impl Throughput {
    /// Notes that every event from `now` on will be recorded.
    pub(super) fn start(&self, now: i64) {
        lock(&self.0).first_bucket = Some(now / BUCKET_MILLIS + 1);
    }

    /// Counts the event if it ends an attempt.
    pub(super) fn record(&self, kind: &EventKind, now: i64) {
        let is_complete = match kind {
            EventKind::Complete => true,
            EventKind::Failed(_) | EventKind::FailedAttempt(_) => false,
            _ => return,
        };
        let history = &mut *lock(&self.0);
        for counts in [history.buckets.entry(now / BUCKET_MILLIS).or_default(), &mut history.totals] {
            if is_complete {
                counts.complete += 1;
            } else {
                counts.failed += 1;
            }
        }
        if history.buckets.len() as i64 > BUCKETS + 1 {
            history.buckets.pop_first();
        }
    }

    pub fn totals(&self) -> AttemptCounts {
        lock(&self.0).totals
    }

    /// Returns the points of the chart: the attempts per second in each recent bucket that was observed in full.
    pub fn recent_rates(&self, now: i64) -> Vec<Value> {
        let history = lock(&self.0);
        let current = now / BUCKET_MILLIS;
        let first = history.first_bucket.unwrap_or(current).max(current - BUCKETS);
        let per_second = |count: u64| count as f64 * 1000.0 / BUCKET_MILLIS as f64;
        let point = |bucket| {
            let counts = history.buckets.get(&bucket).copied().unwrap_or_default();
            json!({
                "time": (bucket + 1) * BUCKET_MILLIS,
                "value": { "complete": per_second(counts.complete), "failed": per_second(counts.failed) },
            })
        };
        (first..current).map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_buckets_that_were_observed_in_full_have_a_rate() {
        let throughput = Throughput::default();
        throughput.start(1000);
        for now in [1500, 2000, 3999, 4000] {
            throughput.record(&EventKind::Complete, now);
        }
        let expected = json!({ "time": 4000, "value": { "complete": 1.0, "failed": 0.0 } });
        assert_eq!(throughput.recent_rates(4500), [expected]);
        assert_eq!(throughput.totals().complete, 4);
        assert_eq!(throughput.recent_rates(1_000_000).len(), BUCKETS as usize);
    }
}

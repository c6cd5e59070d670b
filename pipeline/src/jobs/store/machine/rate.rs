//! Counts the jobs that have started within the period of a rate limit.

use serde::{Deserialize, Serialize};

use crate::jobs::store::type_limits::{RATE_SLICES, StoredRate};

/// Recent starts, oldest first. Each is a time, and the number of jobs that count as started then.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RateWindow(Vec<(u64, u32)>);

impl RateWindow {
    /// Returns how many more jobs may start now.
    pub fn room(&self, rate: StoredRate, now: u64) -> u32 {
        self.counted(rate, now).fold(rate.count, |room, (_, count)| room.saturating_sub(count))
    }

    /// Returns when the next job may start, unless that is now.
    pub fn opens_at(&self, rate: StoredRate, now: u64) -> Option<u64> {
        let mut newer = 0;
        for (time, count) in self.counted(rate, now).rev() {
            newer += u64::from(count);
            if newer >= u64::from(rate.count) {
                return Some(time + rate.period);
            }
        }
        None
    }

    /// Returns when the last start stops counting, unless none counts now.
    pub fn empties_at(&self, rate: StoredRate, now: u64) -> Option<u64> {
        self.counted(rate, now).next_back().map(|(time, _)| time + rate.period)
    }

    /// Counts jobs that start now.
    pub fn record(&mut self, rate: StoredRate, now: u64, jobs: u32) {
        self.0.retain(|&(time, _)| counts(time, rate, now));
        let slice = rate.period.div_ceil(RATE_SLICES);
        match self.0.last_mut() {
            Some((time, count)) if *time / slice >= now / slice => (*time, *count) = (now.max(*time), *count + jobs),
            _ => self.0.push((now, jobs)),
        }
    }

    fn counted(&self, rate: StoredRate, now: u64) -> impl DoubleEndedIterator<Item = (u64, u32)> {
        self.0.iter().copied().filter(move |&(time, _)| counts(time, rate, now))
    }
}

/// Returns whether a start counts. One that is far in the future does not, since the clock must have been set back.
fn counts(time: u64, rate: StoredRate, now: u64) -> bool {
    time.abs_diff(now) < rate.period
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_span_of_a_period_has_more_starts_than_the_limit_and_little_is_lost() {
        let rate = StoredRate { count: 50, period: 1000 };
        let (mut window, mut starts, mut seed) = (RateWindow::default(), Vec::new(), 1_u64);
        for now in 1..60_000 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let room = window.room(rate, now);
            assert_eq!(window.opens_at(rate, now).is_some(), room == 0);
            if room > 0 && seed >> 62 == 0 {
                window.record(rate, now, 1);
                starts.push(now);
            }
            assert!(window.0.len() as u64 <= RATE_SLICES + 1);
        }
        assert!(starts.windows(51).all(|span| span[50] - span[0] >= 1000));
        assert!(starts.len() > 2850, "{}", starts.len());
    }
}

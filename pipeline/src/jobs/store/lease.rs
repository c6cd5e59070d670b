//! When a lease counts as lost.
//!
//! A lease that has run out proves that its worker is gone only if the worker could have renewed it. While leases are
//! held, the store therefore notes the time of each claim, renewal and sweep. If two of those are further apart than
//! [`LONGEST_SILENCE`], there was a gap: the store stalled or was cut off, no process had it open, or its clock jumped
//! forward. No lease then ends until its worker has had a grace period to renew it. `leases.lua` has the same rules.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::millis;

/// The most milliseconds between two signs of life that are no gap. Each open queue sweeps twice a second.
pub(crate) const LONGEST_SILENCE: u64 = 750;
/// A sweep is not noted if a sign of life is more recent than this, so that most sweeps of many processes write
/// nothing.
pub(crate) const SHORTEST_SILENCE: u64 = 100;

/// Returns a random token for a lease, which is never 0. A counter would not do, because a failover can undo a lease
/// and hand its number out again. A Redis script counts exactly only up to 2^53.
pub(crate) fn new_token() -> u64 {
    // The shift leaves 52 random bits.
    (crate::core::random() >> 12) + 1
}

/// Makes the tokens of one worker's claims. Their high bits are those of the worker's id, so a job's token tells which
/// worker holds the job. The low bits count the worker's claims.
pub(crate) struct ClaimTokens {
    worker: u64,
    claims: u64,
}

impl ClaimTokens {
    const COUNTER_MASK: u64 = (1 << 24) - 1;

    /// Starts the tokens of the worker with this id, which comes from [`new_token`].
    pub fn new(worker: u64) -> Self {
        Self { worker, claims: 0 }
    }

    pub fn next(&mut self) -> u64 {
        self.claims += 1;
        let counter = (self.worker + self.claims) & Self::COUNTER_MASK;
        ((self.worker & !Self::COUNTER_MASK) | counter).max(1)
    }

    /// Returns whether the worker with that id has made the token.
    pub fn is_of_worker(token: u64, worker: u64) -> bool {
        token ^ worker <= Self::COUNTER_MASK
    }
}

/// The terms on which a worker holds its jobs, in milliseconds.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct LeaseTerms {
    pub length: u64,
    /// How long the worker gets to renew the lease after a gap.
    pub grace: u64,
}

impl LeaseTerms {
    /// Returns the terms for a lease of that length. Its grace period is as long, but from 1 to 10 seconds.
    pub fn new(length: Duration) -> Self {
        let length = millis(length);
        Self { length, grace: length.clamp(1000, 10_000) }
    }

    /// Returns the time between two renewals. A worker may not know of a gap, so this is at most half of the grace
    /// period.
    pub fn renewal_interval(self) -> Duration {
        Duration::from_millis((self.length / 4).min(self.grace / 2))
    }
}

/// What a store remembers in order to notice gaps. Times are by the store's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GapDetector {
    /// When the store last saw a claim, a renewal or a sweep while leases were held.
    pub seen_at: u64,
    /// When the last lease that the store has granted ends.
    pub leases_end_at: u64,
    /// When the last gap ended.
    pub resumed_at: u64,
}

impl GapDetector {
    /// Notes that the store is working. Without leases it changes nothing, so an idle store is not written to.
    pub fn observe(&mut self, now: u64) {
        // A clock that jumped forward may have been set back since.
        self.resumed_at = self.resumed_at.min(now);
        if self.leases_end_at > self.seen_at && now.abs_diff(self.seen_at) >= SHORTEST_SILENCE {
            if now > self.seen_at + LONGEST_SILENCE {
                self.resumed_at = now;
            }
            self.seen_at = now;
        }
    }

    /// Notes a lease that runs from `now` until `end`.
    pub fn grant(&mut self, now: u64, end: u64) {
        self.observe(now);
        self.seen_at = now;
        self.leases_end_at = self.leases_end_at.max(end);
    }

    /// Returns the new end of a lease that has run out, if its grace period after the last gap is not over yet.
    pub fn extend(&mut self, now: u64, grace: u64) -> Option<u64> {
        let end = self.resumed_at + grace;
        if end <= now {
            return None;
        }
        self.grant(now, end);
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a detector that has granted a lease from 10,000 until 11,000.
    fn with_lease() -> GapDetector {
        let mut gaps = GapDetector { seen_at: 0, leases_end_at: 0, resumed_at: 0 };
        gaps.grant(10_000, 11_000);
        gaps
    }

    #[test]
    fn a_lease_ends_on_time_in_a_store_that_kept_working() {
        let mut gaps = with_lease();
        gaps.observe(10_750);
        gaps.observe(11_000);
        assert_eq!(gaps.extend(11_000, 1000), None);
    }

    #[test]
    fn a_gap_earns_one_grace_period() {
        let mut gaps = with_lease();
        gaps.observe(20_000);
        assert_eq!(gaps.extend(20_000, 1000), Some(21_000));
        gaps.observe(20_500);
        gaps.observe(21_000);
        assert_eq!(gaps.extend(21_000, 500), None);
    }

    #[test]
    fn silence_without_leases_is_no_gap() {
        let mut gaps = with_lease();
        gaps.observe(10_500);
        gaps.observe(11_000);
        gaps.observe(50_000);
        assert_eq!((gaps.seen_at, gaps.resumed_at), (11_000, 0));
    }

    #[test]
    fn a_lease_is_renewed_at_least_twice_in_its_grace_period() {
        let interval = |millis| LeaseTerms::new(Duration::from_millis(millis)).renewal_interval().as_millis();
        assert_eq!([interval(100), interval(8000), interval(3_600_000)], [25, 2000, 5000]);
    }
}

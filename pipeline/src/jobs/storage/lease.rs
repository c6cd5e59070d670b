//! When a lease counts as lost.
//!
//! A lease that has run out proves that its worker is gone only if the worker could have renewed it. While leases are
//! held, the store therefore notes the time of each claim, renewal and sweep. If two of those are further apart than
//! [`LONGEST_SILENCE`], there was a gap: the store stalled or was cut off, no process had it open, or its clock jumped
//! forward. No lease then ends until its worker has had a grace period to renew it. `write.lua` follows the same rules.

use std::time::Duration;

use serde::Serialize;

use crate::core::millis;

/// The most milliseconds between two signs of life that are no gap. Each open queue sweeps twice a second.
pub(super) const LONGEST_SILENCE: u64 = 750;

/// Returns a random token for a lease, which is never 0. A counter would not do, because a failover can undo a lease and
/// hand its number out again. A Redis script counts exactly only up to 2^53.
pub(in crate::jobs) fn new_token() -> u64 {
    (crate::core::random() >> 12) + 1
}

/// The terms on which a worker holds its jobs, in milliseconds.
#[derive(Clone, Copy, Serialize)]
pub(in crate::jobs) struct Lease {
    pub length: u64,
    /// How long the worker gets to renew the lease after a gap.
    pub grace: u64,
}

impl Lease {
    pub fn new(length: Duration) -> Self {
        let length = millis(length);
        Self { length, grace: length.clamp(1000, 10_000) }
    }

    /// The time between two renewals. A worker may not know of a gap, so this is at most half of the grace period.
    pub fn renewal_interval(self) -> Duration {
        Duration::from_millis((self.length / 4).min(self.grace / 2))
    }
}

/// What a store remembers in order to notice gaps. Times are by the store's clock.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct GapDetector {
    /// When the store last saw a claim, a renewal or a sweep while leases were held.
    pub seen_at: u64,
    /// When the last lease that it has granted ends.
    pub leases_end_at: u64,
    /// When the last gap ended.
    pub resumed_at: u64,
}

impl GapDetector {
    /// Notes that the store is working. Without leases it changes nothing, so an idle store is not written to.
    pub fn observe(&mut self, now: u64) {
        // A clock that jumped forward may have been set back since.
        self.resumed_at = self.resumed_at.min(now);
        if self.leases_end_at > self.seen_at {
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

    /// The new end of a lease that has run out, if its grace period after the last gap is not over yet.
    pub fn extend(&mut self, now: u64, grace: u64) -> Option<u64> {
        let end = self.resumed_at + grace;
        if end <= now {
            return None;
        }
        self.grant(now, end);
        Some(end)
    }
}

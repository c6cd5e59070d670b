//! The limits on the jobs of one type, in the form in which a store keeps them.

use serde::{Deserialize, Serialize};

/// A rate's period is cut into this many slices. The starts in one slice all count as if they were its last, which
/// bounds the number of starts that a store keeps, and errs on the side of starting later.
pub(super) const RATE_SLICES: u64 = 32;

/// The limits of one type. The limits for groups apply to each group by itself, and not to jobs without a group.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredLimits {
    /// The most active jobs.
    pub concurrency: Option<u32>,
    pub rate: Option<StoredRate>,
    pub group_concurrency: Option<u32>,
    pub group_rate: Option<StoredRate>,
}

/// At most `count` jobs start in any span of `period` milliseconds. Neither number is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoredRate {
    pub count: u32,
    pub period: u64,
}

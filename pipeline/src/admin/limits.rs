//! How much the dashboard takes and keeps.

/// The most bytes of a request's body.
pub const BODY_BYTES: usize = crate::jobs::limits::DATA_BYTES + (64 << 10);
/// The most jobs in a range, and ids that a search gives.
pub const RANGE: usize = 1000;
/// The most bytes of data and results in one range.
pub const RANGE_BYTES: usize = 64 << 20;
/// The most requests about jobs that are worked on at once. Others wait.
pub const REQUESTS: usize = 64;
/// The most searches at once.
pub const SEARCHES: usize = 4;
/// The most subscribers to job events.
pub const SUBSCRIBERS: usize = 256;
/// The most live queries.
pub const QUERIES: usize = 16;
/// A live query ends after this many events, which bounds its groups.
pub const QUERY_EVENTS: usize = 1_000_000;
/// This many recent runs of each pipeline are kept, and as many failed ones.
pub const RUNS: usize = 100;
/// So are this many of the slowest of the last ten minutes.
pub const SLOW_RUNS: usize = 20;
/// A run's record has this many calls, and up to a tenth more that failed.
pub const CALLS: usize = 500;
/// A call's record has this many attempts, and this many values.
pub const ATTEMPTS: usize = 10;
/// An error or a value in a run's record is cut to this many bytes.
pub const TEXT_BYTES: usize = 1000;
/// Percentiles are of this many of the latest durations.
pub const DURATIONS: usize = 1000;
/// The fewest characters of a token.
pub const TOKEN_CHARACTERS: usize = 8;

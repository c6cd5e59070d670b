//! The limits on what the dashboard accepts and keeps.

use std::time::Duration;

/// How long a client may leave its connection idle, take to send a request's head, take to send its body, or leave a
/// response unread.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the client of a large body may stall while other large bodies wait for [room](BUFFERED_BYTES).
pub const CONTENDED_TIMEOUT: Duration = Duration::from_secs(3);
/// The most bytes of large request bodies in memory at once, and likewise of large responses. Further ones wait.
pub const BUFFERED_BYTES: usize = 128 << 20;
/// A body of up to this many bytes is small, and never waits for [room](BUFFERED_BYTES).
pub const SMALL_BODY_BYTES: usize = 64 << 10;
/// The most bytes of a request's line and headers on the dashboard's own server.
pub const HEAD_BYTES: usize = 64 << 10;
/// The most bytes of a request's body.
pub const BODY_BYTES: usize = crate::jobs::limits::DATA_BYTES + (64 << 10);
/// The most jobs in a range, and the most ids that a search returns.
pub const RANGE: usize = 1000;
/// A range of jobs is read and sent in parts, each of which ends with the job that takes it past this many bytes.
pub const RANGE_PART_BYTES: usize = 1 << 20;
/// The most requests about jobs that are worked on at once. Others wait.
pub const REQUESTS: usize = 64;
/// The most requests for metrics that are worked on at once. Others wait.
pub const SCRAPES: usize = 4;
/// The most searches at once. Further searches are refused.
pub const SEARCHES: usize = 4;
/// The most subscribers to job events at once. Further subscribers are refused.
pub const SUBSCRIBERS: usize = 256;
/// The most live queries at once. Further queries are refused.
pub const QUERIES: usize = 16;
/// A live query ends after this many events, which bounds its groups.
pub const QUERY_EVENTS: usize = 1_000_000;
/// The most recent runs that are kept of each pipeline. As many failed runs are kept besides.
pub const RUNS: usize = 100;
/// How many of each pipeline's slowest runs of the last ten minutes are kept.
pub const SLOW_RUNS: usize = 20;
/// The most calls in a run's record. Up to a tenth more are kept if they failed.
pub const CALLS: usize = 500;
/// The most attempts in a call's record, and also the most values.
pub const ATTEMPTS: usize = 10;
/// An error or a value in a run's record is cut to this many bytes.
pub const TEXT_BYTES: usize = 1000;
/// How many of the latest durations a percentile is computed from.
pub const DURATIONS: usize = 1000;
/// Failures are grouped among this many of the newest failed jobs, and as many retrying ones.
pub const GROUPED_FAILURES: usize = 1000;
/// The most calls of a resumable run that the page shows. Unfinished and failed calls are chosen first.
pub const SHOWN_STEPS: usize = 500;
/// The fewest characters of a token.
pub const TOKEN_CHARACTERS: usize = 8;

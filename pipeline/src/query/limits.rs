//! How much a query may ask for.

/// The most bytes of a query's text.
pub const QUERY_BYTES: usize = 64 << 10;
/// How deep brackets, `not` and minus signs may nest.
pub const NESTING: usize = 32;
/// The most operators and lists in a query. A list of constants does not count.
pub const OPERATORS: usize = 256;
/// The most regexes in a query.
pub const REGEXES: usize = 64;
/// The most bytes of one compiled regex.
pub const REGEX_BYTES: usize = 4 << 20;
/// The most copies of one value that a query may make, as `merge(_ _).merge(_ _)` makes four.
pub const COPIES: u64 = 4096;
/// The greatest width and precision in `format`.
pub const FORMAT_WIDTH: usize = 1000;
/// The most decimal places that `round` can be asked for, on either side of the point.
pub const ROUNDING_PLACES: i64 = 300;
/// The most periods by which one message may move the clock.
pub const JUMP_PERIODS: u32 = 1_000_000;
/// A query's sink waits while this many answers have not been taken.
pub const WAITING_ANSWERS: usize = 10_000;

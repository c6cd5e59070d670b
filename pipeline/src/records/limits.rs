//! The limits on the size of records and of exact numbers.

/// The most bytes of one record, as UTF-8.
pub const RECORD_BYTES: usize = 16 << 20;
/// How deep arrays and objects may nest in a record. The JSON parser sets it.
pub const NESTING: usize = 127;
/// The most columns of a table.
pub const COLUMNS: usize = 20_000;
/// A table's header is looked for in this many rows.
pub const ROWS_ABOVE_HEADER: usize = 100;

/// The most digits that an exact sum may span, from its first significant digit to its last.
pub const EXACT_DIGITS: usize = 1000;

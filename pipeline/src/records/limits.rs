//! How much a reader takes.

/// The most bytes of one record, as UTF-8.
pub const RECORD_BYTES: usize = 16 << 20;
/// How deep arrays and objects may nest in a record. The JSON parser sets it.
pub const NESTING: usize = 127;
/// The most columns of a table.
pub const COLUMNS: usize = 20_000;
/// A table's header is looked for in this many rows.
pub const ROWS_ABOVE_HEADER: usize = 100;

/// The digits of an exact sum, from its first to its last.
pub const EXACT_DIGITS: usize = 1000;

//! JSON values. They are our own because objects keep their order, `1` equals `1.0`, short text needs no allocation, no
//! number is rounded, and a table's [`Cell`] keeps its text until its use says what it is.
//!
//! A [`Value`] comes from JSON text (`parse`), from a serde format (`deserialize`), from a user's type (`from_type`) or
//! from a table's cell. It leaves as serde data (`serialize`), as a user's type (`to_type`) or as an exact number
//! (`numeric`). `key` says when two values are equal, and `overwrite` reuses the memory of one record for the next.
//!
//! The files of this folder import each other, which cannot be avoided: a value is recursive, since an [`Object`] holds
//! values, and the parts of a value convert to whole values. Nothing outside the folder takes part in that cycle.
//!
//! - A *cell* is a value from a CSV or TSV file. Its *convention* says whether its table's decimal mark is a point or a
//!   comma. A *plain* number is one without formatting such as a currency or leading zeros.
//! - A *long number* is kept as text, because a 64-bit integer or a double would round it, or because it has a
//!   currency.
//! - A *quantity* or *amount* (`ExactAmount`) is a decimal number of any length (`Exact`) with an optional currency.
//! - A *checkpoint* is the saved state of a streaming workflow, in a binary serde format. There, cells and long numbers
//!   are *tagged*: they are bytes whose first letter says how to read the rest. *Version 1* is an earlier checkpoint
//!   format, which must still be read.
//! - An `Advice` is an error message that may name a `Setting`, and an `Audience` says how the user writes that
//!   setting.
//! - `Text` is a string that is stored inline if it is short.

mod cell;
mod deserialize;
mod from_type;
mod from_type_key;
mod json_value;
mod key;
mod long_number;
mod numeric;
mod object;
mod overwrite;
mod parse;
mod serialize;
mod to_type;

pub use cell::Cell;
pub(crate) use compact_str::CompactString as Text;
pub use json_value::Value;
pub use long_number::LongNumber;
pub use object::Object;
pub(crate) use object::bytes_equal;

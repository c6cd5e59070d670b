//! Instants, and the ways in which records write them.
//!
//! A [`Time`] is a count of milliseconds. A [`TimeSpelling`] reads one from a value: it scales a number by its
//! [`TimeUnit`], and hands text to the parsers in `parse`. What it cannot read becomes a [`TimeError`].
//!
//! An *epoch* number counts from 1970, and a *serial date* is a spreadsheet's count of days since 1899-12-30. A *cell*
//! is a value from a CSV or TSV file. An `Advice` is a message that may name a `Setting`, which its `Audience` writes
//! either as a command's option or as a workflow file's key.

mod error;
mod instant;
mod parse;
mod spelling;

pub use error::TimeError;
pub use instant::Time;
pub use spelling::{TimeSpelling, TimeUnit};

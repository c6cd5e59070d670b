//! Instants, and the ways in which records write them.
//!
//! A [`Time`] is a count of milliseconds. A [`TimeSpelling`] reads one from a value: it scales a number by its
//! [`TimeUnit`], and hands text to the parsers in `parse`. What it cannot read becomes a [`TimeError`]. A
//! [`Calendar`] divides time into periods, given their length as a [`Period`] and the [`TimeZone`] that they follow.
//!
//! An *epoch* number counts from 1970, and a *serial date* is a spreadsheet's count of days since 1899-12-30. A *cell*
//! is a value from a CSV or TSV file. An `Advice` is a message that may name a `Setting`, which its `Audience` writes
//! either as a command's option or as a workflow file's key.

mod calendar;
mod error;
mod instant;
mod parse;
mod period;
mod spelling;
mod zone;

pub(crate) use calendar::Calendar;
pub use error::TimeError;
pub use instant::Time;
pub use period::{Period, PeriodError};
pub use spelling::{TimeSpelling, TimeUnit};
pub use zone::{TimeZone, UnknownTimeZone};

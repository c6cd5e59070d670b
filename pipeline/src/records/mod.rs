//! Records as queries and workflows see them: JSON [`Value`]s, their [`Time`]s, and the [`Reader`] that takes them from
//! JSON lines, JSON arrays, CSV and TSV.
//!
//! ```
//! use pipeline::records::{Format, Options, Reader};
//!
//! let file = "Sales in March\n\nitem;price\ntea;2,50\n".as_bytes();
//! let mut reader = Reader::new(file, Options::default().format(Format::Csv))?;
//! let record = reader.next().unwrap()?;
//! assert_eq!((record.line, record.value.to_string()), (4, r#"{"item":"tea","price":2.5}"#.into()));
//! # Ok::<(), pipeline::Error>(())
//! ```
//!
//! A *record* is one value of a file: a line of JSON, an element of an array, or a row of a table. A *workflow* is a
//! streaming program that a file describes.

// A `Reader` (in `read`) turns bytes into `Value`s (in `value`). Whatever needs a number reads a value as an exact
// quantity (in `number`), which queries and windows combine with the reductions in `aggregate`. Whatever needs a time
// reads it with a `TimeSpelling` (in `time`). A message that suggests a setting is built as `Advice` (in `advice`). A
// file output turns values back into lines with a `LineWriter` (in `write`).

mod advice;
pub(crate) mod aggregate;
mod choice;
mod duration;
pub(crate) mod file;
pub mod limits;
mod number;
mod read;
mod time;
mod value;
#[cfg(feature = "stream")]
mod write;

pub(crate) use advice::{Advice, Audience, advice};
pub use choice::UnknownChoice;
pub(crate) use duration::format_duration;
pub use duration::{DurationError, parse_duration};
pub(crate) use number::{ArithmeticError, Convention, Currency, Exact, ExactAmount, NotANumber, PackedAmount};
pub(crate) use number::{Calculated, Operation, Rounding};
pub use number::{Decimal, Number};
pub use read::{Format, Options, Reader, Record, RecordError};
#[cfg(feature = "stream")]
pub(crate) use read::{RecordLayout, available_cores};
pub(crate) use time::Calendar;
pub use time::{Period, PeriodError, Time, TimeError, TimeSpelling, TimeUnit, TimeZone, UnknownTimeZone};
pub use value::{Cell, LongNumber, Object, Value};
pub(crate) use value::{Text, bytes_equal};
#[cfg(feature = "stream")]
pub(crate) use write::LineWriter;

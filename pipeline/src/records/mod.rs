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

mod duration;
pub(crate) mod file;
pub mod limits;
mod read;
mod time;
mod value;

pub(crate) use duration::format_duration;
pub use duration::{DurationError, parse_duration};
#[cfg(feature = "stream")]
pub(crate) use read::RecordLayout;
pub use read::{Decimal, Format, Options, Reader, Record, RecordError};
pub use time::{Time, TimeError, TimeSpelling, TimeUnit};
pub(crate) use value::{ArithmeticError, Convention, Currency, Exact, NoNumber, Quantity, Text, is_same};
pub use value::{Cell, LongNumber, Number, Object, Value};

/// A word that names none of an option's choices.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected one of: {0}")]
pub struct UnknownChoice(&'static str);

//! Instants, and the ways in which records write them.
//!
//! A [`Time`] is a count of milliseconds. A [`TimeSpelling`] reads one from a value: it scales a number by its
//! [`TimeUnit`], and hands text to the parsers in `parse`. What it cannot read becomes a [`TimeError`].

mod error;
mod instant;
mod parse;
mod spelling;

pub use error::TimeError;
pub use instant::Time;
pub use spelling::{TimeSpelling, TimeUnit};

//! Numbers, and exact arithmetic on them. Nothing here knows about JSON values or tables.
//!
//! A [`Number`] is the small public type: a 64-bit integer or a double. Arithmetic is done on [`Exact`], a decimal of
//! any length, so that sums are never rounded. An [`ExactAmount`] is an `Exact` with an optional [`Currency`]. Text
//! becomes an `ExactAmount` through a [`Convention`], which says whether the decimal mark is a point or a comma. An
//! expression applies each [`Operation`] to [`Calculated`] numbers, which know whether they have been rounded.
//!
//! An `ExactAmount` is also called a *quantity*. A *cell* is the text of one field of a CSV or TSV table, and each
//! table has one convention. A *window* is a streaming operator that keeps running totals.

mod arithmetic;
mod convention;
mod currency;
mod digits;
mod division;
mod exact;
mod json_number;
mod packed;
mod quantity;

pub(crate) use arithmetic::{Calculated, Operation};
pub(crate) use convention::Convention;
pub use convention::Decimal;
pub(super) use convention::{NumberStyle, ParsedNumber, is_missing};
pub(crate) use currency::Currency;
pub(crate) use digits::Rounding;
pub(crate) use exact::{ArithmeticError, Exact};
pub(super) use exact::{nearest_to, print_float};
pub use json_number::Number;
pub(super) use json_number::NumberRepr;
pub(crate) use packed::PackedAmount;
pub(crate) use quantity::{ExactAmount, NotANumber};

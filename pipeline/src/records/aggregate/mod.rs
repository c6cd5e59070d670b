//! The sum, minimum, maximum and mean that queries and windows share.
//!
//! A `Reduction` makes a state of one amount, and merges two states. The amounts are of an `Operand` type, which
//! says how they add and compare. A query always reduces exact quantities, through [`QuantityReduction`]. A window may
//! also reduce Rust's own numbers, and saves the states in checkpoints, so their serialized form must never change.
//!
//! Windows also have two *sketches*, which summarize any number of values in bounded memory: one counts distinct values
//! by their stable hashes, and one finds quantiles. A `SortKey` is the number or time by which a window ranks records,
//! and a `Unit` keeps an aggregate from mixing currencies, or times with numbers.
//!
//! A *quantity* (`ExactAmount`) is a decimal number of any length with an optional currency. A *window* is the operator
//! of a streaming workflow that aggregates a range of records, and a *checkpoint* is that workflow's saved state.

#[cfg(feature = "stream")]
mod distinct;
mod operand;
#[cfg(feature = "stream")]
mod primitives;
#[cfg(feature = "stream")]
mod quantiles;
mod reduction;
#[cfg(feature = "stream")]
mod sort_key;
#[cfg(feature = "stream")]
mod stable_hash;
#[cfg(feature = "stream")]
mod unit;

pub(crate) use reduction::{Average, Extreme, Mean, QuantityReduction, Reduction, Sum};
#[cfg(feature = "stream")]
pub(crate) use {
    distinct::DistinctSketch,
    operand::Operand,
    quantiles::{QuantileSketch, Share},
    sort_key::SortKey,
    stable_hash::stable_hash,
    unit::Unit,
};

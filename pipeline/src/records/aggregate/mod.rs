//! The sum, minimum, maximum and mean that queries and windows share.
//!
//! A `Reduction` makes a state of one amount, and merges two states. The amounts are of an `Operand` type, which
//! says how they add and compare. A query always reduces exact quantities, through [`QuantityReduction`]. A window may
//! also reduce Rust's own numbers, and saves the states in checkpoints, so their serialized form must never change.
//!
//! A *quantity* (`ExactAmount`) is a decimal number of any length with an optional currency. A *window* is the operator
//! of a streaming workflow that aggregates a range of records, and a *checkpoint* is that workflow's saved state.

mod operand;
#[cfg(feature = "stream")]
mod primitives;
mod reduction;

#[cfg(feature = "stream")]
pub(crate) use operand::Operand;
pub(crate) use reduction::{Average, Extreme, Mean, QuantityReduction, Reduction, Sum};

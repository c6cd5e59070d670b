//! What a component takes and returns, both as data and as types.
//!
//! A [`Signature`] lists a component's [`Parameter`]s and [`Product`]s, so that `build()` can check the wiring. The
//! modules [`family`] and [`shape`] say the same things as types, so that the compiler can refuse some mistakes
//! earlier. At run time, a returned value passes through the wrappers as an [`Outcome`], and an evaluator answers it
//! with a [`Strategy`]. [`Batch`], [`Many`] and [`Spread`] are the types that users write in their signatures.

mod batch;
mod data;
pub mod family;
mod outcome;
pub mod shape;
mod spread;
mod strategy;

pub use batch::Batch;
pub use data::{Family, Parameter, Product, Quantity, Signature, Source};
pub use outcome::Outcome;
pub use shape::Many;
pub(crate) use spread::SpreadElements;
pub use spread::{ResultTuple, Spread, Spreading};
pub use strategy::Strategy;

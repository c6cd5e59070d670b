//! Initializers, steps and sinks: what they declare, and the options that can be put on them.

mod body;
mod closure;
mod configure;
pub mod family;
mod nested;
mod options;
pub(crate) mod probe;
mod registry;
pub mod shape;
mod signature;

pub use body::{AsyncBody, Body, Outcome, SyncBody};
pub use closure::{sink_fn, sink_fn_async, step_fn, step_fn_async};
pub use configure::{Component, Declare, IntoComponent};
pub use options::Strategy;
pub(crate) use options::{Handler, Options, Origin, Spec};
pub use registry::{Registration, components};
pub use shape::Many;
pub use signature::{Family, Location, Parameter, Product, Quantity, Signature, Source, Type};

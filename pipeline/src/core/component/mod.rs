//! Initializers, steps and sinks: what they declare, and the options that can be put on them.

mod body;
mod closure;
mod configure;
mod declaration;
pub mod family;
mod handoff;
mod nested;
mod options;
pub(crate) mod probe;
pub mod shape;
mod signature;

pub use body::{AsyncBody, Body, Invocation, Invoke, InvokeAsync, Outcome, SyncBody};
pub use closure::{sink_fn, sink_fn_async, step_fn, step_fn_async};
pub use configure::{Component, IntoComponent};
pub use declaration::{Declaration, Declare, DeclareShared, Registration, Returns, components};
pub(crate) use handoff::{Handoff, HandoffArguments, HandoffBinding};
pub use options::Strategy;
pub(crate) use options::{ComponentSpec, Evaluator, Handler, Options, Origin};
pub use shape::Many;
pub use signature::{Family, Location, Parameter, Product, Quantity, Signature, Source, Type};

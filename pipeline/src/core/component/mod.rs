//! The typed API for initializers, steps and sinks, and the support for the code that the attributes generate.
//!
//! An attribute generates a [`Declaration`], using [`probe`] to classify the return type and [`argument`] to fetch the
//! arguments. [`IntoComponent`] turns an annotated item, a closure (`closure`) or a built pipeline (`nested`) into a
//! [`Component`], and sets options on it (`configure`). A `Component` is only a typed cover over the `ComponentSpec`
//! that the builder takes from it. `direct` lets a stream call a component without a run.

pub mod argument;
mod closure;
mod configure;
mod declaration;
#[cfg(feature = "stream")]
pub mod direct;
mod nested;
pub mod probe;

pub use argument::FromRun;
pub use closure::{sink_fn, sink_fn_async, step_fn, step_fn_async};
#[cfg(feature = "__queue")]
pub(crate) use configure::via;
pub use configure::{Component, Declare, DeclareShared, IntoComponent};
pub use declaration::{Declaration, Registration, components};

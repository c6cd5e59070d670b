//! How an annotated function gets its arguments.
//!
//! The generated code calls one function of [`fetch`] for each parameter, which follows the binding that `build()`
//! chose. A parameter without an attribute is made by its type's [`FromRun`]. [`types`] lists the parameters as types,
//! so that the compiler can check them against the pipeline's input. [`batch`] does for a whole batch what `fetch` does
//! for one call.

pub mod batch;
pub mod fetch;
mod from_run;
pub mod types;

pub use from_run::FromRun;

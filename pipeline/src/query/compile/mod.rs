//! Turns a query's syntax tree into the chain of operators that runs it.
//!
//! The [`Compiler`] walks the steps of a path, and looks each call up in the [`Operators`]. The operator's definition
//! takes its [`Arguments`] and builds a step of the chain. An argument may itself be a path or an expression, so the
//! arguments call back into the compiler, through the trait `ArgumentCompiler`. Along the way, an [`Analysis`] collects
//! which fields the query reads and how it uses time.

mod analysis;
mod arguments;
mod compiler;
mod expressions;
mod fields;
mod registry;

pub(super) use analysis::{Analysis, CompileScope, Timing};
pub(super) use arguments::FieldPath;
pub use arguments::{Arguments, FromArgument};
pub(super) use compiler::Compiler;
pub(super) use fields::{FieldPathPart, FieldUsage, FieldUse};
pub use registry::Operators;

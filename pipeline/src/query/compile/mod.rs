//! Turns a query's syntax tree into the chain of operators that runs it.
//!
//! The [`Compiler`] walks the steps of a path, and looks each call up in the [`Operators`]. The operator's definition
//! takes its [`Arguments`] and builds a step of the chain. An argument may itself be a path or an expression, so the
//! arguments call back into the compiler, through the trait `ArgumentCompiler`. Along the way, an [`Analysis`] collects
//! which fields the query reads and how it uses time.
//!
//! - A *path* is a row of steps with dots between them, each a field or a call of an operator.
//! - A *term* is the syntax of one argument: an expression or a duration.
//! - A *value operator* is a function from one value to another. Any other operator becomes a *stage* of the chain,
//!   which may keep state. A *periodic* one gives a result for each *period* of time.
//! - A *function* is a value operator that can take its input as its first argument, which is then its *subject*.
//! - A *branch* is the steps after `group-by`, up to `collapse()` or the end of the path. It runs once for each key.
//! - A *scope* is what is known at one place in the query. Its *cursor* says which part of the input message the values
//!   there are.
//! - The *moment* is the current message's topic (the name that it was sent under) and the time on the query's clock.

mod analysis;
mod arguments;
mod built_in_arguments;
mod compiler;
mod expressions;
mod fields;
mod ordering;
mod registry;

pub(super) use analysis::{Analysis, CompileScope, Timing};
pub(super) use arguments::FieldPath;
pub use arguments::{Arguments, FromArgument};
pub(super) use compiler::Compiler;
pub(crate) use fields::FieldPathPart;
pub(super) use fields::{FieldUsage, FieldUse};
pub use registry::Operators;

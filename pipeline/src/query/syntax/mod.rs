//! Parses a query's text into a syntax tree, without knowing which operators exist.
//!
//! [`query`] and [`predicate`] run the `winnow` parsers of `grammar` and `arithmetic`, which are built on those of
//! `token`, and give the types of `ast`. `copies` then refuses a tree that could multiply its data beyond the limit.
//!
//! A query such as `sale.amount.sum(1m)` has an optional *glob* (`sale`), which is a pattern for the *topics* that
//! messages are sent under, and then a *path*. A path is a row of *steps* with dots between them, and each step is a
//! field, a *call* of an operator or an expression in brackets. A *term* is an expression or a duration, and a
//! *predicate* is an expression on its own.

mod arithmetic;
mod ast;
mod copies;
mod grammar;
mod token;

pub(super) use ast::{
    ArgumentSyntax, CallSyntax, Comparison, QuerySyntax, Relation, StepSyntax, Term, TermKind, TextSpan,
};
pub(super) use grammar::{predicate, query};
pub(super) use token::SUBTRACTION_HINT;

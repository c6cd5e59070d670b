//! Parses a query's text into a syntax tree, without knowing which operators exist.
//!
//! [`query`] and [`predicate`] run the `winnow` parsers of `grammar`, which are built on those of `token`, and give the
//! types of `ast`. `copies` then refuses a tree that could multiply its data beyond the limit.

mod ast;
mod copies;
mod grammar;
mod token;

pub(super) use ast::{
    ArgumentSyntax, CallSyntax, Comparison, QuerySyntax, Relation, StepSyntax, Term, TermKind, TextSpan,
};
pub(super) use grammar::{predicate, query};

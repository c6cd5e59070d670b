//! A query as it is written.

mod copies;
mod grammar;
mod token;

use std::ops::Range;
use std::time::Duration;

pub(super) use grammar::{predicate, query};

use crate::records::{Text, Value};

pub(super) type Span = Range<usize>;

pub(super) struct Source {
    pub topic: Option<Text>,
    pub steps: Vec<Step>,
}

pub(super) enum Step {
    /// `_`.
    Whole,
    Field(Text),
    Call(Call),
}

pub(super) struct Call {
    pub name: Text,
    /// Of the name.
    pub span: Span,
    pub arguments: Vec<Argument>,
}

pub(super) struct Argument {
    pub name: Option<Text>,
    /// Of the name and the term.
    pub span: Span,
    pub term: Term,
}

pub(super) struct Term {
    pub span: Span,
    pub kind: Kind,
}

pub(super) enum Kind {
    Duration(Duration),
    /// A literal, or a list of constants.
    Constant(Value),
    Path(Vec<Step>),
    List(Vec<Term>),
    Not(Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
    Compare(Box<Term>, Comparison, Box<Term>),
}

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    Test(Test),
    Regex,
    Like,
}

/// A comparison of two values, where the others have a value and a pattern.
#[derive(Clone, Copy)]
pub(super) enum Test {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Contains,
    In,
}

impl Step {
    pub fn field(&self) -> Option<&str> {
        if let Self::Field(name) = self { Some(name) } else { None }
    }
}

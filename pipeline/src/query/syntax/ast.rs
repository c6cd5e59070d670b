//! The syntax tree of a query.

use std::ops::Range;
use std::time::Duration;

use crate::records::{Text, Value};

/// A range of bytes in the query's text.
pub type TextSpan = Range<usize>;

/// A whole query: the glob for topics, if it has one, and its path.
pub struct QuerySyntax {
    pub topic: Option<Text>,
    pub steps: Vec<StepSyntax>,
}

/// One of the parts of a path that dots separate.
pub enum StepSyntax {
    /// `_`, which stands for the whole value.
    Whole,
    Field(Text),
    Call(CallSyntax),
}

/// An operator with its arguments, such as `sum(1m)`.
pub struct CallSyntax {
    pub name: Text,
    /// Where the name is.
    pub span: TextSpan,
    pub arguments: Vec<ArgumentSyntax>,
}

/// An argument of a call, such as `1m` or `period: 1m`.
pub struct ArgumentSyntax {
    pub name: Option<Text>,
    /// Where the name and the term are.
    pub span: TextSpan,
    pub term: Term,
}

/// An expression or a duration, with its place in the text.
pub struct Term {
    pub span: TextSpan,
    pub kind: TermKind,
}

/// The forms that a [`Term`] can have.
pub enum TermKind {
    Duration(Duration),
    /// A literal, or a list of constants.
    Constant(Value),
    Path(Vec<StepSyntax>),
    List(Vec<Term>),
    Not(Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
    Compare(Box<Term>, Comparison, Box<Term>),
}

/// The operator between two operands. `~=` and `like` take a pattern on their right.
#[derive(Clone, Copy)]
pub enum Comparison {
    Relation(Relation),
    Regex,
    Like,
}

/// A comparison of two values.
#[derive(Clone, Copy)]
pub enum Relation {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Contains,
    In,
}

impl StepSyntax {
    /// Returns the field's name, if the step is a field.
    pub fn field(&self) -> Option<&str> {
        if let Self::Field(name) = self { Some(name) } else { None }
    }
}

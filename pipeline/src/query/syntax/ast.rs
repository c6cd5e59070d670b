//! The syntax tree of a query.

use std::ops::Range;

use crate::records::{Operation, Period, Text, Value};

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
    /// An expression in brackets, as in `(a + b).round()`.
    Expression(Box<Term>),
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
    /// A duration, or a number of weeks or months.
    Period(Period),
    /// A literal, or a list of constants.
    Constant(Value),
    Path(Vec<StepSyntax>),
    List(Vec<Term>),
    Not(Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
    Compare(Box<Term>, Comparison, Box<Term>),
    /// An operand, and the operations of equal precedence that follow it.
    Arithmetic(Box<Term>, Vec<(Operation, Term)>),
    Negate(Box<Term>),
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

impl CallSyntax {
    /// Returns whether the first argument has no name and is computed from the message, as in `round(price, 2)`.
    pub fn starts_with_expression(&self) -> bool {
        self.arguments.first().is_some_and(|first| {
            first.name.is_none() && !matches!(first.term.kind, TermKind::Constant(_) | TermKind::Period(_))
        })
    }
}

impl StepSyntax {
    /// Returns the field's name, if the step is a field.
    pub fn field(&self) -> Option<&str> {
        if let Self::Field(name) = self { Some(name) } else { None }
    }
}

//! A mistake in a query's text.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// Why a query was refused, and where. It displays with the place underlined.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct QueryError(Box<QueryErrorDetails>);

/// The content of a [`QueryError`], which is boxed to keep the parser's results small.
#[derive(Clone, Default, PartialEq, Eq)]
struct QueryErrorDetails {
    text: String,
    span: Range<usize>,
    operator: Option<String>,
    argument: Option<String>,
    reason: String,
}

impl QueryError {
    pub(super) fn new(span: Range<usize>, reason: impl Into<String>) -> Self {
        Self(Box::new(QueryErrorDetails { span, reason: reason.into(), ..QueryErrorDetails::default() }))
    }

    /// Names the operator at fault, unless one that lies further in has been named already.
    pub(super) fn in_operator(mut self, operator: &str) -> Self {
        self.0.operator.get_or_insert_with(|| operator.into());
        self
    }

    /// Names the argument at fault, unless an operator or argument that lies further in has been named already.
    pub(super) fn in_argument(mut self, argument: Option<&str>) -> Self {
        if self.0.operator.is_none() && self.0.argument.is_none() {
            self.0.argument = argument.map(String::from);
        }
        self
    }

    /// Adds to the end of the reason.
    pub(super) fn with_hint(mut self, hint: &str) -> Self {
        self.0.reason.push_str(hint);
        self
    }

    /// Attaches the query's text, so that the place can be shown.
    pub(super) fn in_text(mut self, text: &str) -> Self {
        self.0.text = text.into();
        self
    }

    /// Returns the bytes of the query that are at fault.
    pub fn span(&self) -> Range<usize> {
        self.0.span.clone()
    }

    /// Returns the position within its line at which the fault starts, in characters from 1.
    pub fn column(&self) -> usize {
        self.before().chars().rev().take_while(|&c| c != '\n').count() + 1
    }

    /// Returns the name of the operator at fault, if the fault lies in one.
    pub fn operator(&self) -> Option<&str> {
        self.0.operator.as_deref()
    }

    /// Returns the name of the argument at fault, if the fault lies in one.
    pub fn argument(&self) -> Option<&str> {
        self.0.argument.as_deref()
    }

    /// Returns what is wrong, without saying where.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// Returns the query's text before the fault.
    fn before(&self) -> &str {
        self.0.text.get(..self.0.span.start).unwrap_or_default()
    }

    /// Draws the text near the start of the fault, on one line, with the fault underlined.
    fn underlined(&self) -> String {
        // At most this many bytes are shown on either side of the fault's start.
        const NEAR: usize = 200;
        let (text, start) = (&self.0.text, self.0.span.start);
        let from = self.before().rfind('\n').map_or(0, |end| end + 1).max(start.saturating_sub(NEAR));
        let to = text[start..].find(['\n', '\r']).map_or(text.len(), |end| start + end).min(start + NEAR);
        let (from, to) = (text.ceil_char_boundary(from), text.floor_char_boundary(to));
        let underline = AnnotationKind::Primary.span(start - from..self.0.span.end.min(to) - from);
        let snippet = Snippet::source(&text[from..to]).line_numbering(false).annotation(underline);
        Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)])
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.text.trim_end().contains('\n') {
            write!(f, "line {}, ", self.before().matches('\n').count() + 1)?;
        }
        write!(f, "column {}", self.column())?;
        match (self.operator(), self.argument()) {
            (Some(operator), Some(argument)) => write!(f, ", in argument `{argument}` of `{operator}`")?,
            (Some(operator), None) => write!(f, ", in `{operator}`")?,
            _ => {}
        }
        write!(f, ": {}", self.reason())?;
        if self.0.text.is_empty() { Ok(()) } else { write!(f, "\n{}", self.underlined()) }
    }
}

/// Writes the same as `Display`, because `main` and `unwrap` print this.
impl fmt::Debug for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

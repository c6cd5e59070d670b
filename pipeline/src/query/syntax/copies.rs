//! Limits how many copies of one value a query can make. A short query could otherwise double its data at each step.

use foldhash::HashMap;

use super::{CallSyntax, StepSyntax, Term, TermKind};
use crate::query::QueryError;
use crate::query::limits::COPIES;

/// Counts the copies that the parts of a query make.
pub(super) struct CopyCounter<'a> {
    /// Says whether a name stands for a built-in operator, and not for a user's own.
    pub is_built_in: &'a dyn Fn(&str) -> bool,
}

impl CopyCounter<'_> {
    /// Returns the most copies of a value that the path can make, or fails if that is over the limit.
    pub fn in_steps(&self, steps: &[StepSyntax]) -> Result<u64, QueryError> {
        let mut copies: u64 = 1;
        for step in steps {
            let (factor, span, operator) = match step {
                StepSyntax::Whole | StepSyntax::Field(_) => continue,
                StepSyntax::Expression(term) => (self.in_term(term)?.max(1), &term.span, None),
                StepSyntax::Call(call) => (self.in_call(call)?, &call.span, Some(&call.name)),
            };
            copies = copies.saturating_mul(factor);
            if copies > COPIES {
                let reason = format!("the query could make more than the limit of {COPIES} copies of a value");
                let error = QueryError::new(span.clone(), reason);
                return Err(if let Some(operator) = operator { error.in_operator(operator) } else { error });
            }
        }
        Ok(copies)
    }

    /// Returns the most copies of its input that an operator can emit.
    fn in_call(&self, call: &CallSyntax) -> Result<u64, QueryError> {
        let in_arguments = self.side_by_side(call.arguments.iter().map(|argument| &argument.term))?;
        Ok(match call.name.as_str() {
            // These only test or name values with their arguments, and do not emit what the arguments give.
            "where" | "after" | "dissoc" => 1,
            "sort" | "sort-elements" if (self.is_built_in)(&call.name) => 1,
            // These turn values into text. Each further one has to escape that text's quotes, which can double its
            // size.
            "format" | "group-by" | "group-counts" => in_arguments.saturating_mul(2),
            "replace" | "join" if (self.is_built_in)(&call.name) => in_arguments.saturating_mul(text_growth(call)),
            _ => in_arguments,
        })
    }

    /// Returns the most copies of a value that the term can make. A condition or a calculation makes none, but its
    /// operands are checked.
    pub fn in_term(&self, term: &Term) -> Result<u64, QueryError> {
        match &term.kind {
            TermKind::Period(_) | TermKind::Constant(_) => Ok(0),
            TermKind::Path(steps) => self.in_steps(steps),
            TermKind::List(items) => self.side_by_side(items),
            TermKind::Not(inner) | TermKind::Negate(inner) => self.in_term(inner).and(Ok(0)),
            TermKind::And(parts) | TermKind::Or(parts) => self.side_by_side(parts).and(Ok(0)),
            TermKind::Compare(left, _, right) => self.in_term(left).and(self.in_term(right)).and(Ok(0)),
            TermKind::Arithmetic(first, rest) => {
                self.in_term(first).and(self.side_by_side(rest.iter().map(|(_, term)| term))).and(Ok(0))
            }
        }
    }

    /// Returns the copies that several arguments or items make together. Paths that start with different fields copy
    /// different values, so only the greatest of them counts.
    fn side_by_side<'a>(&self, terms: impl IntoIterator<Item = &'a Term>) -> Result<u64, QueryError> {
        let mut by_field = HashMap::<Option<&str>, u64>::default();
        for term in terms {
            let field = match &term.kind {
                TermKind::Path(steps) => steps.first().and_then(StepSyntax::field),
                _ => None,
            };
            *by_field.entry(field).or_default() += self.in_term(term)?;
        }
        let of_whole = by_field.remove(&None).unwrap_or(0);
        Ok((of_whole + by_field.into_values().max().unwrap_or(0)).max(1))
    }
}

/// Returns by how much a call of `replace` or `join` can lengthen a text: the length of its longest string, divided by
/// that of the shortest if it has two.
fn text_growth(call: &CallSyntax) -> u64 {
    let mut lengths = Vec::new();
    for argument in &call.arguments {
        if let TermKind::Constant(value) = &argument.term.kind {
            lengths.extend(value.as_str().map(|text| (argument.name.as_deref(), text.len().max(1) as u64)));
        }
    }
    match lengths[..] {
        [(_, separator)] => separator,
        [(Some("to"), to), (_, from)] | [(_, to), (Some("from"), from)] | [(_, from), (_, to)] => to.div_ceil(from),
        _ => 1,
    }
}

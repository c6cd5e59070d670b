//! Limits how many copies of one value a query can make. A short query could otherwise double its data at each step.

use foldhash::HashMap;

use super::{StepSyntax, Term, TermKind};
use crate::query::QueryError;
use crate::query::limits::COPIES;

/// Returns the most copies of a value that the path can make, or fails if that is over the limit.
pub(super) fn in_steps(steps: &[StepSyntax]) -> Result<u64, QueryError> {
    let mut copies: u64 = 1;
    for step in steps {
        let StepSyntax::Call(call) = step else { continue };
        let in_arguments = side_by_side(call.arguments.iter().map(|argument| &argument.term))?;
        let factor = match call.name.as_str() {
            // These only test or name values with their arguments, and do not emit what the arguments give.
            "where" | "after" | "dissoc" => 1,
            // These turn values into text. Each further one has to escape that text's quotes, which can double its
            // size.
            "format" | "group-by" | "group-counts" => in_arguments.saturating_mul(2),
            _ => in_arguments,
        };
        copies = copies.saturating_mul(factor);
        if copies > COPIES {
            let reason = format!("the query could make more than the limit of {COPIES} copies of a value");
            return Err(QueryError::new(call.span.clone(), reason).in_operator(&call.name));
        }
    }
    Ok(copies)
}

/// Returns the most copies of a value that the term can make. A condition makes none, but its operands are checked.
pub(super) fn in_term(term: &Term) -> Result<u64, QueryError> {
    match &term.kind {
        TermKind::Duration(_) | TermKind::Constant(_) => Ok(0),
        TermKind::Path(steps) => in_steps(steps),
        TermKind::List(items) => side_by_side(items),
        TermKind::Not(inner) => in_term(inner).and(Ok(0)),
        TermKind::And(parts) | TermKind::Or(parts) => side_by_side(parts).and(Ok(0)),
        TermKind::Compare(left, _, right) => in_term(left).and(in_term(right)).and(Ok(0)),
    }
}

/// Returns the copies that several arguments or items make together. Paths that start with different fields copy
/// different values, so only the greatest of them counts.
fn side_by_side<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Result<u64, QueryError> {
    let mut by_field = HashMap::<Option<&str>, u64>::default();
    for term in terms {
        let field = match &term.kind {
            TermKind::Path(steps) => steps.first().and_then(StepSyntax::field),
            _ => None,
        };
        *by_field.entry(field).or_default() += in_term(term)?;
    }
    let of_whole = by_field.remove(&None).unwrap_or(0);
    Ok((of_whole + by_field.into_values().max().unwrap_or(0)).max(1))
}

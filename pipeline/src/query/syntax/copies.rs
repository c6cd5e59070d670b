//! How many copies of one value a query can make. A short query could otherwise double its data at each step.

use foldhash::HashMap;

use super::{Kind, Step, Term};
use crate::query::QueryError;
use crate::query::limits::COPIES;

pub(super) fn in_steps(steps: &[Step]) -> Result<u64, QueryError> {
    steps.iter().try_fold(1, |before: u64, step| {
        let Step::Call(call) = step else { return Ok(before) };
        let own = side_by_side(call.arguments.iter().map(|argument| &argument.term))?;
        let own = match call.name.as_str() {
            "where" | "after" | "dissoc" => 1,
            // They make text of values, whose quotes the next of them has to escape.
            "format" | "group-by" | "group-counts" => own.saturating_mul(2),
            _ => own,
        };
        Some(before.saturating_mul(own)).filter(|&copies| copies <= COPIES).ok_or_else(|| {
            let reason = format!("the query could make more than the limit of {COPIES} copies of a value");
            QueryError::new(call.span.clone(), reason).in_operator(&call.name)
        })
    })
}

pub(super) fn in_term(term: &Term) -> Result<u64, QueryError> {
    match &term.kind {
        Kind::Duration(_) | Kind::Constant(_) => Ok(0),
        Kind::Path(steps) => in_steps(steps),
        Kind::List(items) => side_by_side(items),
        Kind::Not(inner) => in_term(inner).and(Ok(0)),
        Kind::And(parts) | Kind::Or(parts) => side_by_side(parts).and(Ok(0)),
        Kind::Compare(left, _, right) => in_term(left).and(in_term(right)).and(Ok(0)),
    }
}

/// Paths that start with different fields copy different values.
fn side_by_side<'a>(terms: impl IntoIterator<Item = &'a Term>) -> Result<u64, QueryError> {
    let mut by_field = HashMap::<Option<&str>, u64>::default();
    for term in terms {
        let field = match &term.kind {
            Kind::Path(steps) => steps.first().and_then(Step::field),
            _ => None,
        };
        *by_field.entry(field).or_default() += in_term(term)?;
    }
    let of_whole = by_field.remove(&None).unwrap_or(0);
    Ok((of_whole + by_field.into_values().max().unwrap_or(0)).max(1))
}

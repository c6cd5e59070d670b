//! The grammar of arithmetic.
//!
//! A name may have `-` in it, and `a -1` is two arguments. So `-` subtracts only if a space follows it. The other signs
//! have no second meaning, and need no spaces.

use winnow::combinator::opt;
use winnow::prelude::*;
use winnow::stream::{Location, Stream};
use winnow::token::any;

use super::grammar::{nested, operand};
use super::token::{ParseResult, ParserInput, space, syntax_error};
use super::{Term, TermKind};
use crate::records::Operation;

/// Parses operands with `+ - * / %` between them, or a lone operand.
pub(super) fn sum(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    row(input, &[Operation::Add, Operation::Subtract], product)
}

fn product(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    row(input, &[Operation::Multiply, Operation::Divide, Operation::Remainder], signed)
}

/// Parses parts with any of the operations between them. The result is a flat list, so a long row nests no deeper than
/// a short one.
fn row(
    input: &mut ParserInput<'_>,
    operations: &[Operation],
    part: fn(&mut ParserInput<'_>) -> ParseResult<Term>,
) -> ParseResult<Term> {
    let start = input.current_token_start();
    let first = part(input)?;
    let mut rest = Vec::new();
    while let Some(operation) = operation(input, operations)? {
        rest.push((operation, part(input)?));
    }
    if rest.is_empty() {
        return Ok(first);
    }
    Ok(Term { span: start..input.current_token_start(), kind: TermKind::Arithmetic(first.into(), rest) })
}

/// Parses the sign of one of the operations and the spaces around it, if that comes next.
fn operation(input: &mut ParserInput<'_>, operations: &[Operation]) -> ParseResult<Option<Operation>> {
    let checkpoint = input.checkpoint();
    let before = space(input)?;
    let found = operations.iter().copied().find(|operation| input.starts_with(operation.symbol()));
    let Some(operation) = found.filter(|_| !starts_negative_number(input)) else {
        input.reset(&checkpoint);
        return Ok(None);
    };
    let (span, after) = (any.span(), space).parse_next(input)?;
    // In `[a -b]` and `[a +1]`, the sign could also belong to a second item.
    let is_ambiguous = match operation {
        Operation::Subtract => after.is_empty(),
        Operation::Add => after.is_empty() && !before.is_empty(),
        _ => false,
    };
    if is_ambiguous {
        let symbol = operation.symbol();
        let reason = format!("put spaces on both sides, as in `a {symbol} b`, or a comma between two arguments");
        return Err(syntax_error(span, reason));
    }
    Ok(Some(operation))
}

/// Parses an operand with any minus signs before it.
fn signed(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    let start = input.current_token_start();
    if starts_negative_number(input) || opt(('-', space)).parse_next(input)?.is_none() {
        return operand(input);
    }
    let negated = nested(input, signed)?;
    Ok(Term { span: start..input.current_token_start(), kind: TermKind::Negate(negated.into()) })
}

fn starts_negative_number(text: &str) -> bool {
    matches!(text.as_bytes(), [b'-', b'0'..=b'9', ..])
}

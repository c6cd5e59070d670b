//! The grammar of queries and predicates.

use winnow::combinator::{alt, eof, not, opt, peek, preceded, separated, terminated};
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Location};
use winnow::token::one_of;

use super::arithmetic::sum;
use super::copies::CopyCounter;
use super::token::{
    LimitUsage, ParseFailure, ParseResult, ParserInput, SyntaxError, expect, expected, glob, keyword, name, number,
    period, space, string, syntax_error,
};
use super::{ArgumentSyntax, CallSyntax, Comparison, QuerySyntax, Relation, StepSyntax, Term, TermKind, TextSpan};
use crate::query::QueryError;
use crate::query::limits::{NESTING, OPERATORS, QUERY_BYTES};
use crate::records::{Text, Value};

/// Parses a query, and checks its limits. `is_built_in` says whether a name stands for a built-in operator.
pub fn query(text: &str, is_built_in: &dyn Fn(&str) -> bool) -> Result<QuerySyntax, QueryError> {
    let source = parse_all(text, source, "`.` and a step")?;
    CopyCounter { is_built_in }.in_steps(&source.steps)?;
    Ok(source)
}

/// Parses an expression on its own, and checks its limits.
pub fn predicate(text: &str, is_built_in: &dyn Fn(&str) -> bool) -> Result<Term, QueryError> {
    let term = parse_all(text, expression, "a comparison, `and` or `or`")?;
    CopyCounter { is_built_in }.in_term(&term)?;
    Ok(term)
}

/// Runs a parser that must take the whole text. `expected_next` says what could have stood where text is left over.
fn parse_all<T>(
    text: &str,
    parser: fn(&mut ParserInput<'_>) -> ParseResult<T>,
    expected_next: &'static str,
) -> Result<T, QueryError> {
    if text.len() > QUERY_BYTES {
        let at = text.floor_char_boundary(QUERY_BYTES);
        return Err(QueryError::new(at..at, format!("the query is over the limit of {QUERY_BYTES} bytes")));
    }
    let mut input = ParserInput { input: LocatingSlice::new(text), state: LimitUsage::default() };
    (space, parser, space, expect(expected_next, eof)).map(|parts| parts.1).parse_next(&mut input).map_err(|failure| {
        let error = failure.into_inner().ok().and_then(|error| error.0);
        error.unwrap_or_else(|| QueryError::new(0..0, "this is not a query"))
    })
}

/// What an error says was expected where a step is missing.
const STEP: &str = "a field or an operator";

/// Parses `.`, `.path`, `topic` or `topic.path`.
fn source(input: &mut ParserInput<'_>) -> ParseResult<QuerySyntax> {
    let dot = || (space, '.', space);
    let steps = || terminated(separated(1.., expect(STEP, step), dot()), no_arithmetic);
    if opt(dot()).parse_next(input)?.is_some() {
        let steps = alt((eof.map(|_| Vec::new()), steps())).parse_next(input)?;
        return Ok(QuerySyntax { topic: None, steps });
    }
    // A `&` before the topic is allowed, and means nothing.
    let topic = preceded(opt('&'), expect("`.` or a topic", alt((string, glob.map(Text::from))))).parse_next(input)?;
    if input.starts_with('(') {
        return Err(syntax_error(
            0..input.current_token_start(),
            "this is read as a topic; to take every message, start with `.`",
        ));
    }
    let steps = opt(preceded(dot(), steps())).parse_next(input)?.unwrap_or_default();
    Ok(QuerySyntax { topic: Some(topic), steps })
}

/// Fails if the sign of an operation follows the steps of a query.
fn no_arithmetic(input: &mut ParserInput<'_>) -> ParseResult<()> {
    let Some(span) = opt(preceded(space, one_of(['+', '-', '*', '/', '%']).span())).parse_next(input)? else {
        return Ok(());
    };
    let reason = "arithmetic needs brackets here, as in `.(a / b)`; a field with such a name needs quotes";
    Err(syntax_error(span, reason))
}

/// Parses a field, `_`, a call with its arguments, or an expression in brackets.
fn step(input: &mut ParserInput<'_>) -> ParseResult<StepSyntax> {
    if let Some(term) = opt(parenthesized).parse_next(input)? {
        return expression_step(input, term);
    }
    if let Some(field) = opt(string).parse_next(input)? {
        return Ok(StepSyntax::Field(field));
    }
    let (name, span) = name.with_span().parse_next(input)?;
    if !input.starts_with('(') {
        return Ok(if name == "_" { StepSyntax::Whole } else { StepSyntax::Field(name.into()) });
    }
    count_operator(input, &span)?;
    let arguments = nested(input, |input| items(input, ['(', ')'], argument));
    let arguments = arguments.map_err(|failure| map_error(failure, |error| error.in_operator(name)))?;
    Ok(StepSyntax::Call(CallSyntax { name: name.into(), span, arguments }))
}

/// Makes a step of an expression, which counts as an operator.
fn expression_step(input: &mut ParserInput<'_>, term: Term) -> ParseResult<StepSyntax> {
    count_operator(input, &term.span)?;
    Ok(StepSyntax::Expression(term.into()))
}

/// Changes the error within a failure, if there is one.
fn map_error(failure: ParseFailure, amend: impl FnOnce(QueryError) -> QueryError) -> ParseFailure {
    failure.map(|error| SyntaxError(error.0.map(amend)))
}

/// Counts an operator or a list, and fails if the query has too many.
fn count_operator(input: &mut ParserInput<'_>, span: &TextSpan) -> ParseResult<()> {
    input.state.operators += 1;
    if input.state.operators > OPERATORS {
        return Err(syntax_error(
            span.clone(),
            format!("the query is over the limit of {OPERATORS} operators and lists"),
        ));
    }
    Ok(())
}

/// Runs a parser one level deeper, and fails at the nesting limit.
pub(super) fn nested<'a, T>(
    input: &mut ParserInput<'a>,
    parser: impl FnOnce(&mut ParserInput<'a>) -> ParseResult<T>,
) -> ParseResult<T> {
    if input.state.depth == NESTING {
        let at = input.current_token_start();
        return Err(syntax_error(at..at, format!("the query nests deeper than the limit of {NESTING}")));
    }
    input.state.depth += 1;
    let parsed = parser(input);
    input.state.depth -= 1;
    parsed
}

/// Parses items in brackets, with commas or spaces between them.
fn items<T>(
    input: &mut ParserInput<'_>,
    [open, close]: [char; 2],
    item: fn(&mut ParserInput<'_>) -> ParseResult<T>,
) -> ParseResult<Vec<T>> {
    (open, space).parse_next(input)?;
    let mut items = Vec::new();
    while opt(close).parse_next(input)?.is_none() {
        let (item, text) = item.with_taken().parse_next(input)?;
        items.push(item);
        let gap = (space, opt(','), space).take().parse_next(input)?;
        // Items must be set apart, or `'a'.b` would silently be read as two.
        let is_apart =
            !gap.is_empty() || text.ends_with([')', ']']) && !input.starts_with('.') || input.starts_with(['(', '[']);
        if input.is_empty() || !is_apart && !input.starts_with(close) {
            return Err(expected(&format!("`,` or `{close}`"), input));
        } else if gap.contains(',') && input.starts_with(')') {
            return Err(expected("an argument", input));
        }
    }
    Ok(items)
}

/// Parses a duration or an expression, with an optional `name:` before it.
fn argument(input: &mut ParserInput<'_>) -> ParseResult<ArgumentSyntax> {
    let start = input.current_token_start();
    let name = opt(terminated(name, (space, ':', space))).parse_next(input)?;
    let term = alt((spanned(period.map(TermKind::Period)), expression)).parse_next(input);
    let term = term.map_err(|failure| map_error(failure, |error| error.in_argument(name)))?;
    Ok(ArgumentSyntax { name: name.map(Text::from), span: start..input.current_token_start(), term })
}

/// Makes a term of what the parser gives, with its place in the text.
fn spanned<'a>(
    kind: impl Parser<ParserInput<'a>, TermKind, ParseFailure>,
) -> impl Parser<ParserInput<'a>, Term, ParseFailure> {
    kind.with_span().map(|(kind, span)| Term { span, kind })
}

/// Parses an expression. `or` binds least tightly, then `and`, then `not`, then comparisons, then arithmetic.
fn expression(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    joined(input, "or", TermKind::Or, |input| joined(input, "and", TermKind::And, negation))
}

/// Parses one or more parts with the keyword between them. A single part is returned as it is.
fn joined(
    input: &mut ParserInput<'_>,
    word: &'static str,
    join: fn(Vec<Term>) -> TermKind,
    part: fn(&mut ParserInput<'_>) -> ParseResult<Term>,
) -> ParseResult<Term> {
    let (mut parts, span): (Vec<_>, _) =
        separated(1.., part, (space, keyword(word), space)).with_span().parse_next(input)?;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Term { span, kind: join(parts) } })
}

/// Parses the keyword `not`, but not the operator `not()`.
fn not_word(input: &mut ParserInput<'_>) -> ParseResult<()> {
    terminated(keyword("not"), not(('(', space, ')'))).parse_next(input)
}

/// Parses `not` and what it negates, a comparison, or a lone sum.
fn negation(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    let start = input.current_token_start();
    let kind = if opt((not_word, space)).parse_next(input)?.is_some() {
        TermKind::Not(nested(input, negation)?.into())
    } else {
        let left = sum(input)?;
        if let Some((_, span)) =
            opt((space, (not_word, space, alt((keyword("in"), keyword("like"), keyword("contains")))).span()))
                .parse_next(input)?
        {
            return Err(syntax_error(span, "`not` comes before the whole comparison, as in `not a in b`"));
        }
        match opt((space, comparison, space, sum)).parse_next(input)? {
            Some((_, comparison, _, right)) => TermKind::Compare(left.into(), comparison, right.into()),
            None => return Ok(left),
        }
    };
    Ok(Term { span: start..input.current_token_start(), kind })
}

/// Parses the operator between two operands, such as `<=` or `like`.
fn comparison(input: &mut ParserInput<'_>) -> ParseResult<Comparison> {
    let test = alt((
        alt(("==", "=")).value(Relation::Equal),
        alt(("!=", "not=")).value(Relation::Unequal),
        "<=".value(Relation::AtMost),
        '<'.value(Relation::Less),
        ">=".value(Relation::AtLeast),
        '>'.value(Relation::Greater),
        keyword("contains").value(Relation::Contains),
        keyword("in").value(Relation::In),
    ));
    alt((test.map(Comparison::Relation), "~=".value(Comparison::Regex), keyword("like").value(Comparison::Like)))
        .parse_next(input)
}

/// Parses a constant, a list, a path, or an expression in brackets. Steps may follow either kind of bracket.
pub(super) fn operand(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    let infix = alt((keyword("and"), keyword("or"), keyword("in"), keyword("contains"), keyword("like"), not_word));
    if let Some((word, span)) = opt(infix.take().with_span()).parse_next(input)? {
        return Err(syntax_error(span, format!("expected a value; for a field of this name, write `.{word}`")));
    }
    let word = alt((
        keyword("true").value(true.into()),
        keyword("false").value(false.into()),
        keyword("null").value(Value::Null),
    ));
    let constant = alt((number, string.map(Value::from), word)).map(TermKind::Constant);
    let (start, has_brackets) = (input.current_token_start(), input.starts_with(['(', '[']));
    let term = expect("a value", alt((parenthesized, spanned(alt((constant, list, path)))))).parse_next(input)?;
    if !has_brackets || !input.starts_with('.') {
        return Ok(term);
    }
    let mut steps = vec![expression_step(input, term)?];
    while opt('.').parse_next(input)?.is_some() {
        steps.push(expect(STEP, step).parse_next(input)?);
    }
    Ok(Term { span: start..input.current_token_start(), kind: TermKind::Path(steps) })
}

fn parenthesized(input: &mut ParserInput<'_>) -> ParseResult<Term> {
    ('(', space).parse_next(input)?;
    nested(input, |input| terminated(expression, (space, expect("`)`", ')'))).parse_next(input))
}

/// Parses a list. A list of constants becomes one constant.
fn list(input: &mut ParserInput<'_>) -> ParseResult<TermKind> {
    let start = input.current_token_start();
    peek('[').parse_next(input)?;
    let items = nested(input, |input| items(input, ['[', ']'], sum))?;
    let constant = |item: &Term| if let TermKind::Constant(value) = &item.kind { Some(value.clone()) } else { None };
    match items.iter().map(constant).collect() {
        Some(constants) => Ok(TermKind::Constant(constants)),
        None => count_operator(input, &(start..start + 1)).map(|()| TermKind::List(items)),
    }
}

/// Parses a path within an expression, where the leading dot is optional.
fn path(input: &mut ParserInput<'_>) -> ParseResult<TermKind> {
    let starts_step = || peek(alt((name.void(), one_of(['\'', '"', '(']).void())));
    let steps = || preceded(starts_step(), separated(1.., expect(STEP, step), '.'));
    alt((preceded('.', opt(steps()).map(Option::unwrap_or_default)), steps())).map(TermKind::Path).parse_next(input)
}

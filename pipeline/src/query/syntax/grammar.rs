//! The grammar of queries and predicates.

use winnow::combinator::{alt, eof, not, opt, peek, preceded, separated, terminated};
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Location};
use winnow::token::one_of;

use super::token::*;
use super::{Argument, Call, Comparison, Kind, Source, Span, Step, Term, Test, copies};
use crate::query::QueryError;
use crate::query::limits::{NESTING, OPERATORS, QUERY_BYTES};
use crate::records::{Text, Value};

pub fn query(text: &str) -> Result<Source, QueryError> {
    let source = whole(text, source, "`.` and a step")?;
    copies::in_steps(&source.steps).map(|_| source)
}

pub fn predicate(text: &str) -> Result<Term, QueryError> {
    let term = whole(text, expression, "a comparison, `and` or `or`")?;
    copies::in_term(&term).map(|_| term)
}

fn whole<T>(text: &str, parser: fn(&mut Input<'_>) -> Parsed<T>, more: &'static str) -> Result<T, QueryError> {
    if text.len() > QUERY_BYTES {
        let at = text.floor_char_boundary(QUERY_BYTES);
        return Err(QueryError::new(at..at, format!("the query is over the limit of {QUERY_BYTES} bytes")));
    }
    let mut input = Input { input: LocatingSlice::new(text), state: Budget::default() };
    (space, parser, space, expect(more, eof)).map(|parts| parts.1).parse_next(&mut input).map_err(|failure| {
        let mistake = failure.into_inner().ok().and_then(|mistake| mistake.0);
        mistake.unwrap_or_else(|| QueryError::new(0..0, "this is not a query"))
    })
}

const STEP: &str = "a field or an operator";

fn source(input: &mut Input<'_>) -> Parsed<Source> {
    let dot = || (space, '.', space);
    let steps = || separated(1.., expect(STEP, step), dot());
    if opt(dot()).parse_next(input)?.is_some() {
        let steps = alt((eof.map(|_| Vec::new()), steps())).parse_next(input)?;
        return Ok(Source { topic: None, steps });
    }
    let topic = preceded(opt('&'), expect("`.` or a topic", alt((string, glob.map(Text::from))))).parse_next(input)?;
    if input.starts_with('(') {
        return Err(mistake(
            0..input.current_token_start(),
            "this is read as a topic; to take every message, start with `.`",
        ));
    }
    let steps = opt(preceded(dot(), steps())).parse_next(input)?.unwrap_or_default();
    Ok(Source { topic: Some(topic), steps })
}

fn step(input: &mut Input<'_>) -> Parsed<Step> {
    if let Some(field) = opt(string).parse_next(input)? {
        return Ok(Step::Field(field));
    }
    let (name, span) = name.with_span().parse_next(input)?;
    if !input.starts_with('(') {
        return Ok(if name == "_" { Step::Whole } else { Step::Field(name.into()) });
    }
    count_operator(input, &span)?;
    let arguments = nested(input, |input| items(input, ['(', ')'], argument));
    let arguments = arguments.map_err(|failure| amend(failure, |error| error.in_operator(name)))?;
    Ok(Step::Call(Call { name: name.into(), span, arguments }))
}

fn amend(failure: Failure, amend: impl FnOnce(QueryError) -> QueryError) -> Failure {
    failure.map(|mistake| Mistake(mistake.0.map(amend)))
}

fn count_operator(input: &mut Input<'_>, span: &Span) -> Parsed<()> {
    input.state.operators += 1;
    if input.state.operators > OPERATORS {
        return Err(mistake(span.clone(), format!("the query is over the limit of {OPERATORS} operators and lists")));
    }
    Ok(())
}

fn nested<'a, T>(input: &mut Input<'a>, parser: impl FnOnce(&mut Input<'a>) -> Parsed<T>) -> Parsed<T> {
    if input.state.depth == NESTING {
        let at = input.current_token_start();
        return Err(mistake(at..at, format!("the query nests deeper than the limit of {NESTING}")));
    }
    input.state.depth += 1;
    let parsed = parser(input);
    input.state.depth -= 1;
    parsed
}

/// Items in brackets, with commas or spaces between them.
fn items<T>(input: &mut Input<'_>, [open, close]: [char; 2], item: fn(&mut Input<'_>) -> Parsed<T>) -> Parsed<Vec<T>> {
    (open, space).parse_next(input)?;
    let mut items = Vec::new();
    while opt(close).parse_next(input)?.is_none() {
        let (item, text) = item.with_taken().parse_next(input)?;
        items.push(item);
        let gap = (space, opt(','), space).take().parse_next(input)?;
        // Or `'a'.b` would be two items without a word of warning.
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

fn argument(input: &mut Input<'_>) -> Parsed<Argument> {
    let start = input.current_token_start();
    let name = opt(terminated(name, (space, ':', space))).parse_next(input)?;
    let term = alt((spanned(duration.map(Kind::Duration)), expression)).parse_next(input);
    let term = term.map_err(|failure| amend(failure, |error| error.in_argument(name)))?;
    Ok(Argument { name: name.map(Text::from), span: start..input.current_token_start(), term })
}

fn spanned<'a>(kind: impl Parser<Input<'a>, Kind, Failure>) -> impl Parser<Input<'a>, Term, Failure> {
    kind.with_span().map(|(kind, span)| Term { span, kind })
}

fn expression(input: &mut Input<'_>) -> Parsed<Term> {
    joined(input, "or", Kind::Or, |input| joined(input, "and", Kind::And, negation))
}

fn joined(
    input: &mut Input<'_>,
    word: &'static str,
    join: fn(Vec<Term>) -> Kind,
    part: fn(&mut Input<'_>) -> Parsed<Term>,
) -> Parsed<Term> {
    let (mut parts, span): (Vec<_>, _) =
        separated(1.., part, (space, keyword(word), space)).with_span().parse_next(input)?;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Term { span, kind: join(parts) } })
}

/// `not()` is an operator.
fn not_word(input: &mut Input<'_>) -> Parsed<()> {
    terminated(keyword("not"), not(('(', space, ')'))).parse_next(input)
}

fn negation(input: &mut Input<'_>) -> Parsed<Term> {
    let start = input.current_token_start();
    let kind = if opt((not_word, space)).parse_next(input)?.is_some() {
        Kind::Not(nested(input, negation)?.into())
    } else {
        let left = operand(input)?;
        if let Some((_, span)) =
            opt((space, (not_word, space, alt((keyword("in"), keyword("like"), keyword("contains")))).span()))
                .parse_next(input)?
        {
            return Err(mistake(span, "`not` comes before the whole comparison, as in `not a in b`"));
        }
        match opt((space, comparison, space, operand)).parse_next(input)? {
            Some((_, comparison, _, right)) => Kind::Compare(left.into(), comparison, right.into()),
            None => return Ok(left),
        }
    };
    Ok(Term { span: start..input.current_token_start(), kind })
}

fn comparison(input: &mut Input<'_>) -> Parsed<Comparison> {
    let test = alt((
        alt(("==", "=")).value(Test::Equal),
        alt(("!=", "not=")).value(Test::Unequal),
        "<=".value(Test::AtMost),
        '<'.value(Test::Less),
        ">=".value(Test::AtLeast),
        '>'.value(Test::Greater),
        keyword("contains").value(Test::Contains),
        keyword("in").value(Test::In),
    ));
    alt((test.map(Comparison::Test), "~=".value(Comparison::Regex), keyword("like").value(Comparison::Like)))
        .parse_next(input)
}

fn operand(input: &mut Input<'_>) -> Parsed<Term> {
    let infix = alt((keyword("and"), keyword("or"), keyword("in"), keyword("contains"), keyword("like"), not_word));
    if let Some((word, span)) = opt(infix.take().with_span()).parse_next(input)? {
        return Err(mistake(span, format!("expected a value; for a field of this name, write `.{word}`")));
    }
    let word = alt((
        keyword("true").value(true.into()),
        keyword("false").value(false.into()),
        keyword("null").value(Value::Null),
    ));
    let constant = alt((number, string.map(Value::from), word)).map(Kind::Constant);
    expect("a value", alt((parenthesized, spanned(alt((constant, list, path)))))).parse_next(input)
}

fn parenthesized(input: &mut Input<'_>) -> Parsed<Term> {
    ('(', space).parse_next(input)?;
    nested(input, |input| terminated(expression, (space, expect("`)`", ')'))).parse_next(input))
}

fn list(input: &mut Input<'_>) -> Parsed<Kind> {
    let start = input.current_token_start();
    peek('[').parse_next(input)?;
    let items = nested(input, |input| items(input, ['[', ']'], operand))?;
    let constant = |item: &Term| if let Kind::Constant(value) = &item.kind { Some(value.clone()) } else { None };
    match items.iter().map(constant).collect() {
        Some(constants) => Ok(Kind::Constant(constants)),
        None => count_operator(input, &(start..start + 1)).map(|()| Kind::List(items)),
    }
}

fn path(input: &mut Input<'_>) -> Parsed<Kind> {
    let starts_step = || peek(alt((name.void(), one_of(['\'', '"']).void())));
    let steps = || preceded(starts_step(), separated(1.., expect(STEP, step), '.'));
    alt((preceded('.', opt(steps()).map(Option::unwrap_or_default)), steps())).map(Kind::Path).parse_next(input)
}

//! The words, numbers and strings of a query.

use std::time::Duration;

use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, not, opt, repeat};
use winnow::error::{ErrMode, ParserError};
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Location, Stateful};
use winnow::token::{any, none_of, one_of, take_till, take_while};

use super::Span;
use crate::query::QueryError;
use crate::records::{DurationError, Text, Value, parse_duration};

pub(super) type Input<'a> = Stateful<LocatingSlice<&'a str>, Budget>;
pub(super) type Failure = ErrMode<Mistake>;
pub(super) type Parsed<T> = Result<T, Failure>;

/// What the query has used of its limits.
#[derive(Debug, Default)]
pub(super) struct Budget {
    pub depth: usize,
    pub operators: usize,
}

/// Empty while the parser only backtracks.
#[derive(Debug)]
pub(super) struct Mistake(pub Option<QueryError>);

impl<'a> ParserError<Input<'a>> for Mistake {
    type Inner = Self;

    fn from_input(_: &Input<'a>) -> Self {
        Self(None)
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

pub(super) fn mistake(span: Span, reason: impl Into<String>) -> Failure {
    ErrMode::Cut(Mistake(Some(QueryError::new(span, reason))))
}

pub(super) fn expected(what: &str, input: &Input<'_>) -> Failure {
    let at = input.current_token_start();
    match input.chars().next() {
        Some(found) => {
            let hint = match found {
                '[' => "; for an element, write `.nth(0)`",
                _ if found.is_alphanumeric() || "@$#%".contains(found) => {
                    "; a field with such a name needs quotes, as in `.'größe 2'`"
                }
                _ => "",
            };
            mistake(at..at + found.len_utf8(), format!("expected {what}, found {found:?}{hint}"))
        }
        None => mistake(at..at, format!("expected {what}, but the query ends")),
    }
}

/// Makes it a mistake for the parser not to match.
pub(super) fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<Input<'a>, T, Failure>,
) -> impl Parser<Input<'a>, T, Failure> {
    move |input: &mut Input<'a>| opt(parser.by_ref()).parse_next(input)?.ok_or_else(|| expected(what, input))
}

pub(super) fn space<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    multispace0(input)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

pub(super) fn name<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    (one_of(('A'..='Z', 'a'..='z', '_')), take_while(0.., is_in_name), opt('?')).take().parse_next(input)
}

/// A whole word, unless it names an argument.
pub(super) fn keyword<'a>(word: &'static str) -> impl Parser<Input<'a>, (), Failure> {
    (name.verify(move |name: &str| name == word), not((space, ':'))).void()
}

pub(super) fn glob<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    take_while(1.., |c| is_in_name(c) || matches!(c, ':' | '*' | '/')).parse_next(input)
}

pub(super) fn string(input: &mut Input<'_>) -> Parsed<Text> {
    let start = input.current_token_start();
    let escaped = repeat::<_, _, (), _, _>(0.., alt((('\\', any).void(), none_of(['"', '\\']).void())));
    let opened = alt((('\'', take_till(0.., '\''), opt('\'')).map(|s| s.2), ('"', escaped, opt('"')).map(|s| s.2)));
    let ((closing, text), span) = opened.with_taken().with_span().parse_next(input)?;
    match closing {
        None => Err(mistake(start..start + 1, "this quote is not closed")),
        Some('\'') => Ok(text[1..text.len() - 1].into()),
        Some(_) => serde_json::from_str::<String>(text)
            .map(Text::from)
            .map_err(|_| mistake(span, "this is not a JSON string; in single quotes, a backslash needs no escaping")),
    }
}

fn numeral<'a>(input: &mut Input<'a>) -> Parsed<&'a str> {
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    (opt('-'), digit1, opt(('.', digit1)), opt(exponent)).take().parse_next(input)
}

pub(super) fn number(input: &mut Input<'_>) -> Parsed<Value> {
    let ((text, unit), span) = (numeral, opt(name)).with_span().parse_next(input)?;
    match unit {
        Some(_) => Err(mistake(span, "expected a number; a duration has to be an argument of its own")),
        None => Value::parse_number(text)
            .filter(|number| number.as_number().is_some())
            .ok_or_else(|| mistake(span, "this is not a JSON number, or it is too large")),
    }
}

pub(super) fn duration(input: &mut Input<'_>) -> Parsed<Duration> {
    let (text, span) = (numeral, name).take().with_span().parse_next(input)?;
    let positive = |duration: Duration| if duration.is_zero() { Err(DurationError::NotWhole) } else { Ok(duration) };
    parse_duration(text).and_then(positive).map_err(|error| mistake(span, error.to_string()))
}

//! The words, numbers and strings of a query.

use winnow::ascii::{digit1, multispace0};
use winnow::combinator::{alt, not, opt, repeat};
use winnow::error::{ErrMode, ParserError};
use winnow::prelude::*;
use winnow::stream::{LocatingSlice, Location, Stateful};
use winnow::token::{any, none_of, one_of, take_till, take_while};

use super::TextSpan;
use crate::query::QueryError;
use crate::records::{DurationError, Period, Text, Value};

/// The rest of the text, with its position and the usage of the limits.
pub(super) type ParserInput<'a> = Stateful<LocatingSlice<&'a str>, LimitUsage>;
pub(super) type ParseFailure = ErrMode<SyntaxError>;
pub(super) type ParseResult<T> = Result<T, ParseFailure>;

/// What an error adds where a minus sign was probably meant to subtract.
pub const SUBTRACTION_HINT: &str = "; to subtract, put spaces on both sides, as in `a - 1`";

/// What the query has used of its limits.
#[derive(Debug, Default)]
pub(super) struct LimitUsage {
    pub depth: usize,
    pub operators: usize,
}

/// The error of the parsers. It holds nothing while they only backtrack, and a message once they give up.
#[derive(Debug)]
pub(super) struct SyntaxError(pub Option<QueryError>);

impl<'a> ParserError<ParserInput<'a>> for SyntaxError {
    type Inner = Self;

    fn from_input(_: &ParserInput<'a>) -> Self {
        Self(None)
    }

    fn into_inner(self) -> Result<Self, Self> {
        Ok(self)
    }
}

/// Makes a failure from which the parser does not backtrack.
pub(super) fn syntax_error(span: TextSpan, reason: impl Into<String>) -> ParseFailure {
    ErrMode::Cut(SyntaxError(Some(QueryError::new(span, reason))))
}

/// Makes the failure that says what was expected at this place, and what was found.
pub(super) fn expected(what: &str, input: &ParserInput<'_>) -> ParseFailure {
    let at = input.current_token_start();
    match input.chars().next() {
        Some(found) => {
            let hint = match found {
                '[' => "; for an element, write `.nth(0)`",
                '-' => SUBTRACTION_HINT,
                _ if found.is_alphanumeric() || "@$#%".contains(found) => {
                    "; a field with such a name needs quotes, as in `.'größe 2'`"
                }
                _ => "",
            };
            syntax_error(at..at + found.len_utf8(), format!("expected {what}, found {found:?}{hint}"))
        }
        None => syntax_error(at..at, format!("expected {what}, but the query ends")),
    }
}

/// Makes it an error for the parser not to match.
pub(super) fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<ParserInput<'a>, T, ParseFailure>,
) -> impl Parser<ParserInput<'a>, T, ParseFailure> {
    move |input: &mut ParserInput<'a>| opt(parser.by_ref()).parse_next(input)?.ok_or_else(|| expected(what, input))
}

pub(super) fn space<'a>(input: &mut ParserInput<'a>) -> ParseResult<&'a str> {
    multispace0(input)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// Parses the name of a field, an operator or an argument.
pub(super) fn name<'a>(input: &mut ParserInput<'a>) -> ParseResult<&'a str> {
    (one_of(('A'..='Z', 'a'..='z', '_')), take_while(0.., is_in_name), opt('?')).take().parse_next(input)
}

/// Parses this whole word, unless it is the name of an argument.
pub(super) fn keyword<'a>(word: &'static str) -> impl Parser<ParserInput<'a>, (), ParseFailure> {
    (name.verify(move |name: &str| name == word), not((space, ':'))).void()
}

/// Parses the pattern for topics.
pub(super) fn glob<'a>(input: &mut ParserInput<'a>) -> ParseResult<&'a str> {
    take_while(1.., |c| is_in_name(c) || matches!(c, ':' | '*' | '/')).parse_next(input)
}

/// Parses a string: literal text in single quotes, or a JSON string in double quotes.
pub(super) fn string(input: &mut ParserInput<'_>) -> ParseResult<Text> {
    let start = input.current_token_start();
    let escaped = repeat::<_, _, (), _, _>(0.., alt((('\\', any).void(), none_of(['"', '\\']).void())));
    let opened = alt((('\'', take_till(0.., '\''), opt('\'')).map(|s| s.2), ('"', escaped, opt('"')).map(|s| s.2)));
    let ((closing, text), span) = opened.with_taken().with_span().parse_next(input)?;
    match closing {
        None => Err(syntax_error(start..start + 1, "this quote is not closed")),
        Some('\'') => Ok(text[1..text.len() - 1].into()),
        Some(_) => serde_json::from_str::<String>(text).map(Text::from).map_err(|_| {
            syntax_error(span, "this is not a JSON string; in single quotes, a backslash needs no escaping")
        }),
    }
}

/// Parses the text of a number.
fn numeral<'a>(input: &mut ParserInput<'a>) -> ParseResult<&'a str> {
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    (opt('-'), digit1, opt(('.', digit1)), opt(exponent)).take().parse_next(input)
}

/// Parses a number, and refuses one that has a unit.
pub(super) fn number(input: &mut ParserInput<'_>) -> ParseResult<Value> {
    let ((text, unit), span) = (numeral, opt(name)).with_span().parse_next(input)?;
    match unit {
        Some(_) => Err(syntax_error(span, "expected a number; a duration has to be an argument of its own")),
        None => Value::parse_number(text)
            .filter(|number| number.as_number().is_some())
            .ok_or_else(|| syntax_error(span, "this is not a JSON number, or it is too large")),
    }
}

/// Parses a duration, or a number of weeks or months, that is longer than zero.
pub(super) fn period(input: &mut ParserInput<'_>) -> ParseResult<Period> {
    let (text, span) = (numeral, name).take().with_span().parse_next(input)?;
    let positive = |period: Period| if period.is_zero() { Err(DurationError::NotWhole.into()) } else { Ok(period) };
    text.parse().and_then(positive).map_err(|error| syntax_error(span, error.to_string()))
}

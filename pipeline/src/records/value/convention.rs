//! Numbers as people write them: with a decimal point or comma, grouped digits, a currency, or brackets for a loss.

use std::net::Ipv4Addr;

use super::exact::split_digits;
use super::{Currency, Exact, NoNumber, Quantity};
use crate::records::Decimal;

/// What is known of how a table writes numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    Given(Decimal),
    /// The decimal mark is taken to be a point.
    Points,
    /// A cell has shown that the decimal mark is a comma.
    Commas,
    /// Semicolons separate the cells, so either may be meant, and no cell has shown which.
    Open,
}

/// A number that was read from text.
pub struct Written {
    pub quantity: Quantity,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// The text says no more than the number does, as `-2.5`.
    Plain,
    /// The text is an amount with some formatting, as `($1,200.50)`.
    Formatted,
    /// The text may as well be a code, as `007`, `+4930123` and `0E8`.
    Code,
}

/// The texts that stand for a missing value, in any letter case.
const MISSING: &[&str] = &["", "n/a", "#n/a", "na", "n.a.", "nan", "null", "nil", "none", "\\n", "-", "--", "–", "—"];

pub fn is_missing(text: &str) -> bool {
    let text = text.trim();
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text))
}

impl Convention {
    pub fn of(decimal: Option<Decimal>, separator: u8) -> Self {
        decimal.map_or(if separator == b';' { Self::Open } else { Self::Points }, Self::Given)
    }

    /// Settles an open convention, if the text is a number that shows its decimal mark beyond doubt.
    #[inline]
    pub fn observe(&mut self, text: &str) {
        if *self == Self::Open
            && text.contains(['.', ','])
            && let Some(Affixes { body, .. }) = Affixes::of(text)
        {
            match (Body::of(body, '.'), Body::of(body, ',')) {
                (Some(number), None) if !number.fraction.is_empty() => *self = Self::Points,
                (None, Some(number)) if !number.fraction.is_empty() => *self = Self::Commas,
                _ => {}
            }
        }
    }

    #[inline]
    pub(super) fn read(self, text: &str) -> Result<Written, NoNumber> {
        match self.read_short(text.as_bytes()) {
            Some(exact) => Ok(Written { quantity: exact.into(), style: Style::Plain }),
            None => self.read_any(text),
        }
    }

    /// Reads what most numbers are: a few digits, with no more than a minus sign and the expected decimal mark.
    #[inline]
    fn read_short(self, text: &[u8]) -> Option<Exact> {
        let mark = match self {
            Self::Points | Self::Given(Decimal::Point | Decimal::Plain) => b'.',
            Self::Commas | Self::Given(Decimal::Comma) => b',',
            Self::Open => return None,
        };
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if matches!(unsigned, [] | [b'0', b'0'..=b'9', ..]) || unsigned.len() > 18 {
            return None;
        }
        let (mut size, mut places) = (0, 0);
        for (index, &byte) in unsigned.iter().enumerate() {
            if byte.is_ascii_digit() {
                size = size * 10 + i64::from(byte - b'0');
            } else if byte == mark && places == 0 && index + 1 < unsigned.len() {
                places = unsigned.len() - index - 1;
            } else {
                return None;
            }
        }
        Some(Exact::with_places(if unsigned.len() < text.len() { -size } else { size }, places))
    }

    fn read_any(self, text: &str) -> Result<Written, NoNumber> {
        let Some(affixes) = Affixes::of(text) else {
            return Err(if is_missing(text) { NoNumber::Missing } else { NoNumber::Text });
        };
        let body = self.choose(affixes.body, affixes.currency)?;
        let exponent = body.exponent.map_or(Ok(0), str::parse).map_err(|_| NoNumber::Text)?;
        let is_negative = matches!(affixes.sign, Sign::Minus | Sign::Brackets);
        let exact = Exact::of_parts(is_negative, body.whole, body.fraction, exponent).ok_or(NoNumber::Text)?;

        let is_grouping_known = matches!(self, Self::Given(_)) || self == Self::Commas && !body.fraction.is_empty();
        let style = if affixes.currency.is_some() || affixes.sign == Sign::Brackets {
            Style::Formatted
        } else if body.may_be_code() || affixes.sign == Sign::Plus {
            Style::Code
        } else if body.is_grouped && !is_grouping_known {
            Style::Formatted
        } else {
            Style::Plain
        };
        Ok(Written { quantity: Quantity { exact, currency: affixes.currency }, style })
    }

    /// Chooses between the readings with a decimal point and with a decimal comma.
    fn choose(self, text: &str, currency: Option<Currency>) -> Result<Body<'_>, NoNumber> {
        let (with_point, with_comma) = (Body::of(text, '.'), Body::of(text, ','));
        let has_comma = text.contains(',');
        let chosen = match (self, &with_point, &with_comma) {
            (Self::Given(Decimal::Plain), ..) => with_point.filter(|body| !body.is_grouped),
            (Self::Given(Decimal::Comma), ..) => with_comma,
            (Self::Given(Decimal::Point), ..) | (_, _, None) => with_point,
            _ if !has_comma && !text.contains('.') => with_point,
            (Self::Commas | Self::Open, None, _) => with_comma,
            (Self::Commas, ..) if has_comma => with_comma,
            (Self::Points, Some(_), _) if currency.map_or(!has_comma, Currency::has_decimal_point) => with_point,
            _ => return Err(NoNumber::Ambiguous),
        };
        chosen.ok_or(NoNumber::Text)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    Plus,
    Minus,
    Brackets,
}

/// A number's digits, and what the text around them says.
struct Affixes<'a> {
    sign: Sign,
    currency: Option<Currency>,
    body: &'a str,
}

impl<'a> Affixes<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let first_digit = text.bytes().position(|byte| byte.is_ascii_digit())?;
        let start = first_digit - usize::from(text[..first_digit].ends_with(['.', ',']));
        let end = text.bytes().rposition(|byte| byte.is_ascii_digit())? + 1;
        let (before, body, after) = (&text[..start], &text[start..end], &text[end..]);
        if body.bytes().any(|byte| matches!(byte, b':' | b'/')) {
            return None;
        }

        let is_sign = |c: char| matches!(c, '+' | '-' | '−' | '(' | ')');
        let (mut leading, mut trailing) = (before.matches(is_sign), after.matches(is_sign));
        let sign = match (leading.next(), trailing.next(), leading.next().or(trailing.next())) {
            (None, None, None) => Sign::None,
            (Some("+"), None, None) => Sign::Plus,
            (Some("-" | "−"), None, None) => Sign::Minus,
            (Some("("), Some(")"), None) => Sign::Brackets,
            _ => return None,
        };
        let currency = match [before, after].map(|affix| affix.trim_matches(|c: char| is_sign(c) || c.is_whitespace()))
        {
            ["", ""] => None,
            [name, ""] | ["", name] => Some(Currency::named(name)?),
            _ => return None,
        };
        Some(Self { sign, currency, body })
    }
}

/// A number without its sign and currency, as it reads with one of the decimal marks.
struct Body<'a> {
    /// The digits before the mark, with any separators between their groups.
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<&'a str>,
    is_grouped: bool,
}

impl<'a> Body<'a> {
    fn of(text: &'a str, mark: char) -> Option<Self> {
        let (mantissa, exponent) = match text.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, Some(exponent)),
            None => (text, None),
        };
        let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
        let is_grouped = !is_digits(whole);
        let is_valid = is_digits(fraction) && (!is_grouped || has_valid_groups(whole));
        is_valid.then_some(Self { whole, fraction, exponent, is_grouped })
    }

    /// Whether it has zeros in front, or an `E` between digits alone. Programs write a sign or a fraction with theirs.
    fn may_be_code(&self) -> bool {
        let is_padded = self.whole.len() > 1 && self.whole.starts_with('0');
        is_padded || self.fraction.is_empty() && self.exponent.is_some_and(is_digits)
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether one separator divides the digits into thousands, or into lakhs and crores as in `12,34,567`.
fn has_valid_groups(whole: &str) -> bool {
    let (first, rest) = split_digits(whole);
    let Some(separator @ (',' | '.' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}')) = rest.chars().next() else {
        return false;
    };
    let has_length = |group: &str, length| group.len() == length && is_digits(group);
    let mut groups = rest.split(separator).skip(1).collect::<Vec<_>>();
    let ends_in_thousand = groups.pop().is_some_and(|last| has_length(last, 3));
    let all_have_length = |length| groups.iter().all(|group| has_length(group, length));
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && ends_in_thousand
        && (all_have_length(3) || separator == ',' && all_have_length(2))
        && whole.parse::<Ipv4Addr>().is_err()
}

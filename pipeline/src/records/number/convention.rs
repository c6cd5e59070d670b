//! Numbers as people write them: with a decimal point or comma, grouped digits, a currency, or brackets for a loss.

use std::net::Ipv4Addr;
use std::str::FromStr;

use super::exact::split_digits;
use super::{Currency, Exact, ExactAmount, NotANumber};
use crate::records::UnknownChoice;

/// How a table writes its numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    /// `1234.5` and `1,234.5`.
    Point,
    /// `1234,5` and `1.234,5`.
    Comma,
    /// `1234.5` alone, so a cell with a comma is text.
    Plain,
}

impl FromStr for Decimal {
    type Err = UnknownChoice;

    fn from_str(text: &str) -> Result<Self, UnknownChoice> {
        match &*text.to_lowercase() {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            "plain" => Ok(Self::Plain),
            _ => Err(UnknownChoice("point, comma, plain")),
        }
    }
}

/// What is known about how a table writes its numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    /// The user has said how.
    Explicit(Decimal),
    /// The decimal mark is taken to be a point.
    Points,
    /// A cell has shown that the decimal mark is a comma.
    Commas,
    /// Semicolons separate the cells, so either may be meant, and no cell has shown which.
    Undecided,
}

/// A number that was read from text.
pub struct ParsedNumber {
    pub quantity: ExactAmount,
    pub style: NumberStyle,
}

/// How much the text of a number says beyond its value.
#[derive(Clone, Copy, PartialEq)]
pub enum NumberStyle {
    /// The text says no more than the number does, as `-2.5`.
    Plain,
    /// The text is an amount with some formatting, as `($1,200.50)`.
    Formatted,
    /// The text may as well be a code, as `007`, `+4930123` and `0E8`.
    Code,
}

/// The texts that stand for a missing value, in any letter case.
const MISSING: &[&str] = &["", "n/a", "#n/a", "na", "n.a.", "nan", "null", "nil", "none", "\\n", "-", "--", "–", "—"];

/// Returns whether the text stands for a missing value, as `n/a` does.
pub fn is_missing(text: &str) -> bool {
    let text = text.trim();
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(text))
}

impl Convention {
    /// Returns the convention that a table starts with, given the user's setting and the separator of its cells.
    pub fn of(decimal: Option<Decimal>, separator: u8) -> Self {
        match decimal {
            Some(decimal) => Self::Explicit(decimal),
            None if separator == b';' => Self::Undecided,
            None => Self::Points,
        }
    }

    /// Settles an undecided convention, if the text is a number that shows its decimal mark beyond doubt.
    #[inline(always)]
    pub fn observe(&mut self, text: &str) {
        if *self == Self::Undecided {
            self.decide(text);
        }
    }

    fn decide(&mut self, text: &str) {
        if text.contains(['.', ','])
            && let Some(AffixedNumber { body, .. }) = AffixedNumber::of(text)
        {
            match (UnsignedNumber::of(body, '.'), UnsignedNumber::of(body, ',')) {
                (Some(number), None) if !number.fraction.is_empty() => *self = Self::Points,
                (None, Some(number)) if !number.fraction.is_empty() => *self = Self::Commas,
                _ => {}
            }
        }
    }

    /// Reads text as a number in this convention.
    #[inline]
    pub(in crate::records) fn read(self, text: &str) -> Result<ParsedNumber, NotANumber> {
        match self.read_short(text.as_bytes()) {
            Some(exact) => Ok(ParsedNumber { quantity: exact.into(), style: NumberStyle::Plain }),
            None => self.read_any(text),
        }
    }

    /// Reads what most numbers are: a few digits, with no more than a minus sign and the expected decimal mark.
    #[inline]
    fn read_short(self, text: &[u8]) -> Option<Exact> {
        let mark = match self {
            Self::Points | Self::Explicit(Decimal::Point | Decimal::Plain) => b'.',
            Self::Commas | Self::Explicit(Decimal::Comma) => b',',
            Self::Undecided => return None,
        };
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        // A leading zero may mark a code such as `007`, and more than 18 digits may overflow an `i64`.
        if matches!(unsigned, [] | [b'0', b'0'..=b'9', ..]) || unsigned.len() > 18 {
            return None;
        }
        let mut magnitude = 0;
        let mut places = 0;
        for (index, &byte) in unsigned.iter().enumerate() {
            if byte.is_ascii_digit() {
                magnitude = magnitude * 10 + i64::from(byte - b'0');
            } else if byte == mark && places == 0 && index + 1 < unsigned.len() {
                places = unsigned.len() - index - 1;
            } else {
                return None;
            }
        }
        Some(Exact::with_places(if unsigned.len() < text.len() { -magnitude } else { magnitude }, places))
    }

    /// Reads a number with any sign, currency, grouping or exponent.
    fn read_any(self, text: &str) -> Result<ParsedNumber, NotANumber> {
        let Some(affixes) = AffixedNumber::of(text) else {
            return Err(if is_missing(text) { NotANumber::Missing } else { NotANumber::Text });
        };
        let body = self.choose_decimal_mark(affixes.body, affixes.currency)?;
        let exponent = body.exponent.map_or(Ok(0), str::parse).map_err(|_| NotANumber::Text)?;
        let is_negative = matches!(affixes.sign, Sign::Minus | Sign::Brackets);
        let exact = Exact::of_parts(is_negative, body.whole, body.fraction, exponent).ok_or(NotANumber::Text)?;

        let is_grouping_known = matches!(self, Self::Explicit(_)) || self == Self::Commas && !body.fraction.is_empty();
        let style = if affixes.currency.is_some() || affixes.sign == Sign::Brackets {
            NumberStyle::Formatted
        } else if body.may_be_code() || affixes.sign == Sign::Plus {
            NumberStyle::Code
        } else if body.is_grouped && !is_grouping_known {
            NumberStyle::Formatted
        } else {
            NumberStyle::Plain
        };
        Ok(ParsedNumber { quantity: ExactAmount { exact, currency: affixes.currency }, style })
    }

    /// Chooses between the readings with a decimal point and with a decimal comma.
    fn choose_decimal_mark(self, text: &str, currency: Option<Currency>) -> Result<UnsignedNumber<'_>, NotANumber> {
        let with_point = UnsignedNumber::of(text, '.');
        let with_comma = UnsignedNumber::of(text, ',');
        let has_comma = text.contains(',');
        let chosen = match (self, &with_point, &with_comma) {
            // The user's setting decides first. Without one, text that is valid only with a point is read that way.
            (Self::Explicit(Decimal::Plain), ..) => with_point.filter(|body| !body.is_grouped),
            (Self::Explicit(Decimal::Comma), ..) => with_comma,
            (Self::Explicit(Decimal::Point), ..) | (_, _, None) => with_point,
            _ if !has_comma && !text.contains('.') => with_point,
            (Self::Commas | Self::Undecided, None, _) => with_comma,
            (Self::Commas, ..) if has_comma => with_comma,
            // Both readings are valid. `1.234` and `$1,234` are read with a point, but `1,234` and `€1.234` are
            // ambiguous.
            (Self::Points, Some(_), _) if currency.map_or(!has_comma, Currency::has_decimal_point) => with_point,
            _ => return Err(NotANumber::Ambiguous),
        };
        chosen.ok_or(NotANumber::Text)
    }
}

/// How a number's sign is written. Accountants put a negative amount in brackets.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    Plus,
    Minus,
    Brackets,
}

/// A number split into its sign, its currency and its body, which runs from its first digit to its last.
struct AffixedNumber<'a> {
    sign: Sign,
    currency: Option<Currency>,
    body: &'a str,
}

impl<'a> AffixedNumber<'a> {
    /// Splits the text, or returns `None` if anything but a sign and a currency surrounds the digits.
    fn of(text: &'a str) -> Option<Self> {
        let first_digit = text.bytes().position(|byte| byte.is_ascii_digit())?;
        let start = first_digit - usize::from(text[..first_digit].ends_with(['.', ',']));
        let end = text.bytes().rposition(|byte| byte.is_ascii_digit())? + 1;
        let (before, body, after) = (&text[..start], &text[start..end], &text[end..]);
        if body.bytes().any(|byte| matches!(byte, b':' | b'/')) {
            return None;
        }

        let is_sign = |c: char| matches!(c, '+' | '-' | '−' | '(' | ')');
        let mut leading = before.matches(is_sign);
        let mut trailing = after.matches(is_sign);
        let (first_leading, first_trailing) = (leading.next(), trailing.next());
        let surplus = leading.next().or(trailing.next());
        let sign = match (first_leading, first_trailing, surplus) {
            (None, None, None) => Sign::None,
            (Some("+"), None, None) => Sign::Plus,
            (Some("-" | "−"), None, None) => Sign::Minus,
            (Some("("), Some(")"), None) => Sign::Brackets,
            _ => return None,
        };
        let names = [before, after].map(|affix| affix.trim_matches(|c: char| is_sign(c) || c.is_whitespace()));
        let currency = match names {
            ["", ""] => None,
            [name, ""] | ["", name] => Some(Currency::named(name)?),
            _ => return None,
        };
        Some(Self { sign, currency, body })
    }
}

/// A number without its sign and currency, as it reads with one of the decimal marks.
struct UnsignedNumber<'a> {
    /// The digits before the mark, with any separators between their groups.
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<&'a str>,
    /// Whether `whole` has separators between groups of digits.
    is_grouped: bool,
}

impl<'a> UnsignedNumber<'a> {
    /// Reads the text with `mark` as its decimal mark, if it is valid that way.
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

    /// Returns whether the number has leading zeros, or an `E` between digits alone. Programs write an exponent with a
    /// sign or after a fraction.
    fn may_be_code(&self) -> bool {
        let is_padded = self.whole.len() > 1 && self.whole.starts_with('0');
        is_padded || self.fraction.is_empty() && self.exponent.is_some_and(is_digits)
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns whether one separator divides the digits into thousands, or into lakhs and crores as in `12,34,567`.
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
        // An address such as `192.168.100.200` has valid groups, but is no number.
        && whole.parse::<Ipv4Addr>().is_err()
}

//! C's printf, for one value. The `sprintf` crate rounds differently from C and ignores an integer's precision.

use winnow::ascii::{digit0, digit1};
use winnow::combinator::{alt, opt, preceded, repeat};
use winnow::error::EmptyError;
use winnow::prelude::*;
use winnow::token::{any, none_of, take_while};

use crate::query::Unfit;
use crate::query::limits::FORMAT_WIDTH;
use crate::query::unfit::require_number;
use crate::records::{ArithmeticError, Exact, Number, Value};

/// A parsed pattern: one conversion, with the text before and after it.
pub(super) struct PrintfFormat {
    before: String,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: Conversion,
    after: String,
}

/// The conversions `%f`, `%e`, `%d`, `%x` and `%s`.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    Fixed,
    Exponent,
    Decimal,
    Hex,
    Text,
}

/// Parses the literal text around the conversion, in which `%%` is a percent sign.
fn text(input: &mut &str) -> winnow::Result<String, EmptyError> {
    repeat(0.., alt(("%%".value('%'), none_of('%')))).parse_next(input)
}

impl PrintfFormat {
    /// Parses a pattern, or says what is wrong with it.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let flags = take_while(0.., ['-', '+', '0', ' ']);
        let (before, _, flags, width, precision, letter, after) =
            (text, '%', flags, opt(digit1), opt(preceded('.', digit0)), any, text)
                .parse(pattern)
                .map_err(|_| "a format needs exactly one conversion, such as %.2f; for a percent sign, write %%")?;
        let conversion = match letter {
            'f' => Conversion::Fixed,
            'e' => Conversion::Exponent,
            'd' => Conversion::Decimal,
            'x' => Conversion::Hex,
            's' => Conversion::Text,
            _ => return Err(format!("expected a conversion %f, %e, %d, %x or %s, found {letter:?}")),
        };
        let size = |digits: &str| {
            let size =
                if digits.is_empty() { Some(0) } else { digits.parse().ok().filter(|&size| size <= FORMAT_WIDTH) };
            size.ok_or_else(|| format!("a format's width or precision is over the limit of {FORMAT_WIDTH}"))
        };
        let (width, precision) = (size(width.unwrap_or_default())?, precision.map(size).transpose()?);
        Ok(Self { before, flags: flags.into(), width, precision, conversion, after })
    }

    /// Formats a value by the pattern.
    pub fn apply(&self, value: &Value) -> Result<String, Unfit> {
        let Self { before, width, precision, conversion, after, .. } = self;
        let has = |flag| self.flags.contains(flag);
        let body = self.body(value)?;
        let sign = match conversion {
            Conversion::Hex | Conversion::Text => "",
            _ if require_number(value)?.exact.compare(&Exact::default()).is_lt() => "-",
            _ if has('+') => "+",
            _ if has(' ') => " ",
            _ => "",
        };
        let takes_zeros = match conversion {
            Conversion::Fixed | Conversion::Exponent => true,
            Conversion::Decimal | Conversion::Hex => precision.is_none(),
            Conversion::Text => false,
        };
        let room = width.saturating_sub(sign.len());
        Ok(if has('-') {
            format!("{before}{sign}{body:<room$}{after}")
        } else if has('0') && takes_zeros {
            format!("{before}{sign}{body:0>room$}{after}")
        } else {
            format!("{before}{:>width$}{after}", [sign, &body].concat())
        })
    }

    /// Formats the value without its sign and its padding.
    fn body(&self, value: &Value) -> Result<String, Unfit> {
        // As in C, the default precision is six places.
        let places = self.precision.unwrap_or(6);
        let digits = match self.conversion {
            Conversion::Text => return Ok(value.text().chars().take(self.precision.unwrap_or(usize::MAX)).collect()),
            Conversion::Fixed => return fixed(&require_number(value)?.exact, places),
            Conversion::Exponent => {
                let printed = format!("{:.places$e}", require_number(value)?.exact.nearest()?.as_f64().abs());
                let (mantissa, exponent) = printed.split_once('e').unwrap_or_default();
                return Ok(format!("{mantissa}e{:+03}", exponent.parse().unwrap_or(0)));
            }
            Conversion::Decimal => match require_number(value)?.exact {
                whole if whole.digits().is_whole() => fixed(&whole, 0)?,
                _ => return Err(Unfit::expected("a whole number", value)),
            },
            Conversion::Hex => match require_number(value)?.exact.as_number().and_then(Number::as_i128) {
                Some(whole @ 0..) => format!("{whole:x}"),
                _ => return Err(Unfit::expected("a whole number from 0 to 2^64 - 1", value)),
            },
        };
        // For an integer, the precision is the least number of digits.
        Ok(format!("{:0>1$}", digits.trim_start_matches('0'), self.precision.unwrap_or(1)))
    }
}

/// Writes the number without its sign. One that a double holds is rounded as in C, and any other keeps its digits.
fn fixed(number: &Exact, places: usize) -> Result<String, Unfit> {
    match number.as_number().map(|number| number.as_f64().abs()) {
        // A double is exact to 15 digits, so a larger number is written from its decimal digits.
        Some(double) if double < 1e15 => Ok(format!("{double:.places$}")),
        _ => Ok(number.digits().unsigned_with_places(places).ok_or(ArithmeticError::TooManyDigits)?),
    }
}

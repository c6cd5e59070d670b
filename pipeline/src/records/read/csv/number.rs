//! Which cells are numbers.

use std::net::Ipv4Addr;

use crate::records::{Decimal, Number};

pub(super) enum Reading {
    Number(Number),
    Text,
    /// A number in some convention that the table is not known to follow.
    Doubtful,
}

/// What is known of how a table writes numbers.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    Given(Decimal),
    Points,
    Commas,
    /// Semicolons separate the cells, so either may be meant, and no cell has shown which.
    Open,
}

impl Convention {
    pub fn of(decimal: Option<Decimal>, separator: u8) -> Self {
        decimal.map_or(if separator == b';' { Self::Open } else { Self::Points }, Self::Given)
    }

    /// The first cell that can be read in only one way settles an open convention.
    pub fn read(&mut self, cell: &str) -> Reading {
        let is_numeric = |c: char| matches!(c, '0'..='9' | '-' | '−' | '.');
        if !cell.starts_with(is_numeric) {
            return Reading::Text;
        }
        let certain = |number: Option<Number>| number.map_or(Reading::Text, Reading::Number);
        match *self {
            Self::Given(Decimal::Plain) => certain(ungrouped(cell, '.')),
            Self::Given(Decimal::Point) => certain(ungrouped(cell, '.').or_else(|| grouped(cell, '.'))),
            Self::Given(Decimal::Comma) => certain(ungrouped(cell, ',').or_else(|| grouped(cell, ','))),
            _ if cell.contains(',') => self.infer(cell, Self::Commas, ',', '.'),
            Self::Points => certain(ungrouped(cell, '.')),
            _ if cell.contains('.') => self.infer(cell, Self::Points, '.', ','),
            _ => certain(ungrouped(cell, '.')),
        }
    }

    fn infer(&mut self, cell: &str, shown: Self, mark: char, other: char) -> Reading {
        let is_grouped = grouped(cell, other).is_some();
        let number = ungrouped(cell, mark).or_else(|| grouped(cell, mark).filter(|_| cell.contains(mark)));
        if *self == Self::Open && number.is_some() && !is_grouped {
            *self = shown;
        }
        match number {
            Some(number) if *self == shown || mark == '.' && !is_grouped => Reading::Number(number),
            None if !is_grouped => Reading::Text,
            _ => Reading::Doubtful,
        }
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    ungrouped(cell, '.').or_else(|| ungrouped(cell, ',')).is_some()
}

fn unsigned(cell: &str) -> &str {
    cell.strip_prefix(['-', '−']).unwrap_or(cell)
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number with separators between its thousands, which are anything but the decimal mark.
fn grouped(cell: &str, mark: char) -> Option<Number> {
    let whole = unsigned(cell).split(mark).next()?;
    let separator = whole.chars().find(|c| matches!(c, ',' | '.' | '\'' | ' ' | '\u{a0}' | '\u{202f}'))?;
    let mut groups = whole.split(separator);
    let is_grouped = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && is_digits(first))
        && groups.all(|group| group.len() == 3 && is_digits(group))
        && cell.parse::<Ipv4Addr>().is_err();
    is_grouped.then(|| ungrouped(&cell.replacen(separator, "", whole.matches(separator).count()), mark)).flatten()
}

/// A number as JSON writes it, or with no digit before its mark, unless it has more digits than we can keep.
fn ungrouped(cell: &str, mark: char) -> Option<Number> {
    let magnitude = unsigned(cell);
    let (mantissa, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, ""));
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let ends_in_digit = |text: &str| text.ends_with(|c: char| c.is_ascii_digit());
    let is_padded = whole.len() > 1 && whole.starts_with('0');
    if is_padded || !is_digits(whole) || !is_digits(fraction) || !ends_in_digit(mantissa) || !ends_in_digit(cell) {
        return None;
    }
    let is_negative = magnitude.len() < cell.len();
    if exponent.is_empty() && fraction.bytes().all(|digit| digit == b'0') && !whole.is_empty() {
        let whole: u64 = whole.parse().ok()?;
        return if is_negative { 0i64.checked_sub_unsigned(whole).map(Number::from) } else { Some(whole.into()) };
    }
    let double: f64 = if mark == '.' { magnitude.parse() } else { magnitude.replace(mark, ".").parse() }.ok()?;
    let is_kept =
        whole.len() + fraction.len() <= 15 && double.is_normal() || keeps(double, &[whole, fraction].concat());
    Number::from_f64(if is_negative { -double } else { double }).filter(|_| is_kept)
}

/// Whether the double prints as these digits again.
fn keeps(double: f64, digits: &str) -> bool {
    let digits = digits.trim_matches('0');
    let printed = |precision| format!("{double:.precision$e}").replace('.', "");
    digits.len() <= 40 && digits.len().checked_sub(1).is_none_or(|precision| printed(precision).starts_with(digits))
}

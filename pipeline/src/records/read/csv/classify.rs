//! Tells a header, a row of units and a record apart by what their cells look like.
//!
//! Only the next row is compared, because a live pipe may not have sent any other.

use std::iter;

use crate::records::{Convention, Decimal, Value};

/// What a cell's text looks like.
#[derive(Clone, Copy, PartialEq)]
enum CellContent {
    /// The cell is empty, or says that a value is missing.
    Missing,
    Text,
    /// A number, which may have a currency or a percent sign.
    Number,
    /// A number that could be a year.
    Year,
    /// A date or a time of day.
    Time,
    /// A truth value, an e-mail address or a URL.
    OtherValue,
}

impl CellContent {
    fn of(cell: &str) -> Self {
        let is_any = |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
        let trimmed = cell.trim_matches(|c: char| !c.is_alphanumeric());
        let has_only_digits_and = |others: &str| {
            trimmed.starts_with(|c: char| c.is_ascii_digit())
                && trimmed.chars().all(|c| c.is_ascii_digit() || others.contains(c))
        };
        if trimmed.is_empty() || is_missing(cell) {
            Self::Missing
        } else if cell.parse().is_ok_and(|year: u16| (1800..=2100).contains(&year)) {
            Self::Year
        } else if is_number(trimmed) || has_only_digits_and(".,' \u{a0}\u{202f}") {
            Self::Number
        } else if has_only_digits_and("-/:.+ TZ") && (trimmed.contains(':') || trimmed.matches(['-', '/']).count() >= 2)
        {
            Self::Time
        } else if is_any(&["true", "false"])
            || cell.contains("://")
            || cell.contains('@') && trimmed.contains('.') && !cell.starts_with('@')
        {
            Self::OtherValue
        } else {
            Self::Text
        }
    }

    /// Returns whether the content is typical of a record, and not of a header.
    fn is_value(self) -> bool {
        !matches!(self, Self::Missing | Self::Text)
    }
}

/// Returns whether the text is a plain number, with either decimal mark.
pub(super) fn is_number(text: &str) -> bool {
    [Decimal::Plain, Decimal::Comma].into_iter().any(|decimal| match Value::cell(text, Convention::Explicit(decimal)) {
        Value::Cell(cell) => cell.plain_number().is_some(),
        _ => false,
    })
}

fn is_missing(cell: &str) -> bool {
    matches!(Value::cell(cell, Convention::Points), Value::Cell(cell) if cell.is_missing())
}

/// Pairs each cell of a row with the one below it, which is empty if there is none.
fn pair_with_below<'a>(row: &'a [String], below: &'a [String]) -> impl Iterator<Item = (&'a str, &'a str)> {
    row.iter().map(String::as_str).zip(below.iter().map(String::as_str).chain(iter::repeat("")))
}

/// Returns whether the row that should be the header is rather a record. It is if it has values and no text, or if more
/// of its cells look like data than like names when each is compared with the cell below it.
pub(super) fn looks_like_data(row: &[String], below: &[String]) -> bool {
    // A wide table has a column for each of several years, in their order.
    let years: Vec<_> = row.iter().filter(|cell| CellContent::of(cell) == CellContent::Year).collect();
    let has_year_columns = years.len() > 1 && (years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b));
    let mut header_votes = 0;
    let mut data_votes = 0;
    for (cell, under) in pair_with_below(row, below) {
        match (CellContent::of(cell), CellContent::of(under)) {
            (CellContent::Missing, kind) if kind.is_value() && cell.to_lowercase().ends_with("n/a") => data_votes += 1,
            (CellContent::Missing, _) => {}
            (CellContent::Text, kind) if kind.is_value() => header_votes += 1,
            (CellContent::Text, _) if cell == under && row.len() > 1 => data_votes += 1,
            (CellContent::Text, _) => {}
            (CellContent::Year, CellContent::Number | CellContent::Missing) if has_year_columns => header_votes += 1,
            (CellContent::Time, CellContent::Number) => header_votes += 1,
            _ => data_votes += 1,
        }
    }
    let has_only_values = row.iter().any(|cell| CellContent::of(cell).is_value())
        && row.iter().all(|cell| CellContent::of(cell) != CellContent::Text);
    has_only_values || data_votes > header_votes
}

/// How sure it is that the row under the header gives the columns' units.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum UnitsLikelihood {
    /// Every cell that is filled is a unit, and none stands above text.
    Certain,
    /// A unit stands above a value, but other cells could belong to a record.
    Likely,
    /// Words that we do not know stand above values.
    Possible,
}

/// Returns whether the row has no value, and at least half of its filled cells are units. Such a row cannot be judged
/// until the next one has come.
pub(super) fn may_be_units(row: &[String]) -> bool {
    let filled = row.iter().filter(|cell| !cell.is_empty()).count();
    let units = row.iter().filter(|cell| is_unit(cell) || row.len() > 1 && is_dash(cell)).count();
    has_no_value(row) && units > 0 && 2 * units >= filled
}

/// Judges the row under the header by the next one. `None` means that it is a record.
pub(super) fn units(row: &[String], below: &[String]) -> Option<UnitsLikelihood> {
    if !has_no_value(row) {
        return None;
    }
    let above_values: Vec<_> = pair_with_below(row, below)
        .filter(|(_, under)| CellContent::of(under).is_value())
        .map(|(cell, _)| cell)
        .collect();
    let has_only_units = pair_with_below(row, below).all(|(cell, under)| {
        cell.is_empty() || is_dash(cell) || is_unit(cell) && CellContent::of(under) != CellContent::Text
    });
    if may_be_units(row) && has_only_units && above_values.iter().any(|cell| !cell.is_empty()) {
        Some(UnitsLikelihood::Certain)
    } else if may_be_units(row) && above_values.iter().any(|cell| is_unit(cell)) {
        Some(UnitsLikelihood::Likely)
    } else if above_values.iter().any(|cell| CellContent::of(cell) == CellContent::Text) {
        Some(UnitsLikelihood::Possible)
    } else {
        None
    }
}

/// Returns whether the cells could all be the names of columns, rather than values, missing values or units.
pub(super) fn are_names(row: &[String]) -> bool {
    row.iter().all(|cell| CellContent::of(cell) == CellContent::Text) && !may_be_units(row)
}

/// Returns whether every cell is text or missing, so that none is a number, a time or another typical value.
fn has_no_value(row: &[String]) -> bool {
    !row.iter().any(|cell| CellContent::of(cell).is_value())
}

/// Returns whether the cell is a dash, which a row of units has for a column without a unit.
fn is_dash(cell: &str) -> bool {
    matches!(cell, "-" | "--" | "–" | "—")
}

/// The units of one letter, in which the case matters.
const UNIT_LETTERS: &str = "dghlmstABCFJKLNVW";

/// Longer units, and the other words that such a row has for a column's type or format.
const UNIT_WORDS: &str = "unit units count pcs percent pct ppm ppb \
    nm um µm mm cm km in ft mi meter meters metre metres inches feet miles ha ml gal \
    ug µg mg kg lb lbs oz grams tons tonnes mol mmol \
    ns us µs ms sec seconds min minutes hr hours day days yr year years utc gmt \
    deg degc degf degree degrees celsius kelvin rad north east \
    pa hpa kpa mpa bar mbar psi kn kj kcal kw mw wh kwh mwh mv kv ma hz khz mhz ghz rpm db mph kph knots \
    kb mb gb tb bytes usd eur gbp jpy cny chf cad aud inr \
    yyyy yy dd hh ss int integer float double number string text date datetime bool boolean";

/// Returns whether the cell is in brackets, or is made of known units and their signs, as `kg`, `m/s2`, `°C` and `$`
/// are.
fn is_unit(cell: &str) -> bool {
    let is_in = |open, close| cell.starts_with(open) && cell.ends_with(close);
    if is_in('(', ')') || is_in('[', ']') {
        return true;
    }
    let words: Vec<_> = cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() {
        return cell.contains(['%', '‰', '°', '$', '€', '£', '¥', '₹']);
    }
    let is_known = |word: &&str| match word.len() {
        1 => UNIT_LETTERS.contains(word),
        _ => UNIT_WORDS.split(' ').any(|unit| unit.eq_ignore_ascii_case(word)),
    };
    CellContent::of(cell) == CellContent::Text && words.iter().all(is_known)
}

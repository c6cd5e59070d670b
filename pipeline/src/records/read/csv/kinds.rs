//! Tells a header, a row of units and a record apart by what their cells look like.
//!
//! Only the next row is compared, because a live pipe may not have sent any other.

use std::iter;

use super::number::is_number;
use crate::records::{Convention, Value};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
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

impl Kind {
    fn of(cell: &str) -> Self {
        let is_any = |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
        let core = cell.trim_matches(|c: char| !c.is_alphanumeric());
        let has_only_digits_and = |others: &str| {
            core.starts_with(|c: char| c.is_ascii_digit())
                && core.chars().all(|c| c.is_ascii_digit() || others.contains(c))
        };
        if core.is_empty() || is_missing(cell) {
            Self::Missing
        } else if cell.parse().is_ok_and(|year: u16| (1800..=2100).contains(&year)) {
            Self::Year
        } else if is_number(core) || has_only_digits_and(".,' \u{a0}\u{202f}") {
            Self::Number
        } else if has_only_digits_and("-/:.+ TZ") && (core.contains(':') || core.matches(['-', '/']).count() >= 2) {
            Self::Time
        } else if is_any(&["true", "false"])
            || cell.contains("://")
            || cell.contains('@') && core.contains('.') && !cell.starts_with('@')
        {
            Self::OtherValue
        } else {
            Self::Text
        }
    }

    fn is_value(self) -> bool {
        !matches!(self, Self::Missing | Self::Text)
    }
}

fn is_missing(cell: &str) -> bool {
    matches!(Value::cell(cell, Convention::Points), Value::Cell(cell) if cell.is_missing())
}

/// Each cell of a row with the one below it, which is empty if there is none.
fn columns<'a>(row: &'a [String], below: &'a [String]) -> impl Iterator<Item = (&'a str, &'a str)> {
    row.iter().map(String::as_str).zip(below.iter().map(String::as_str).chain(iter::repeat("")))
}

/// Whether the row that should be the header is rather a record. Each column votes.
pub(super) fn looks_like_data(row: &[String], below: &[String]) -> bool {
    // A wide table has a column for each of several years, in their order.
    let years = Vec::from_iter(row.iter().filter(|cell| Kind::of(cell) == Kind::Year));
    let has_year_columns = years.len() > 1 && (years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b));
    let (mut for_header, mut for_data) = (0, 0);
    for (cell, under) in columns(row, below) {
        match (Kind::of(cell), Kind::of(under)) {
            (Kind::Missing, kind) if kind.is_value() && cell.to_lowercase().ends_with("n/a") => for_data += 1,
            (Kind::Missing, _) => {}
            (Kind::Text, kind) if kind.is_value() => for_header += 1,
            (Kind::Text, _) if cell == under && row.len() > 1 => for_data += 1,
            (Kind::Text, _) => {}
            (Kind::Year, Kind::Number | Kind::Missing) if has_year_columns => for_header += 1,
            (Kind::Time, Kind::Number) => for_header += 1,
            _ => for_data += 1,
        }
    }
    let has_only_values =
        row.iter().any(|cell| Kind::of(cell).is_value()) && row.iter().all(|cell| Kind::of(cell) != Kind::Text);
    has_only_values || for_data > for_header
}

/// How sure it is that the row under the header gives the columns' units.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Units {
    /// Every cell that is filled is a unit, and none stands above text.
    Certain,
    /// A unit stands above a value, but other cells could belong to a record.
    Likely,
    /// Words that we do not know stand above values.
    Possible,
}

/// Whether the row has no value, and at least half of its filled cells are units. Such a row waits for the next one.
pub(super) fn may_be_units(row: &[String]) -> bool {
    let filled = row.iter().filter(|cell| !cell.is_empty()).count();
    let units = row.iter().filter(|cell| is_unit(cell) || row.len() > 1 && is_dash(cell)).count();
    has_no_value(row) && units > 0 && 2 * units >= filled
}

/// Judges the row under the header by the next one. `None` means that it is a record.
pub(super) fn units(row: &[String], below: &[String]) -> Option<Units> {
    if !has_no_value(row) {
        return None;
    }
    let above_values =
        Vec::from_iter(columns(row, below).filter(|(_, under)| Kind::of(under).is_value()).map(|(cell, _)| cell));
    let has_only_units = columns(row, below)
        .all(|(cell, under)| cell.is_empty() || is_dash(cell) || is_unit(cell) && Kind::of(under) != Kind::Text);
    if may_be_units(row) && has_only_units && above_values.iter().any(|cell| !cell.is_empty()) {
        Some(Units::Certain)
    } else if may_be_units(row) && above_values.iter().any(|cell| is_unit(cell)) {
        Some(Units::Likely)
    } else if above_values.iter().any(|cell| Kind::of(cell) == Kind::Text) {
        Some(Units::Possible)
    } else {
        None
    }
}

/// Whether the cells could all be the names of columns, rather than values, missing values or units.
pub(super) fn are_names(row: &[String]) -> bool {
    row.iter().all(|cell| Kind::of(cell) == Kind::Text) && !may_be_units(row)
}

fn has_no_value(row: &[String]) -> bool {
    !row.iter().any(|cell| Kind::of(cell).is_value())
}

/// A row of units has a dash for a column that has no unit.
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

/// Whether the cell is in brackets, or is made of known units and their signs, as `kg`, `m/s2`, `°C` and `$` are.
fn is_unit(cell: &str) -> bool {
    let is_in = |open, close| cell.starts_with(open) && cell.ends_with(close);
    if is_in('(', ')') || is_in('[', ']') {
        return true;
    }
    let words = Vec::from_iter(cell.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    if words.is_empty() {
        return cell.contains(['%', '‰', '°', '$', '€', '£', '¥', '₹']);
    }
    let is_known = |word: &&str| match word.len() {
        1 => UNIT_LETTERS.contains(word),
        _ => UNIT_WORDS.split(' ').any(|unit| unit.eq_ignore_ascii_case(word)),
    };
    Kind::of(cell) == Kind::Text && words.iter().all(is_known)
}

//! Decimal numbers of any length, which [`Exact`](super::Exact) falls back on.
//!
//! They are our own because they only have to be compared, added, rounded and printed, and a crate for big numbers
//! would bring four more into every program that reads records.

use std::cmp::Ordering;
use std::fmt;

use crate::records::limits::EXACT_DIGITS;

/// The number `digits × 10^exponent`. Each number has one form, so the derived equality is that of numbers.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Digits {
    is_negative: bool,
    /// The ASCII digits, with no zero at either end. Zero has none.
    digits: String,
    exponent: i64,
}

/// Which of its two neighbours a number is rounded to.
#[derive(Clone, Copy)]
pub enum Rounding {
    /// The nearer neighbour. A half is rounded away from zero.
    Nearest,
    /// The lesser neighbour.
    Down,
    /// The greater neighbour.
    Up,
}

impl Digits {
    /// Makes the number `digits × 10^exponent` of ASCII digits, which may have zeros at either end.
    pub fn new(is_negative: bool, digits: &str, exponent: i64) -> Self {
        let without_trailing = digits.trim_end_matches('0');
        let significant = without_trailing.trim_start_matches('0');
        if significant.is_empty() {
            return Self::default();
        }
        let exponent = exponent + (digits.len() - without_trailing.len()) as i64;
        Self { is_negative, digits: significant.into(), exponent }
    }

    pub fn is_whole(&self) -> bool {
        self.exponent >= 0
    }

    /// Returns the power of ten just above the first digit.
    fn magnitude(&self) -> i64 {
        self.exponent + self.digits.len() as i64
    }

    /// Returns -1, 0 or 1.
    fn sign(&self) -> i8 {
        if self.is_negative { -1 } else { i8::from(!self.digits.is_empty()) }
    }

    /// Returns the digit that counts this power of ten.
    fn digit_at(&self, power: i64) -> i8 {
        let index = usize::try_from(self.magnitude() - 1 - power).ok();
        index.and_then(|index| self.digits.as_bytes().get(index)).map_or(0, |digit| (digit - b'0') as i8)
    }

    /// Compares the numbers without their signs.
    fn compare_absolute(&self, other: &Self) -> Ordering {
        match (self.digits.is_empty(), other.digits.is_empty()) {
            (false, false) => (self.magnitude(), &self.digits).cmp(&(other.magnitude(), &other.digits)),
            _ => self.digits.len().cmp(&other.digits.len()),
        }
    }

    /// Returns the sum, unless it spans more than [`EXACT_DIGITS`].
    pub fn checked_add(&self, other: &Self) -> Option<Self> {
        let (larger, smaller) = if self.compare_absolute(other).is_lt() { (other, self) } else { (self, other) };
        let lowest = larger.exponent.min(smaller.exponent);
        if larger.magnitude() - lowest > EXACT_DIGITS as i64 {
            return None;
        }
        let direction = if larger.is_negative == smaller.is_negative { 1 } else { -1 };
        let mut reversed = Vec::new();
        let mut carry = 0;
        for power in lowest..=larger.magnitude() {
            let column = larger.digit_at(power) + direction * smaller.digit_at(power) + carry;
            reversed.push(char::from(b'0' + column.rem_euclid(10) as u8));
            carry = column.div_euclid(10);
        }
        Some(Self::new(larger.is_negative, &reversed.iter().rev().collect::<String>(), lowest))
    }

    /// Returns the number with the opposite sign.
    pub fn negated(self) -> Self {
        Self { is_negative: self.sign() > 0, ..self }
    }

    /// Rounds to so many decimal places. Returns `None` if that takes more than [`EXACT_DIGITS`].
    pub fn rounded(&self, places: i64, rounding: Rounding) -> Option<Self> {
        let last = -places;
        if self.exponent >= last || self.digits.is_empty() {
            return Some(self.clone());
        }
        let kept = usize::try_from(self.magnitude() - last).unwrap_or(0);
        let truncated = Self::new(self.is_negative, &self.digits[..kept], last);
        let is_away_from_zero = match rounding {
            Rounding::Nearest => self.digit_at(last - 1) >= 5,
            Rounding::Down => self.is_negative,
            Rounding::Up => !self.is_negative,
        };
        if is_away_from_zero { truncated.checked_add(&Self::new(self.is_negative, "1", last)) } else { Some(truncated) }
    }

    /// Writes the number without its sign and with so many decimal places, rounding a half up. Returns `None` if that
    /// takes more than [`EXACT_DIGITS`].
    pub fn unsigned_with_places(&self, places: usize) -> Option<String> {
        let last = -(places as i64);
        // Adding 5 in the first place that is cut off rounds a half up.
        let rounded = Self { is_negative: false, ..self.clone() }.checked_add(&Self::new(false, "5", last - 1))?;
        let mut text = String::new();
        for power in (last..rounded.magnitude().max(1)).rev() {
            if power == -1 {
                text.push('.');
            }
            text.push(char::from(b'0' + rounded.digit_at(power) as u8));
        }
        Some(text)
    }
}

impl Ord for Digits {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_absolute_value =
            if self.is_negative { other.compare_absolute(self) } else { self.compare_absolute(other) };
        self.sign().cmp(&other.sign()).then(by_absolute_value)
    }
}

impl PartialOrd for Digits {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Writes the number as JSON, with an exponent only in place of many zeros.
impl fmt::Display for Digits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A number that needs more zeros than this beside its digits is written with an exponent.
        const MAX_ZEROS: i64 = 40;
        let Self { digits, exponent, .. } = self;
        let sign = if self.is_negative { "-" } else { "" };
        let magnitude = self.magnitude();
        if digits.is_empty() {
            f.write_str("0")
        } else if *exponent > MAX_ZEROS || magnitude < -MAX_ZEROS {
            write!(f, "{sign}{digits}e{exponent}")
        } else if *exponent >= 0 {
            write!(f, "{sign}{digits}{}", "0".repeat(*exponent as usize))
        } else if magnitude <= 0 {
            write!(f, "{sign}0.{}{digits}", "0".repeat(-magnitude as usize))
        } else {
            let (whole, fraction) = digits.split_at(magnitude as usize);
            write!(f, "{sign}{whole}.{fraction}")
        }
    }
}

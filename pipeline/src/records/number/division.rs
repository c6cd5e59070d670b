//! Quotients and remainders of decimals that have up to 38 digits.

use super::exact::{Exact, Scaled};

/// A double holds every integer up to this one exactly.
const GREATEST_SAFE_INTEGER: u128 = 1 << 53;

impl Exact {
    /// Returns the quotient if its digits end, and there are at most 38 of them.
    pub(super) fn exact_quotient(&self, divisor: &Self) -> Option<Self> {
        let (dividend, divisor) = (self.scaled()?, divisor.scaled()?);
        let mut coefficient = dividend.coefficient;
        let mut exponent = dividend.exponent.checked_sub(divisor.exponent)?;
        // The digits end if the dividend cancels all factors of the divisor but twos and fives.
        let (rest, twos) = without_factor(divisor.coefficient, 2);
        let (rest, fives) = without_factor(rest, 5);
        if coefficient.checked_rem(rest)? != 0 {
            return None;
        }
        coefficient /= rest;
        // Dividing by two is multiplying by five tenths, and dividing by five is multiplying by two tenths.
        let tenths = twos.max(fives);
        coefficient = coefficient.checked_mul(2i128.checked_pow(tenths - twos)?)?;
        coefficient = coefficient.checked_mul(5i128.checked_pow(tenths - fives)?)?;
        exponent = exponent.checked_sub_unsigned(tenths)?;
        Some(Self::Scaled(Scaled { coefficient, exponent }))
    }

    /// Returns the double nearest to the quotient, if one division of two doubles gives it.
    pub(super) fn nearest_quotient(&self, divisor: &Self) -> Option<f64> {
        let (dividend, divisor, _) = self.scaled()?.aligned(divisor.scaled()?)?;
        let are_safe = dividend.unsigned_abs().max(divisor.unsigned_abs()) <= GREATEST_SAFE_INTEGER;
        are_safe.then(|| dividend as f64 / divisor as f64)
    }

    /// Returns the remainder, which has the sign of this number. Returns `None` if the two span over 38 digits.
    pub(super) fn remainder(&self, divisor: &Self) -> Option<Self> {
        let (dividend, divisor, exponent) = self.scaled()?.aligned(divisor.scaled()?)?;
        Some(Self::Scaled(Scaled { coefficient: dividend.checked_rem(divisor)?, exponent }))
    }
}

/// Divides a number by a factor as often as that leaves no remainder. Returns the result, and how often that was.
fn without_factor(mut number: i128, factor: i128) -> (i128, u32) {
    let mut count = 0;
    while number != 0 && number % factor == 0 {
        number /= factor;
        count += 1;
    }
    (number, count)
}

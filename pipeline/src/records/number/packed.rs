//! An amount in half the memory, for the totals of which a window or a query may hold millions.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{ArithmeticError, Currency, Exact, ExactAmount};

/// An [`ExactAmount`] that is boxed only if it has more than 18 digits. It is saved as an `ExactAmount` is.
#[derive(Clone)]
pub enum PackedAmount {
    /// The number `coefficient × 10^-places`.
    Short {
        coefficient: i64,
        places: u8,
        currency: Option<Currency>,
    },
    Long(Box<ExactAmount>),
}

const _: () = assert!(size_of::<PackedAmount>() <= 16);

impl Default for PackedAmount {
    fn default() -> Self {
        Self::Short { coefficient: 0, places: 0, currency: None }
    }
}

impl From<ExactAmount> for PackedAmount {
    #[inline(always)]
    fn from(amount: ExactAmount) -> Self {
        match amount.exact.as_short_decimal() {
            Some((coefficient, places)) => Self::Short { coefficient, places, currency: amount.currency },
            None => Self::Long(Box::new(amount)),
        }
    }
}

impl PackedAmount {
    #[inline]
    pub fn unpack(&self) -> ExactAmount {
        match *self {
            Self::Short { coefficient, places, currency } => {
                ExactAmount { exact: Exact::with_places(coefficient, places.into()), currency }
            }
            Self::Long(ref amount) => ExactAmount::clone(amount),
        }
    }

    /// Whether the amount is zero, and has no currency.
    #[inline]
    pub fn is_plain_zero(&self) -> bool {
        match self {
            Self::Short { coefficient, currency, .. } => *coefficient == 0 && currency.is_none(),
            Self::Long(amount) => amount.is_plain_zero(),
        }
    }

    /// Adds an amount. After a failure, this one is unchanged.
    #[inline(always)]
    pub fn add(&mut self, other: Self) -> Result<(), ArithmeticError> {
        if let Self::Short { coefficient, places, currency } = self
            && let Self::Short { coefficient: more, places: more_places, currency: more_currency } = other
            && (more_currency.is_none() || more_currency == *currency)
            && let Some(more) = places.checked_sub(more_places).and_then(|shift| shifted(more, shift))
            && let Some(sum) = coefficient.checked_add(more)
        {
            *coefficient = sum;
            return Ok(());
        }
        self.add_unpacked(&other)
    }

    #[inline(never)]
    fn add_unpacked(&mut self, other: &Self) -> Result<(), ArithmeticError> {
        let mut total = self.unpack();
        total.add(&other.unpack())?;
        *self = total.into();
        Ok(())
    }
}

/// Multiplies a coefficient by `10^places`, unless that overflows.
#[inline(always)]
fn shifted(coefficient: i64, places: u8) -> Option<i64> {
    if places == 0 { Some(coefficient) } else { coefficient.checked_mul(10i64.checked_pow(places.into())?) }
}

impl Serialize for PackedAmount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Short { coefficient, places: 0, currency: None } => serializer.serialize_i64(coefficient),
            _ => self.unpack().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for PackedAmount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ExactAmount::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Value;

    #[test]
    fn packed_amounts_add_as_exact_ones_do() {
        let texts =
            ["7", "-0.25", "$1.10", "€2", "0.000001", "9223372036854775807", "1e30", "1e-30", "0.1234567890123"];
        let amounts = texts.map(|text| Value::from(text).quantity().unwrap());
        for first in 0..amounts.len() {
            let (mut exact, mut packed) = (ExactAmount::default(), PackedAmount::default());
            for amount in amounts.iter().cycle().skip(first).step_by(2).take(20) {
                assert_eq!(packed.add(amount.clone().into()), exact.add(amount));
                assert_eq!(packed.unpack().to_value().to_string(), exact.to_value().to_string());
            }
        }
    }
}

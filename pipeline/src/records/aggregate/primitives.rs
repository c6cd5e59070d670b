//! The operands of windows that aggregate a Rust type: 64-bit integers, doubles and [`Number`]s.

use std::cmp::Ordering;

use super::operand::Operand;
use crate::records::{ArithmeticError, ExactAmount, Number};

/// Implements [`Operand::keep_extreme`] for a type without a currency, for which comparing cannot fail.
#[inline]
fn keep_extreme<N: PartialOrd>(best: &mut N, other: N, wanted: Ordering) -> Result<(), ArithmeticError> {
    if other.partial_cmp(best) == Some(wanted) {
        *best = other;
    }
    Ok(())
}

/// Implements [`Operand`] for an integer type, whose sum is kept in the type itself and may overflow.
macro_rules! integer_operand {
    ($integer:ty) => {
        impl Operand for $integer {
            type Total = Self;

            #[inline]
            fn into_total(self) -> Self {
                self
            }

            #[inline]
            fn into_quantity(self) -> ExactAmount {
                Number::from(self).into()
            }

            #[inline]
            fn add_total(total: &mut Self, more: Self) -> Result<(), ArithmeticError> {
                *total = total.checked_add(more).ok_or(ArithmeticError::Overflow)?;
                Ok(())
            }

            #[inline]
            fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), ArithmeticError> {
                keep_extreme(self, other, wanted)
            }
        }
    };
}

integer_operand!(i64);
integer_operand!(u64);

impl Operand for f64 {
    type Total = ExactAmount;

    #[inline]
    fn into_total(self) -> ExactAmount {
        self.into_quantity()
    }

    #[inline]
    fn into_quantity(self) -> ExactAmount {
        Number::from_f64(self).unwrap_or_default().into()
    }

    #[inline]
    fn add_total(total: &mut ExactAmount, more: ExactAmount) -> Result<(), ArithmeticError> {
        total.add(&more)
    }

    /// Takes -0.0 to be less than 0.0, so that the result does not depend on which came first.
    #[inline]
    fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), ArithmeticError> {
        if other.total_cmp(self) == wanted {
            *self = other;
        }
        Ok(())
    }
}

impl Operand for Number {
    type Total = ExactAmount;

    #[inline]
    fn into_total(self) -> ExactAmount {
        self.into()
    }

    #[inline]
    fn into_quantity(self) -> ExactAmount {
        self.into()
    }

    /// A `Number` would round a whole sum beyond 64 bits, so that is an overflow.
    #[inline]
    fn add_total(total: &mut ExactAmount, more: ExactAmount) -> Result<(), ArithmeticError> {
        let were_integers = total.exact.is_integer() && more.exact.is_integer();
        total.add(&more)?;
        if were_integers && !total.exact.is_integer() { Err(ArithmeticError::Overflow) } else { Ok(()) }
    }

    #[inline]
    fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), ArithmeticError> {
        keep_extreme(self, other, wanted)
    }
}

//! What a reduction needs of the type of its amounts.

use std::cmp::Ordering;

use crate::records::{ArithmeticError, ExactAmount, PackedAmount};

/// A type of number that can be summed and compared.
pub trait Operand: Clone + Default {
    /// The type in which a sum is kept.
    type Total: Clone + Default;

    /// Returns the sum of this amount alone.
    fn into_total(self) -> Self::Total;

    /// Returns the amount as an exact quantity.
    fn into_quantity(self) -> ExactAmount;

    /// Returns whether the amount has a currency.
    #[cfg(feature = "stream")]
    fn has_currency(&self) -> bool {
        false
    }

    /// Adds one sum to another.
    fn add_total(total: &mut Self::Total, more: Self::Total) -> Result<(), ArithmeticError>;

    /// Becomes the other amount if that compares to this one as `wanted`.
    fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), ArithmeticError>;
}

impl Operand for ExactAmount {
    type Total = PackedAmount;

    #[inline(always)]
    fn into_total(self) -> PackedAmount {
        self.into()
    }

    #[inline]
    fn into_quantity(self) -> Self {
        self
    }

    #[cfg(feature = "stream")]
    #[inline]
    fn has_currency(&self) -> bool {
        self.currency.is_some()
    }

    #[inline(always)]
    fn add_total(total: &mut PackedAmount, more: PackedAmount) -> Result<(), ArithmeticError> {
        total.add(more)
    }

    #[inline]
    fn keep_extreme(&mut self, other: Self, wanted: Ordering) -> Result<(), ArithmeticError> {
        ExactAmount::keep_extreme(self, other, wanted)
    }
}

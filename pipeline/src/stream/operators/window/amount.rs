//! The numbers that built-in aggregations take.

use std::cmp::Ordering;

use serde::de::DeserializeOwned;

use crate::records::{ArithmeticError, NoNumber, Number, Quantity, Value};
use crate::stream::model::Segment;

/// What can be summed: a number, a [`Value`], or an `Option` of either. Small integers are summed in 64 bits.
///
/// Decimals add exactly. The sum of `f64`s or [`Number`]s is rounded once, when it is fired, and that of `Value`s is a
/// `Value` with every digit.
pub trait Amount {
    /// The type in which amounts are combined.
    type Number: Numeric;

    /// `None` skips the segment, and an error rejects it with that reason.
    fn amount(self) -> Result<Option<Self::Number>, String>;
}

pub trait Numeric: Segment + DeserializeOwned + Default {
    /// What a sum is kept as.
    type Total: Segment + DeserializeOwned + Default;
    /// What a sum or an extreme is fired as.
    type Output: Segment;
    /// What an extreme can start from.
    type Init: Into<Self> + Copy;
    /// Whether an amount may have a currency, which must match that of the other amounts in its extent.
    const HAS_CURRENCY: bool = false;

    fn into_total(self) -> Self::Total;
    fn into_quantity(self) -> Quantity;
    fn into_output(self) -> Self::Output;
    fn add(total: &mut Self::Total, more: Self::Total) -> Result<(), ArithmeticError>;
    fn output_of_total(total: &Self::Total) -> Self::Output;
    /// Becomes the other amount if that compares to this one as `wins` says.
    fn keep_extreme(&mut self, other: Self, wins: Ordering) -> Result<(), ArithmeticError>;
}

/// Implements what is the same for all the types that are fired as themselves.
macro_rules! fired_as_itself {
    () => {
        type Output = Self;
        type Init = Self;

        fn into_output(self) -> Self {
            self
        }

        #[inline]
        fn keep_extreme(&mut self, other: Self, wins: Ordering) -> Result<(), ArithmeticError> {
            if other.partial_cmp(self) == Some(wins) {
                *self = other;
            }
            Ok(())
        }
    };
}

macro_rules! integers {
    ($($wide:ty: $($narrow:ty),*;)*) => {$(
        impl Numeric for $wide {
            type Total = Self;

            fired_as_itself!();

            #[inline]
            fn into_total(self) -> Self {
                self
            }

            #[inline]
            fn into_quantity(self) -> Quantity {
                Number::from(self).into()
            }

            #[inline]
            fn add(total: &mut Self, more: Self) -> Result<(), ArithmeticError> {
                *total = total.checked_add(more).ok_or(ArithmeticError::Overflow)?;
                Ok(())
            }

            fn output_of_total(total: &Self) -> Self {
                *total
            }
        }

        $(impl Amount for $narrow {
            type Number = $wide;

            #[inline]
            fn amount(self) -> Result<Option<$wide>, String> {
                Ok(Some(self as $wide))
            }
        })*
    )*};
}

integers! {
    i64: i8, i16, i32, i64, isize;
    u64: u8, u16, u32, u64, usize;
}

impl Numeric for f64 {
    type Total = Quantity;

    fired_as_itself!();

    #[inline]
    fn into_total(self) -> Quantity {
        self.into_quantity()
    }

    #[inline]
    fn into_quantity(self) -> Quantity {
        Number::from_f64(self).unwrap_or_default().into()
    }

    #[inline]
    fn add(total: &mut Quantity, more: Quantity) -> Result<(), ArithmeticError> {
        total.add(&more)
    }

    fn output_of_total(total: &Quantity) -> Self {
        Number::output_of_total(total).as_f64()
    }
}

impl Numeric for Number {
    type Total = Quantity;

    fired_as_itself!();

    #[inline]
    fn into_total(self) -> Quantity {
        self.into()
    }

    #[inline]
    fn into_quantity(self) -> Quantity {
        self.into()
    }

    /// A `Number` would round a whole sum beyond 64 bits, so that is an overflow.
    #[inline]
    fn add(total: &mut Quantity, more: Quantity) -> Result<(), ArithmeticError> {
        let were_integers = total.exact.is_integer() && more.exact.is_integer();
        total.add(&more)?;
        if were_integers && !total.exact.is_integer() { Err(ArithmeticError::Overflow) } else { Ok(()) }
    }

    fn output_of_total(total: &Quantity) -> Self {
        total.exact.nearest().expect("adding refuses a total that is not finite")
    }
}

impl Numeric for Quantity {
    type Total = Self;
    type Output = Value;
    type Init = Number;
    const HAS_CURRENCY: bool = true;

    #[inline]
    fn into_total(self) -> Self {
        self
    }

    #[inline]
    fn into_quantity(self) -> Self {
        self
    }

    fn into_output(self) -> Value {
        self.to_value()
    }

    #[inline]
    fn add(total: &mut Self, more: Self) -> Result<(), ArithmeticError> {
        total.add(&more)
    }

    fn output_of_total(total: &Self) -> Value {
        total.to_value()
    }

    #[inline]
    fn keep_extreme(&mut self, other: Self, wins: Ordering) -> Result<(), ArithmeticError> {
        Quantity::keep_extreme(self, other, wins)
    }
}

impl Amount for f64 {
    type Number = f64;

    #[inline]
    fn amount(self) -> Result<Option<f64>, String> {
        if self.is_finite() { Ok(Some(self)) } else { Err(format!("the amount is {self}")) }
    }
}

impl Amount for f32 {
    type Number = f64;

    fn amount(self) -> Result<Option<f64>, String> {
        f64::from(self).amount()
    }
}

impl Amount for Number {
    type Number = Self;

    #[inline]
    fn amount(self) -> Result<Option<Self>, String> {
        Ok(Some(self))
    }
}

impl Amount for Quantity {
    type Number = Self;

    #[inline]
    fn amount(self) -> Result<Option<Self>, String> {
        Ok(Some(self))
    }
}

/// Text is read as the number that it spells. Null and text such as `n/a` are skipped, and anything else is rejected.
impl Amount for Value {
    type Number = Quantity;

    #[inline]
    fn amount(self) -> Result<Option<Quantity>, String> {
        self.to_amount()
    }
}

impl Value {
    #[inline]
    pub(crate) fn to_amount(&self) -> Result<Option<Quantity>, String> {
        match self.quantity() {
            Ok(quantity) => Ok(Some(quantity)),
            Err(NoNumber::Missing) => Ok(None),
            Err(why @ NoNumber::Ambiguous) => Err(format!("the amount is {}", why.describe(self))),
            Err(_) => Err(format!("the amount is {}, which is not a number", self.described())),
        }
    }
}

impl<A: Amount> Amount for Option<A> {
    type Number = A::Number;

    #[inline]
    fn amount(self) -> Result<Option<A::Number>, String> {
        self.map_or(Ok(None), A::amount)
    }
}

impl<A: Amount> Amount for Result<A, String> {
    type Number = A::Number;

    #[inline]
    fn amount(self) -> Result<Option<A::Number>, String> {
        self?.amount()
    }
}

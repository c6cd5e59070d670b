//! The numbers that built-in aggregations take.

use serde::de::DeserializeOwned;

use crate::records::aggregate::Operand;
use crate::records::{Audience, Currency, Exact, ExactAmount, NotANumber, Number, PackedAmount, Value};
use crate::stream::model::Segment;

/// What can be summed: a number, a [`Value`], or an `Option` of either. Small integers are summed in 64 bits.
///
/// Decimals add exactly. The sum of `f64`s or [`Number`]s is rounded once, when it is fired, and that of `Value`s is a
/// `Value` with every digit.
pub trait Amount {
    /// The type in which amounts are combined.
    type Number: Numeric;

    /// Returns the number to combine, or `None` to skip the segment.
    ///
    /// # Errors
    ///
    /// Fails with the reason for rejecting the segment, if this is not a finite number.
    fn amount(self) -> Result<Option<Self::Number>, String>;
}

/// An [`Operand`] that a window can save and fire.
pub trait Numeric: Operand<Total: Segment + DeserializeOwned> + Segment + DeserializeOwned {
    /// What a sum or an extreme is fired as.
    type Output: Segment;
    /// What an extreme can start from.
    type Init: Into<Self> + Copy;
    /// Whether an amount may have a currency, which must match that of the other amounts in its extent.
    const HAS_CURRENCY: bool = false;

    /// Returns the value to fire for an extreme.
    fn into_output(self) -> Self::Output;

    /// Returns the value to fire for a sum.
    fn output_of_total(total: &Self::Total) -> Self::Output;

    /// Returns a sum as an exact quantity.
    fn quantity_of_total(total: &Self::Total) -> ExactAmount;

    /// Returns the value to fire for a number that an amount of this type was converted to.
    fn output_of_number(number: Number, currency: Option<Currency>) -> Self::Output;
}

/// Implements [`Numeric`] for each wide integer type, and [`Amount`] for the types that are widened to it.
macro_rules! integers {
    ($($wide:ty: $($narrow:ty),*;)*) => {$(
        impl Numeric for $wide {
            type Output = Self;
            type Init = Self;

            fn into_output(self) -> Self {
                self
            }

            fn output_of_total(total: &Self) -> Self {
                *total
            }

            fn quantity_of_total(total: &Self) -> ExactAmount {
                total.into_quantity()
            }

            fn output_of_number(number: Number, _: Option<Currency>) -> Self {
                number.as_i128().expect("an integer stays one") as Self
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
    type Output = Self;
    type Init = Self;

    fn into_output(self) -> Self {
        self
    }

    fn output_of_total(total: &ExactAmount) -> Self {
        Number::output_of_total(total).as_f64()
    }

    fn quantity_of_total(total: &ExactAmount) -> ExactAmount {
        total.clone()
    }

    fn output_of_number(number: Number, _: Option<Currency>) -> Self {
        number.as_f64()
    }
}

impl Numeric for Number {
    type Output = Self;
    type Init = Self;

    fn into_output(self) -> Self {
        self
    }

    fn output_of_total(total: &ExactAmount) -> Self {
        total.exact.nearest().expect("adding refuses a total that is not finite")
    }

    fn quantity_of_total(total: &ExactAmount) -> ExactAmount {
        total.clone()
    }

    fn output_of_number(number: Number, _: Option<Currency>) -> Self {
        number
    }
}

impl Numeric for ExactAmount {
    type Output = Value;
    type Init = Number;
    const HAS_CURRENCY: bool = true;

    fn into_output(self) -> Value {
        self.to_value()
    }

    #[inline]
    fn output_of_total(total: &PackedAmount) -> Value {
        match *total {
            PackedAmount::Short { coefficient, places: 0, currency: None } => coefficient.into(),
            _ => total.unpack().to_value(),
        }
    }

    fn quantity_of_total(total: &PackedAmount) -> ExactAmount {
        total.unpack()
    }

    fn output_of_number(number: Number, currency: Option<Currency>) -> Value {
        Self::in_currency(Exact::Number(number), currency).to_value()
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

impl Amount for ExactAmount {
    type Number = Self;

    #[inline]
    fn amount(self) -> Result<Option<Self>, String> {
        Ok(Some(self))
    }
}

/// Text is read as the number that it spells. Null and text such as `n/a` are skipped, and anything else is rejected.
impl Amount for Value {
    type Number = ExactAmount;

    #[inline]
    fn amount(self) -> Result<Option<ExactAmount>, String> {
        self.to_amount(Audience::WorkflowFile)
    }
}

impl Value {
    /// Reads the value as an amount, or as `None` if it is missing. An error names settings as the audience writes them.
    #[inline]
    pub(crate) fn to_amount(&self, audience: Audience) -> Result<Option<ExactAmount>, String> {
        match self.quantity() {
            Ok(quantity) => Ok(Some(quantity)),
            Err(NotANumber::Missing) => Ok(None),
            Err(why @ NotANumber::Ambiguous) => Err(format!("the amount is {}", why.describe(self).render(audience))),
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

//! The numbers that built-in aggregations take.

use serde::de::DeserializeOwned;

use crate::records::{Number, Value};
use crate::stream::Segment;

/// What can be summed: a number, or an `Option` of one. Small integers are summed in 64 bits.
pub trait Amount {
    /// The type of the result.
    type Number: Numeric;

    /// `None` skips the segment, and an error rejects it with that reason.
    fn amount(self) -> Result<Option<Self::Number>, String>;
}

pub trait Numeric: Segment + DeserializeOwned + Copy + Default + PartialOrd {
    fn plus(self, other: Self) -> Option<Self>;
    fn number(self) -> Number;
}

macro_rules! integers {
    ($($wide:ty: $($narrow:ty),*;)*) => {$(
        impl Numeric for $wide {
            #[inline]
            fn plus(self, other: Self) -> Option<Self> {
                self.checked_add(other)
            }

            fn number(self) -> Number {
                self.into()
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
    #[inline]
    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other).filter(|sum| sum.is_finite())
    }

    fn number(self) -> Number {
        Number::from_f64(self).unwrap_or_default()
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

impl Numeric for Number {
    #[inline]
    fn plus(self, other: Self) -> Option<Self> {
        match (self.as_i64(), other.as_i64()) {
            (Some(a), Some(b)) => a.checked_add(b).map(Self::from),
            _ if self.as_i128().and(other.as_i128()).is_some() => None,
            _ => self.checked_add(other),
        }
    }

    fn number(self) -> Number {
        self
    }
}

/// Null is skipped, and whatever else is no number is rejected.
impl Amount for Value {
    type Number = Number;

    #[inline]
    fn amount(self) -> Result<Option<Number>, String> {
        match self {
            Self::Number(number) => Ok(Some(number)),
            Self::Null => Ok(None),
            other => Err(no_number(&other)),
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

#[cold]
fn no_number(amount: &Value) -> String {
    format!("the amount is {}, which is not a number", amount.described())
}

impl Amount for Number {
    type Number = Self;

    #[inline]
    fn amount(self) -> Result<Option<Self>, String> {
        Ok(Some(self))
    }
}

impl<A: Amount> Amount for Result<A, String> {
    type Number = A::Number;

    #[inline]
    fn amount(self) -> Result<Option<A::Number>, String> {
        self?.amount()
    }
}

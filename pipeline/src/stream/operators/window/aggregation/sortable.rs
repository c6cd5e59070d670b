//! The numbers and times by which built-in aggregations rank segments.

use crate::records::aggregate::{Operand, SortKey};
use crate::records::{Audience, NotANumber, Number, Time, TimeSpelling, TimeZone, Value};
use crate::stream::operators::window::amount::Amount;

/// What segments can be ranked by: a number, a [`Time`], a [`Value`] that is either, or an `Option` of one of these.
pub trait Sortable {
    /// Whether two keys may be impossible to compare, as amounts in different currencies are.
    #[doc(hidden)]
    const MAY_MIX_UNITS: bool = false;

    /// Returns the key, `None` to skip the segment, or the reason to reject it.
    #[doc(hidden)]
    fn sort_key(self) -> Result<Option<SortKey>, String>;
}

/// Implements [`Sortable`] for types that are [`Amount`]s.
macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Sortable for $number {
            #[inline]
            fn sort_key(self) -> Result<Option<SortKey>, String> {
                Ok(self.amount()?.map(|amount| SortKey::Amount(amount.into_quantity())))
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f32, f64, Number);

impl Sortable for Time {
    #[inline]
    fn sort_key(self) -> Result<Option<SortKey>, String> {
        Ok(Some(SortKey::Time(self)))
    }
}

impl Sortable for SortKey {
    const MAY_MIX_UNITS: bool = true;

    #[inline]
    fn sort_key(self) -> Result<Option<SortKey>, String> {
        Ok(Some(self))
    }
}

/// Text is read as the number or the time that it spells. Null and text such as `n/a` are skipped, and anything else is
/// rejected.
impl Sortable for Value {
    const MAY_MIX_UNITS: bool = true;

    #[inline]
    fn sort_key(self) -> Result<Option<SortKey>, String> {
        self.to_sort_key(Audience::WorkflowFile, &TimeReading::default())
    }
}

/// How a window reads the times in its segments.
#[derive(Debug, Clone, Default)]
pub(crate) struct TimeReading {
    pub spelling: TimeSpelling,
    /// The zone of the times that have no offset.
    pub zone: TimeZone,
}

impl TimeReading {
    /// Reads text that spells a time, either in the window's format or in the default spelling.
    fn read_text(&self, text: &Value) -> Option<Time> {
        let in_format = self.spelling.format.as_ref().and_then(|_| self.spelling.read_in(text, &self.zone).ok());
        in_format.or_else(|| TimeSpelling::DEFAULT.read_in(text, &self.zone).ok())
    }
}

impl Value {
    /// Reads the value as a number or a time, or as `None` if it is missing.
    #[inline]
    pub(crate) fn to_sort_key(&self, audience: Audience, times: &TimeReading) -> Result<Option<SortKey>, String> {
        match self.quantity() {
            Ok(amount) => Ok(Some(SortKey::Amount(amount))),
            Err(NotANumber::Text) => match times.read_text(self) {
                Some(time) => Ok(Some(SortKey::Time(time))),
                None => Err(format!(
                    "the amount is {}, which is not a number or a time such as 2024-05-01T12:00:00Z",
                    self.described()
                )),
            },
            Err(_) => Ok(self.to_amount(audience)?.map(SortKey::Amount)),
        }
    }
}

impl<S: Sortable> Sortable for Option<S> {
    const MAY_MIX_UNITS: bool = S::MAY_MIX_UNITS;

    #[inline]
    fn sort_key(self) -> Result<Option<SortKey>, String> {
        self.map_or(Ok(None), S::sort_key)
    }
}

impl<S: Sortable> Sortable for Result<S, String> {
    const MAY_MIX_UNITS: bool = S::MAY_MIX_UNITS;

    #[inline]
    fn sort_key(self) -> Result<Option<SortKey>, String> {
        self?.sort_key()
    }
}

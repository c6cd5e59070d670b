//! The operators that order or cut the parts of one message. The compiler also uses them for a `sort` and a `limit` of
//! groups.

use super::values::{ValueOperator, copied, require_object};
use crate::query::compile::FieldUse;
use crate::query::sort_order::{SortKeys, Sorter};
use crate::query::{Moment, Operators, Unfit};
use crate::records::Value;

/// Adds `sort-elements`.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .value("sort-elements", |arguments| arguments.sort_keys().map(sort_elements))
        .declare_field_use(FieldUse::Prunes, &["sort-elements"])
}

/// `sort-elements`: sorts the elements of an array, or the entries of an object by their values.
pub(in crate::query) fn sort_elements(keys: SortKeys) -> impl ValueOperator {
    move |value: &Value, now: &Moment<'_>| match value {
        Value::Array(elements) => {
            let mut sorter = Sorter::new(keys.clone(), None);
            for element in elements {
                sorter.push(element, |element| element, now)?;
            }
            Ok(sorter.take().cloned().collect())
        }
        Value::Object(object) => {
            let mut sorter = Sorter::new(keys.clone(), None);
            for entry in object.iter() {
                sorter.push(entry, |(_, value)| value, now)?;
            }
            Ok(copied(sorter.take()))
        }
        _ => Err(Unfit::expected("an array or an object", value)),
    }
}

/// Keeps the first entries of an object.
pub(in crate::query) fn first_entries(count: usize) -> impl ValueOperator {
    move |value: &Value, _: &Moment<'_>| Ok(copied(require_object(value)?.iter().take(count)))
}

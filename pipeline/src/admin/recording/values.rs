//! Turns a run's values and errors into short texts for its record.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt::{self, Debug, Write};
use std::sync::{PoisonError, RwLock};

use crate::admin::limits::TEXT_BYTES;
use crate::core::truncate;

/// Formats at most [`TEXT_BYTES`] of the text. Formatting stops there, so a large value costs no more than a small one.
pub(super) fn excerpt(text: fmt::Arguments<'_>) -> String {
    /// A writer that fails once it holds more than the limit.
    struct BoundedWriter(String);

    impl Write for BoundedWriter {
        fn write_str(&mut self, more: &str) -> fmt::Result {
            // The cut is well past the limit, so that a text that was too long is still too long after it.
            self.0.push_str(&more[..more.floor_char_boundary(2 * TEXT_BYTES)]);
            if self.0.len() > TEXT_BYTES { Err(fmt::Error) } else { Ok(()) }
        }
    }

    let mut writer = BoundedWriter(String::new());
    let _ = writer.write_fmt(text);
    truncate(&writer.0, TEXT_BYTES)
}

/// Downcasts a value to one type, and formats it with `Debug`.
type DebugFormatter = fn(&dyn Any) -> Option<String>;

/// The types whose values may appear in the records of runs.
#[derive(Default)]
pub(in crate::admin) struct RevealedTypes(RwLock<HashMap<TypeId, DebugFormatter>>);

impl RevealedTypes {
    pub fn add<T: Any + Debug>(&self) {
        let formatter: DebugFormatter = |value| Some(excerpt(format_args!("{:?}", value.downcast_ref::<T>()?)));
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<T>(), formatter);
    }

    /// Formats the value if its type has been added.
    pub(super) fn format(&self, value: &dyn Any) -> Option<String> {
        let formatter = *self.0.read().unwrap_or_else(PoisonError::into_inner).get(&value.type_id())?;
        formatter(value)
    }
}

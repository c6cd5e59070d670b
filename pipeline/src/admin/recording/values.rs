//! Turns a run's values and errors into short texts for its record.

use std::any::{Any, TypeId};
use std::fmt::{self, Debug, Write};
use std::iter;
use std::sync::OnceLock;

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

/// The types whose values may appear in the records of runs. It is a linked list that only grows, so that runs read it
/// without a lock.
#[derive(Default)]
pub(in crate::admin) struct RevealedTypes(OnceLock<Box<RevealedType>>);

struct RevealedType {
    id: TypeId,
    formatter: DebugFormatter,
    later: RevealedTypes,
}

impl RevealedTypes {
    pub fn add<T: Any + Debug>(&self) {
        let id = TypeId::of::<T>();
        let formatter: DebugFormatter = |value| Some(excerpt(format_args!("{:?}", value.downcast_ref::<T>()?)));
        let first = self.0.get_or_init(|| Box::new(RevealedType { id, formatter, later: Self::default() }));
        if first.id != id {
            first.later.add::<T>();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// Formats the value if its type has been added.
    pub(super) fn format(&self, value: &dyn Any) -> Option<String> {
        let mut types = iter::successors(self.0.get(), |revealed| revealed.later.0.get());
        (types.find(|revealed| revealed.id == value.type_id())?.formatter)(value)
    }
}

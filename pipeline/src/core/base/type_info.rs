//! Types at run time: their descriptions, for checks and messages, and values whose type is erased.

use std::any::{Any, TypeId, type_name};
use std::fmt;

/// A Rust type at run time. It prints without its module paths; `{:#}` keeps them.
#[derive(Clone, Copy)]
pub struct Type {
    pub(crate) id: TypeId,
    name: fn() -> &'static str,
}

impl Type {
    /// Returns the description of the type `T`.
    pub const fn of<T: ?Sized + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T> }
    }

    /// Returns the type's name with all module paths.
    pub fn full_name(&self) -> &'static str {
        (self.name)()
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Type {}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return f.write_str(self.full_name());
        }
        for path in self.full_name().split_inclusive(['<', '(', '[', '&', ',', ' ']) {
            f.write_str(path.rsplit("::").next().unwrap_or(path))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.full_name())
    }
}

/// A result, input, object or state whose type is erased.
pub(crate) type AnyValue = dyn Any + Send + Sync;

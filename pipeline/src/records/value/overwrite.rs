//! Overwrites a value in place. Most records have the same keys as the one before, so a reader that is handed the last
//! record again needs to allocate and free nothing.

use std::mem;

use super::{Object, Text, Value, bytes_equal};

impl Value {
    /// Makes the value an object with these distinct keys, and returns its entries. The caller must set the value of
    /// each, since they keep their old values if the object had the same keys before.
    #[inline(always)]
    pub(crate) fn reuse_as_object(&mut self, keys: &[Text]) -> &mut [(Text, Value)] {
        if !self.has_keys(keys) {
            self.set_blank_object(keys);
        }
        match self {
            Self::Object(object) => object.entries_mut(),
            _ => &mut [],
        }
    }

    /// Whether the value is an object with just these keys, in this order.
    #[inline(always)]
    fn has_keys(&self, keys: &[Text]) -> bool {
        let Self::Object(object) = self else { return false };
        for ((old, _), new) in object.iter().zip(keys) {
            if !bytes_equal(old, new) {
                return false;
            }
        }
        object.len() == keys.len()
    }

    #[inline(never)]
    fn set_blank_object(&mut self, keys: &[Text]) {
        self.set(Object::from_distinct(keys.iter().map(|key| (key.clone(), Self::Null)).collect()).into());
    }

    /// Does what an assignment does. It is faster if the old value owns no memory, as it then calls no destructor.
    #[inline(always)]
    pub(crate) fn set(&mut self, new: Self) {
        let is_short_text = matches!(self, Self::String(text) if !text.is_heap_allocated());
        if is_short_text || matches!(self, Self::Null | Self::Bool(_) | Self::Number(_)) {
            mem::forget(mem::replace(self, new));
        } else {
            *self = new;
        }
    }

    /// Makes the value a string.
    #[inline(always)]
    pub(in crate::records) fn set_string(&mut self, text: &str) {
        match self {
            Self::String(old) => overwrite_text(old, text),
            _ => self.set(Self::String(Text::new(text))),
        }
    }
}

/// Replaces a text.
#[inline(always)]
pub(super) fn overwrite_text(old: &mut Text, new: &str) {
    if old.is_heap_allocated() || new.len() > size_of::<Text>() {
        overwrite_long_text(old, new);
    } else {
        *old = Text::new(new);
    }
}

/// Replaces a text, and keeps the old text's memory if the new one fills at least half of that.
#[inline(never)]
fn overwrite_long_text(old: &mut Text, new: &str) {
    if (new.len()..=2 * new.len()).contains(&old.capacity()) {
        old.clear();
        old.push_str(new);
    } else {
        *old = Text::new(new);
    }
}

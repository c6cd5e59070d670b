//! A segment that an aggregation keeps in its state.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A kept segment, which a checkpoint holds as the segment alone.
#[derive(Clone)]
pub(super) enum KeptSegment<T> {
    /// The segment of a state that is never copied, which saves an allocation.
    Owned(T),
    /// The segment of a state that may be copied for many extents. A restored segment always takes this form.
    Shared(Arc<T>),
}

impl<T> KeptSegment<T> {
    pub fn get(&self) -> &T {
        match self {
            Self::Owned(segment) => segment,
            Self::Shared(segment) => segment,
        }
    }
}

impl<T: Serialize> Serialize for KeptSegment<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for KeptSegment<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::Shared(Arc::new(T::deserialize(deserializer)?)))
    }
}

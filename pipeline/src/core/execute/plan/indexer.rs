//! Indexers pick the objects of a run.

use std::any::Any;

use crate::core::base::{AnyValue, Location, Type};
use crate::core::results::{Frame, IndexedObject};

/// Returns the objects that one indexer finds in a frame.
type PickObjects = dyn Fn(&Frame) -> Vec<Box<dyn IndexedObject>> + Send + Sync;

/// Picks the objects of one type from a run's payload or input.
pub(crate) struct Indexer {
    /// The type that the objects are picked from, which is the payload's or the input's.
    pub from: Type,
    pub object: Type,
    pub location: Location,
    pub pick: Box<PickObjects>,
}

impl Indexer {
    /// Makes an indexer whose objects stay inside the payload or input.
    pub fn borrowing<P: Any, O: Any + Send + Sync>(objects: fn(&P) -> &[O], location: Location) -> Self {
        Self::new::<P, O>(location, move |indexed_value| {
            (0..objects(indexed_value).len()).map(|index| Box::new(BorrowedObject { objects, index }) as _).collect()
        })
    }

    /// Makes an indexer whose objects are made by a closure, and owned by their rows.
    pub fn owning<P: Any, O: Any + Send + Sync>(
        objects: impl Fn(&P) -> Vec<O> + Send + Sync + 'static,
        location: Location,
    ) -> Self {
        Self::new::<P, O>(location, move |indexed_value| {
            objects(indexed_value).into_iter().map(|object| Box::new(OwnedObject(object)) as _).collect()
        })
    }

    fn new<P: Any, O: Any>(
        location: Location,
        pick: impl Fn(&P) -> Vec<Box<dyn IndexedObject>> + Send + Sync + 'static,
    ) -> Self {
        let pick = Box::new(move |frame: &Frame| indexed_value(frame).map_or_else(Vec::new, &pick));
        Self { from: Type::of::<P>(), object: Type::of::<O>(), location, pick }
    }
}

/// Returns the payload if it is a `P`, and otherwise the input.
fn indexed_value<P: Any>(frame: &Frame) -> Option<&P> {
    frame.payload().and_then(|payload| payload.downcast_ref()).or_else(|| frame.input())
}

/// An object that its row owns.
struct OwnedObject<O>(O);

impl<O: Any + Send + Sync> IndexedObject for OwnedObject<O> {
    fn get<'a>(&'a self, _: &'a Frame) -> Option<&'a AnyValue> {
        Some(&self.0)
    }
}

/// An object inside the payload or input. A frame cannot hold a reference into itself, so this holds the way to find
/// the object again.
struct BorrowedObject<P, O> {
    objects: fn(&P) -> &[O],
    index: usize,
}

impl<P: Any, O: Any + Send + Sync> IndexedObject for BorrowedObject<P, O> {
    fn get<'a>(&'a self, frame: &'a Frame) -> Option<&'a AnyValue> {
        Some((self.objects)(indexed_value(frame)?).get(self.index)?)
    }
}

//! An *indexer* picks *objects*, such as an order's lines, from a run's input or from its *payload*, which is the value
//! that the initializer made. Steps can then run once for each object. The `Frame`, which holds the run's data, keeps
//! what an indexer has picked as an [`ObjectSet`].

use std::any::Any;

use crate::core::base::{AnyValue, Location, Type};
use crate::core::results::{Frame, ObjectSet};

/// Returns the objects that one indexer finds in a frame, or `None` if the frame has nothing to pick them from.
type PickObjects = dyn Fn(&Frame) -> Option<Box<dyn ObjectSet>> + Send + Sync;

/// Picks the objects of one type from a run's payload or input.
pub(crate) struct Indexer {
    /// The type that the objects are picked from, which is the payload's or the input's.
    pub from: Type,
    pub object: Type,
    pub location: Location,
    pub pick: Box<PickObjects>,
    /// Whether a closure makes the objects, and so could make others from the same value.
    #[cfg_attr(not(feature = "__queue"), allow(dead_code))]
    pub makes_objects: bool,
}

impl Indexer {
    /// Makes an indexer whose objects stay inside the payload or input.
    pub fn borrowing<P: Any, O: Any + Send + Sync>(objects: fn(&P) -> &[O], location: Location) -> Self {
        Self::new::<P, O>(location, move |from| Box::new(BorrowedObjects { objects, len: objects(from).len() }))
    }

    /// Makes an indexer whose objects are made by a closure, and owned by the frame.
    pub fn owning<P: Any, O: Any + Send + Sync>(
        objects: impl Fn(&P) -> Vec<O> + Send + Sync + 'static,
        location: Location,
    ) -> Self {
        let indexer = Self::new::<P, O>(location, move |from| Box::new(OwnedObjects(objects(from))));
        Self { makes_objects: true, ..indexer }
    }

    fn new<P: Any, O: Any>(
        location: Location,
        pick: impl Fn(&P) -> Box<dyn ObjectSet> + Send + Sync + 'static,
    ) -> Self {
        let pick = Box::new(move |frame: &Frame| indexed_value(frame).map(&pick));
        Self { from: Type::of::<P>(), object: Type::of::<O>(), location, pick, makes_objects: false }
    }
}

/// Returns the payload if it is a `P`, and otherwise the input.
fn indexed_value<P: Any>(frame: &Frame) -> Option<&P> {
    frame.payload().and_then(|payload| payload.downcast_ref()).or_else(|| frame.input())
}

/// Objects that a closure has made.
struct OwnedObjects<O>(Vec<O>);

impl<O: Any + Send + Sync> ObjectSet for OwnedObjects<O> {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn get<'a>(&'a self, index: usize, _: &'a Frame) -> Option<&'a AnyValue> {
        Some(self.0.get(index)?)
    }
}

/// Objects inside the payload or input. A frame cannot hold a reference into itself, so this holds the way to find
/// them again.
struct BorrowedObjects<P, O> {
    objects: fn(&P) -> &[O],
    len: usize,
}

impl<P: Any, O: Any + Send + Sync> ObjectSet for BorrowedObjects<P, O> {
    fn len(&self) -> usize {
        self.len
    }

    fn get<'a>(&'a self, index: usize, frame: &'a Frame) -> Option<&'a AnyValue> {
        Some((self.objects)(indexed_value(frame)?).get(index)?)
    }
}

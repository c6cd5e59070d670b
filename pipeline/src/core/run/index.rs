//! Indexers pick the objects of a run.

use std::any::Any;

use crate::core::results::{AnyValue, Frame, Object};
use crate::{Location, Type};

type Pick = dyn Fn(&Frame) -> Vec<Box<dyn Object>> + Send + Sync;

pub(crate) struct Indexer {
    pub from: Type,
    pub object: Type,
    pub location: Location,
    pub pick: Box<Pick>,
}

impl Indexer {
    pub fn borrowing<P: Any, O: Any + Send + Sync>(objects: fn(&P) -> &[O], location: Location) -> Self {
        Self::new::<P, O>(location, move |holder| {
            (0..objects(holder).len()).map(|index| Box::new(Borrowed { objects, index }) as _).collect()
        })
    }

    pub fn owning<P: Any, O: Any + Send + Sync>(
        objects: impl Fn(&P) -> Vec<O> + Send + Sync + 'static,
        location: Location,
    ) -> Self {
        Self::new::<P, O>(location, move |holder| {
            objects(holder).into_iter().map(|object| Box::new(Owned(object)) as _).collect()
        })
    }

    fn new<P: Any, O: Any>(
        location: Location,
        pick: impl Fn(&P) -> Vec<Box<dyn Object>> + Send + Sync + 'static,
    ) -> Self {
        let pick = Box::new(move |frame: &Frame| holder(frame).map_or_else(Vec::new, &pick));
        Self { from: Type::of::<P>(), object: Type::of::<O>(), location, pick }
    }
}

fn holder<P: Any>(frame: &Frame) -> Option<&P> {
    frame.payload().and_then(|payload| payload.downcast_ref()).or_else(|| frame.input())
}

struct Owned<O>(O);

impl<O: Any + Send + Sync> Object for Owned<O> {
    fn get<'a>(&'a self, _: &'a Frame) -> Option<&'a AnyValue> {
        Some(&self.0)
    }
}

/// A frame cannot hold a reference into itself, so it holds the way there.
struct Borrowed<P, O> {
    objects: fn(&P) -> &[O],
    index: usize,
}

impl<P: Any, O: Any + Send + Sync> Object for Borrowed<P, O> {
    fn get<'a>(&'a self, frame: &'a Frame) -> Option<&'a AnyValue> {
        Some((self.objects)(holder(frame)?).get(self.index)?)
    }
}

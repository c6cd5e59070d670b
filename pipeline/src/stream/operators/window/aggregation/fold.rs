//! An aggregation that is made of closures.

use serde::de::DeserializeOwned;

use super::{Aggregation, Member};
use crate::Error;
use crate::stream::model::Segment;

/// Makes an aggregation whose state starts as a clone of `start`, and is changed by `add` for each segment.
pub fn fold<T, S, F: Fn(&mut S, &T)>(start: S, add: F) -> Fold<S, F> {
    Fold { name: "fold", start, add, merge: None }
}

type MergeFunction<S> = Box<dyn Fn(&mut S, S) + Send>;

/// An aggregation that is made of closures. [`fold`] returns one.
pub struct Fold<S, F> {
    name: &'static str,
    start: S,
    add: F,
    merge: Option<MergeFunction<S>>,
}

impl<S, F> Fold<S, F> {
    /// Sets how a later session's state is added to an earlier one's. Without this, the fold cannot be used for
    /// sessions.
    pub fn merging(self, merge: impl Fn(&mut S, S) + Send + 'static) -> Self {
        Self { merge: Some(Box::new(merge)), ..self }
    }

    /// Sets the [name](Aggregation::name), which by default is `fold`.
    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

impl<T, S: Segment + DeserializeOwned, F: Fn(&mut S, &T) + Send + 'static> Aggregation<T> for Fold<S, F> {
    type State = S;
    type Output = S;

    fn name(&self) -> String {
        self.name.into()
    }

    fn start(&self) -> S {
        self.start.clone()
    }

    #[inline]
    fn add(&self, state: &mut S, segment: &T) -> Result<(), Error> {
        (self.add)(state, segment);
        Ok(())
    }

    fn can_merge(&self) -> bool {
        self.merge.is_some()
    }

    fn merge(&self, earlier: &mut S, later: S) -> Result<(), Error> {
        self.merge.as_ref().ok_or("this fold cannot merge")?(earlier, later);
        Ok(())
    }

    fn output(&self, state: &S) -> S {
        state.clone()
    }
}

impl<T, S: Segment + DeserializeOwned, F: Fn(&mut S, &T) + Send + 'static> Member<T> for Fold<S, F> {
    type Value = S;

    fn value(&self, state: &S) -> S {
        state.clone()
    }
}

//! What a component returns once any `Result` is peeled off: one value, an `Option`, [`Many`], a `Spread` or `()`.

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::vec;

use super::data::Quantity;
use super::outcome::Outcome;
use super::strategy::Strategy;
use crate::core::base::{AnyValue, Type};

/// Several results of one step. Each is registered alone, in order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Many<T>(pub Vec<T>);

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<T> for Many<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T> From<Vec<T>> for Many<T> {
    fn from(items: Vec<T>) -> Self {
        Self(items)
    }
}

impl<T> IntoIterator for Many<T> {
    type Item = T;
    type IntoIter = vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<T> Deref for Many<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Many<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

/// The results that an evaluator has skipped, in order, each with its index among all that the call returned.
pub(crate) type SkippedResults = Vec<(usize, Box<AnyValue>)>;

/// How a returned value turns into results.
pub trait Shape: 'static {
    /// What the function, and a handler that recovers for it, returns.
    type Value: Send + Sync + 'static;
    /// One result, as an evaluator sees it.
    type Item: Send + Sync + 'static;
    /// How many results a call makes; `None` for `()`.
    const QUANTITY: Option<Quantity>;

    /// How the value is split, if it is a [`Spread`](crate::Spread).
    #[doc(hidden)]
    const PARTS: Option<SpreadParts> = None;

    /// Returns the item that is `age` places before the last.
    #[doc(hidden)]
    fn item(value: &Self::Value, age: usize) -> Option<&(dyn Any + Send + Sync)>;

    /// Moves the items out of the value, oldest first.
    #[doc(hidden)]
    fn into_items(value: Self::Value) -> impl IntoIterator<Item = Self::Item>;

    /// Calls `take` with each item of the value.
    #[doc(hidden)]
    #[inline(always)]
    fn for_each_item(value: Self::Value, take: impl FnMut(Self::Item)) {
        Self::into_items(value).into_iter().for_each(take);
    }

    /// Removes the items that `evaluator` skips, and returns its most severe strategy. The items go to `skipped`, if
    /// that is given.
    #[doc(hidden)]
    fn evaluate(
        outcome: &mut Outcome,
        evaluator: impl Fn(&Self::Item) -> Strategy,
        skipped: Option<&mut SkippedResults>,
    ) -> Strategy {
        let mut item = outcome.get().and_then(|value| Self::item(value, 0)?.downcast_ref());
        if item.is_none() && Self::QUANTITY == Some(Quantity::One) {
            // The `()` that a closure returns is not kept in the outcome, but must still be evaluated.
            item = (&() as &dyn Any).downcast_ref();
        }
        let strategy = item.map_or(Strategy::Continue, evaluator);
        if strategy == Strategy::Skip
            && let (Some(value), Some(skipped)) = (outcome.take::<Self::Value>(), skipped)
        {
            for item in Self::into_items(value) {
                skipped.push((0, Box::new(item)));
            }
        }
        strategy
    }
}

/// The types of the elements of a [`Spread`](crate::Spread), and the way to take it apart.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct SpreadParts {
    pub(crate) types: &'static [Type],
    /// Moves the elements out of an `Option` of the `Spread`. It returns `None` for a value of another type.
    pub(crate) split: fn(&mut dyn Any) -> Option<Vec<Box<AnyValue>>>,
}

/// The shape of `T`.
#[derive(Debug)]
pub struct One<T: ?Sized>(PhantomData<T>);

/// The shape of `Option<T>`.
#[derive(Debug)]
pub struct Maybe<T: ?Sized>(PhantomData<T>);

/// The shape of `Many<T>`.
#[derive(Debug)]
pub struct Several<T: ?Sized>(PhantomData<T>);

/// The shape of `()`.
#[derive(Debug)]
pub enum Nothing {}

impl<T: Send + Sync + 'static> Shape for One<T> {
    type Value = T;
    type Item = T;
    const QUANTITY: Option<Quantity> = Some(Quantity::One);

    fn item(value: &T, age: usize) -> Option<&(dyn Any + Send + Sync)> {
        if age == 0 { Some(value) } else { None }
    }

    fn into_items(value: T) -> impl IntoIterator<Item = T> {
        Some(value)
    }
}

impl<T: Send + Sync + 'static> Shape for Maybe<T> {
    type Value = Option<T>;
    type Item = T;
    const QUANTITY: Option<Quantity> = Some(Quantity::Optional);

    fn item(value: &Option<T>, age: usize) -> Option<&(dyn Any + Send + Sync)> {
        One::item(value.as_ref()?, age)
    }

    fn into_items(value: Option<T>) -> impl IntoIterator<Item = T> {
        value
    }

    /// An iterator would copy the item twice, which stalls the processor.
    #[inline(always)]
    fn for_each_item(value: Option<T>, mut take: impl FnMut(T)) {
        if let Some(item) = value {
            take(item);
        }
    }
}

impl<T: Send + Sync + 'static> Shape for Several<T> {
    type Value = Many<T>;
    type Item = T;
    const QUANTITY: Option<Quantity> = Some(Quantity::Many);

    fn item(value: &Many<T>, age: usize) -> Option<&(dyn Any + Send + Sync)> {
        Some(&value[value.len().checked_sub(age + 1)?])
    }

    fn into_items(value: Many<T>) -> impl IntoIterator<Item = T> {
        value
    }

    fn evaluate(
        outcome: &mut Outcome,
        evaluator: impl Fn(&T) -> Strategy,
        mut skipped: Option<&mut SkippedResults>,
    ) -> Strategy {
        let mut most_severe = Strategy::Continue;
        if let Some(items) = outcome.get_mut::<Many<T>>() {
            let seen = Cell::new(0);
            let is_skipped = |item: &mut T| {
                let strategy = evaluator(item);
                most_severe = most_severe.max(strategy);
                seen.set(seen.get() + 1);
                strategy == Strategy::Skip
            };
            for item in items.extract_if(.., is_skipped) {
                if let Some(skipped) = &mut skipped {
                    skipped.push((seen.get() - 1, Box::new(item)));
                }
            }
        }
        most_severe
    }
}

impl Shape for Nothing {
    type Value = ();
    type Item = ();
    const QUANTITY: Option<Quantity> = None;

    fn item((): &(), _: usize) -> Option<&(dyn Any + Send + Sync)> {
        None
    }

    fn into_items((): ()) -> impl IntoIterator<Item = ()> {
        None
    }

    fn evaluate(
        outcome: &mut Outcome,
        evaluator: impl Fn(&()) -> Strategy,
        _: Option<&mut SkippedResults>,
    ) -> Strategy {
        let strategy = evaluator(&());
        if strategy == Strategy::Skip {
            *outcome = Outcome::empty();
        }
        strategy
    }
}

//! What a component returns once any `Result` is peeled off: one value, an `Option`, [`Many`] or `()`.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::vec;

use super::{Outcome, Quantity, Strategy};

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
        Self(Vec::from_iter(items))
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

/// How a returned value turns into results.
pub trait Shape: 'static {
    /// What the function, and a handler that recovers for it, returns.
    type Value: Send + Sync + 'static;
    /// One result, as an evaluator sees it.
    type Item: Send + Sync + 'static;
    /// How many results a call makes; `None` for `()`.
    const QUANTITY: Option<Quantity>;

    /// The item that is `age` places before the last.
    #[doc(hidden)]
    fn item(value: &Self::Value, age: usize) -> Option<&(dyn Any + Send + Sync)>;

    /// Drops the items that `evaluator` skips, and returns its gravest strategy.
    #[doc(hidden)]
    fn evaluate(outcome: &mut Outcome, evaluator: impl Fn(&Self::Item) -> Strategy) -> Strategy {
        let item = outcome.get().and_then(|value| Self::item(value, 0)?.downcast_ref());
        // A closure's `()` is not kept, and is still evaluated.
        let item = item.or((&() as &dyn Any).downcast_ref().filter(|_| Self::QUANTITY == Some(Quantity::One)));
        outcome.cleared_by(item.map_or(Strategy::Continue, evaluator))
    }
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
}

impl<T: Send + Sync + 'static> Shape for Maybe<T> {
    type Value = Option<T>;
    type Item = T;
    const QUANTITY: Option<Quantity> = Some(Quantity::Optional);

    fn item(value: &Option<T>, age: usize) -> Option<&(dyn Any + Send + Sync)> {
        One::item(value.as_ref()?, age)
    }
}

impl<T: Send + Sync + 'static> Shape for Several<T> {
    type Value = Many<T>;
    type Item = T;
    const QUANTITY: Option<Quantity> = Some(Quantity::Many);

    fn item(value: &Many<T>, age: usize) -> Option<&(dyn Any + Send + Sync)> {
        Some(&value[value.len().checked_sub(age + 1)?])
    }

    fn evaluate(outcome: &mut Outcome, evaluator: impl Fn(&T) -> Strategy) -> Strategy {
        let mut gravest = Strategy::Continue;
        if let Some(items) = outcome.get_mut::<Many<T>>() {
            items.retain(|item| {
                let strategy = evaluator(item);
                gravest = gravest.max(strategy);
                strategy != Strategy::Skip
            });
        }
        gravest
    }
}

impl Shape for Nothing {
    type Value = ();
    type Item = ();
    const QUANTITY: Option<Quantity> = None;

    fn item((): &(), _: usize) -> Option<&(dyn Any + Send + Sync)> {
        None
    }

    fn evaluate(outcome: &mut Outcome, evaluator: impl Fn(&()) -> Strategy) -> Strategy {
        outcome.cleared_by(evaluator(&()))
    }
}

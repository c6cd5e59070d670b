//! Several results of different types from one step.

use std::any::Any;
use std::marker::PhantomData;

use super::data::Quantity;
use super::outcome::Outcome;
use super::shape::{Shape, SkippedResults, SpreadParts};
use super::strategy::Strategy;
use crate::core::base::{AnyValue, Type};

/// Makes each element of a tuple a result of its own. A tuple without this marker is one result.
///
/// The tuple has two to eight elements, each of another type. An evaluator sees the whole tuple.
///
/// ```
/// # use pipeline::prelude::*;
/// struct Title(String);
/// struct Body(String);
///
/// #[step]
/// fn parse(#[input] page: &str) -> Spread<(Title, Body)> {
///     let (title, body) = page.split_once('\n').unwrap_or((page, ""));
///     Spread((Title(title.into()), Body(body.into())))
/// }
///
/// let output = Pipeline::<String>::builder("pages").step(parse).build()?.run_blocking("Hi\nthere".into())?;
/// assert_eq!(output.results().current::<Body>().unwrap().0, "there");
/// # Ok::<(), pipeline::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spread<T>(pub T);

/// The tuples that a [`Spread`] can hold.
#[diagnostic::on_unimplemented(message = "a `Spread` holds a tuple of two to eight results, not `{Self}`")]
pub trait ResultTuple: Send + Sync + 'static {
    #[doc(hidden)]
    const TYPES: &'static [Type];

    #[doc(hidden)]
    fn into_elements(self) -> Vec<Box<AnyValue>>;
}

/// Implements [`ResultTuple`] for the tuple of these types, whose indexes follow them.
macro_rules! result_tuple {
    ($($element:ident $index:tt),*) => {
        #[diagnostic::do_not_recommend]
        impl<$($element: Any + Send + Sync),*> ResultTuple for ($($element,)*) {
            const TYPES: &'static [Type] = &[$(Type::of::<$element>()),*];

            fn into_elements(self) -> Vec<Box<AnyValue>> {
                vec![$(Box::new(self.$index)),*]
            }
        }
    };
}

result_tuple!(A 0, B 1);
result_tuple!(A 0, B 1, C 2);
result_tuple!(A 0, B 1, C 2, D 3);
result_tuple!(A 0, B 1, C 2, D 3, E 4);
result_tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
result_tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
result_tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);

/// The shape of `Spread<T>`.
#[derive(Debug)]
pub struct Spreading<T>(PhantomData<T>);

impl<T: ResultTuple> Shape for Spreading<T> {
    type Value = Spread<T>;
    type Item = T;
    const QUANTITY: Option<Quantity> = Some(Quantity::One);
    const PARTS: Option<SpreadParts> = Some(SpreadParts { types: T::TYPES, split: split::<T> });

    fn item(value: &Spread<T>, age: usize) -> Option<&AnyValue> {
        if age == 0 { Some(&value.0) } else { None }
    }

    fn into_items(value: Spread<T>) -> impl IntoIterator<Item = T> {
        Some(value.0)
    }

    fn evaluate(
        outcome: &mut Outcome,
        evaluator: impl Fn(&T) -> Strategy,
        skipped: Option<&mut SkippedResults>,
    ) -> Strategy {
        let strategy = outcome.get::<Spread<T>>().map_or(Strategy::Continue, |spread| evaluator(&spread.0));
        if strategy == Strategy::Skip
            && let (Some(Spread(tuple)), Some(skipped)) = (outcome.take::<Spread<T>>(), skipped)
        {
            skipped.extend(tuple.into_elements().into_iter().enumerate());
        }
        strategy
    }
}

/// Moves the elements out of an `Option<Spread<T>>`.
fn split<T: ResultTuple>(value: &mut dyn Any) -> Option<Vec<Box<AnyValue>>> {
    Some(value.downcast_mut::<Option<Spread<T>>>()?.take()?.0.into_elements())
}

/// The shape in which the elements of any [`Spread`] are stored.
pub(crate) enum SpreadElements {}

impl Shape for SpreadElements {
    type Value = Vec<Box<AnyValue>>;
    type Item = Box<AnyValue>;
    const QUANTITY: Option<Quantity> = Some(Quantity::Many);

    fn item(elements: &Self::Value, age: usize) -> Option<&AnyValue> {
        Some(&**elements.iter().nth_back(age)?)
    }

    fn into_items(elements: Self::Value) -> impl IntoIterator<Item = Self::Item> {
        elements
    }
}

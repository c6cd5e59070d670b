//! Aggregations, which combine the segments of one extent of a window into the value that it fires.

use std::collections::VecDeque;

use serde::de::DeserializeOwned;

use super::amount::{Amount, Numeric};
use super::reduction::WindowReduction;
use crate::Error;
use crate::records::ArithmeticError;
use crate::records::aggregate::{Average, Extreme, Operand, Sum};
use crate::stream::model::Segment;

/// Combines the segments of one extent of a window into the value that it fires. [`fold`] makes one of closures.
pub trait Aggregation<T>: Send + 'static {
    /// What an extent holds. It is saved in checkpoints.
    type State: serde::Serialize + DeserializeOwned + Send + 'static;
    /// What a firing carries.
    type Output: Segment;

    /// Returns the aggregation's name. A checkpoint that was made under another name is refused.
    fn name(&self) -> String;

    /// Returns the state of a new extent.
    fn start(&self) -> Self::State;

    /// Returns whether the window takes the segment, or else skips it. By default it takes all.
    ///
    /// # Errors
    ///
    /// Fails with the reason for rejecting the segment.
    fn takes(&self, _segment: &T) -> Result<bool, String> {
        Ok(true)
    }

    /// Whether the window calls [`check`](Self::check).
    #[doc(hidden)]
    const CHECKS_STATE: bool = false;

    /// Gives the reason for rejecting a segment that cannot enter an extent with this state. [`add`](Self::add) must
    /// fail for such a segment, and leave the state as it was.
    #[doc(hidden)]
    fn check(&self, _state: &Self::State, _segment: &T) -> Result<(), String> {
        Ok(())
    }

    /// Whether [`check`](Self::check) can reject this segment for some state.
    #[doc(hidden)]
    fn may_conflict(&self, _segment: &T) -> bool {
        Self::CHECKS_STATE
    }

    /// Adds a segment if it passes [`takes`](Self::takes) and [`check`](Self::check), and returns whether it has. An
    /// aggregation overrides this to read the segment only once.
    #[doc(hidden)]
    #[inline(always)]
    fn add_if_taken(&self, state: &mut Self::State, segment: &T) -> Result<bool, Error> {
        if self.takes(segment) != Ok(true) {
            return Ok(false);
        }
        match self.add(state, segment) {
            Err(_) if Self::CHECKS_STATE && self.check(state, segment).is_err() => Ok(false),
            added => added.map(|()| true),
        }
    }

    /// Adds a segment to an extent's state.
    ///
    /// # Errors
    ///
    /// An error fails the run.
    fn add(&self, state: &mut Self::State, segment: &T) -> Result<(), Error>;

    /// Returns whether [`merge`](Self::merge) is implemented, which sessions need. The default is false.
    fn can_merge(&self) -> bool {
        false
    }

    /// Adds a later session's state to an earlier one's.
    ///
    /// # Errors
    ///
    /// An error fails the run. The default always fails.
    fn merge(&self, _earlier: &mut Self::State, _later: Self::State) -> Result<(), Error> {
        Err("this aggregation cannot merge".into())
    }

    /// Returns a copy of the state if the output does not depend on the order of the segments. The default is `None`.
    ///
    /// An aggregation that returns `Some` promises that it [can merge](Self::can_merge), and that adding segments to
    /// separate states and merging those, in any order, gives the same output as adding all of them to one state. A
    /// sliding window can then add each segment to one state that its extents share, rather than to every extent.
    ///
    /// The method must return `Some` for every state or for none.
    fn copy_state(&self, _state: &Self::State) -> Option<Self::State> {
        None
    }

    /// Returns the value to fire for a state.
    fn output(&self, state: &Self::State) -> Self::Output;
}

/// Counts the segments.
pub fn count<T: 'static>() -> impl Aggregation<T, Output = u64> {
    CountSegments
}

/// The aggregation that [`count`] returns.
struct CountSegments;

impl<T> Aggregation<T> for CountSegments {
    type State = u64;
    type Output = u64;

    fn name(&self) -> String {
        "count".into()
    }

    fn start(&self) -> u64 {
        0
    }

    #[inline]
    fn add(&self, count: &mut u64, _segment: &T) -> Result<(), Error> {
        *count += 1;
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    #[inline]
    fn merge(&self, earlier: &mut u64, later: u64) -> Result<(), Error> {
        *earlier += later;
        Ok(())
    }

    fn copy_state(&self, count: &u64) -> Option<u64> {
        Some(*count)
    }

    fn output(&self, count: &u64) -> u64 {
        *count
    }
}

/// Collects the segments, in the order of their arrival.
pub fn conj<T: Segment + DeserializeOwned>() -> impl Aggregation<T, Output = Vec<T>> {
    CollectSegments
}

/// The aggregation that [`conj`] returns.
struct CollectSegments;

impl<T: Segment + DeserializeOwned> Aggregation<T> for CollectSegments {
    type State = VecDeque<T>;
    type Output = Vec<T>;

    fn name(&self) -> String {
        "conj".into()
    }

    fn start(&self) -> VecDeque<T> {
        VecDeque::new()
    }

    fn add(&self, all: &mut VecDeque<T>, segment: &T) -> Result<(), Error> {
        all.push_back(segment.clone());
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    /// Moves the segments of the shorter session, because input that comes newest first would otherwise take quadratic
    /// time.
    fn merge(&self, earlier: &mut VecDeque<T>, mut later: VecDeque<T>) -> Result<(), Error> {
        if later.len() > earlier.len() {
            while let Some(segment) = earlier.pop_back() {
                later.push_front(segment);
            }
            *earlier = later;
        } else {
            earlier.append(&mut later);
        }
        Ok(())
    }

    fn output(&self, all: &VecDeque<T>) -> Vec<T> {
        all.iter().cloned().collect()
    }
}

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

/// Sums an amount of each segment. Decimals add exactly. An integer's overflow fails the run, as do mixed currencies.
pub fn sum<T, A: Amount, F: Fn(&T) -> A + Send + 'static>(amount: F) -> OfAmounts<F, A::Number, Sum> {
    OfAmounts { amount, init: None, reduction: Sum }
}

/// Finds the least amount of any segment.
pub fn min<T, A: Amount, F: Fn(&T) -> A + Send + 'static>(amount: F) -> OfAmounts<F, A::Number, Extreme> {
    OfAmounts { amount, init: None, reduction: Extreme::MIN }
}

/// Finds the greatest amount of any segment.
pub fn max<T, A: Amount, F: Fn(&T) -> A + Send + 'static>(amount: F) -> OfAmounts<F, A::Number, Extreme> {
    OfAmounts { amount, init: None, reduction: Extreme::MAX }
}

/// Computes the mean of an amount of each segment.
pub fn average<T, A: Amount, F: Fn(&T) -> A + Send + 'static>(amount: F) -> OfAmounts<F, A::Number, Average> {
    OfAmounts { amount, init: None, reduction: Average }
}

/// An aggregation of one amount from each segment, as [`sum`], [`min`], [`max`] and [`average`] return. A segment whose
/// amount is `None` is skipped.
pub struct OfAmounts<F, N, R> {
    amount: F,
    init: Option<N>,
    reduction: R,
}

impl<F, N: Numeric> OfAmounts<F, N, Extreme> {
    /// Sets an amount that each extent starts with. By default there is none.
    pub fn init(self, init: impl Into<Option<N::Init>>) -> Self {
        Self { init: init.into().map(Into::into), ..self }
    }
}

impl<T, A: Amount, F: Fn(&T) -> A + Send + 'static, R: WindowReduction<A::Number>> Aggregation<T>
    for OfAmounts<F, A::Number, R>
{
    type State = R::State;
    type Output = R::Output;

    fn name(&self) -> String {
        let init = self.init.clone().map(|init| format!(" from {}", init.into_quantity().exact.to_value()));
        format!("{}{}", self.reduction.name(), init.unwrap_or_default())
    }

    fn start(&self) -> R::State {
        self.init.clone().map(R::single).unwrap_or_default()
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        (self.amount)(segment).amount().map(|amount| amount.is_some())
    }

    const CHECKS_STATE: bool = <A::Number as Numeric>::HAS_CURRENCY;

    fn check(&self, state: &R::State, segment: &T) -> Result<(), String> {
        let Some(amount) = (self.amount)(segment).amount()? else { return Ok(()) };
        match self.reduction.merge(&mut state.clone(), R::single(amount)) {
            Err(error @ ArithmeticError::MixedCurrencies(..)) => {
                Err(arithmetic_failure(self.reduction.name(), error).to_string())
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn may_conflict(&self, segment: &T) -> bool {
        let has_currency = |amount: A::Number| amount.into_quantity().has_currency();
        <A::Number as Numeric>::HAS_CURRENCY
            && (self.amount)(segment).amount().is_ok_and(|amount| amount.is_some_and(has_currency))
    }

    #[inline(always)]
    fn add_if_taken(&self, state: &mut R::State, segment: &T) -> Result<bool, Error> {
        let Ok(Some(amount)) = (self.amount)(segment).amount() else { return Ok(false) };
        match self.reduction.merge(state, R::single(amount)) {
            Ok(()) => Ok(true),
            Err(ArithmeticError::MixedCurrencies(..)) => Ok(false),
            Err(error) => Err(arithmetic_failure(self.reduction.name(), error)),
        }
    }

    #[inline]
    fn add(&self, state: &mut R::State, segment: &T) -> Result<(), Error> {
        match (self.amount)(segment).amount()? {
            Some(amount) => Aggregation::<T>::merge(self, state, R::single(amount)),
            None => Ok(()),
        }
    }

    fn can_merge(&self) -> bool {
        true
    }

    #[inline]
    fn merge(&self, earlier: &mut R::State, later: R::State) -> Result<(), Error> {
        self.reduction.merge(earlier, later).map_err(|error| arithmetic_failure(self.reduction.name(), error))
    }

    fn copy_state(&self, state: &R::State) -> Option<R::State> {
        Some(state.clone())
    }

    fn output(&self, state: &R::State) -> R::Output {
        R::output(state)
    }
}

/// Words the error of the reduction with this name.
#[cold]
fn arithmetic_failure(name: &str, error: ArithmeticError) -> Error {
    format!("the {name} {error}").into()
}

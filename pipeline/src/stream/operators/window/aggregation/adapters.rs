//! Wrappers that change an aggregation's output or its name.

use super::{Aggregation, ArrivalCounter, Member, Operands};
use crate::Error;
use crate::stream::model::Segment;

/// Methods that every [`Aggregation`] has.
pub trait AggregationExt<T>: Aggregation<T> + Sized {
    /// Converts each output before it is fired. The saved state is the same with any conversion, or with none.
    fn map<O: Segment, F: Fn(Self::Output) -> O + Send + 'static>(self, convert: F) -> Mapped<Self, F> {
        Mapped { inner: self, convert }
    }

    /// Adds a label to the aggregation's [name](Aggregation::name), to tell it from another of its kind in a tuple.
    fn named(self, label: &'static str) -> Named<Self> {
        Named { inner: self, label }
    }

    /// Makes a [`Member`] of any aggregation. Its output is `None` until it has taken a segment.
    fn optional(self) -> Optional<Self> {
        Optional { inner: self }
    }
}

impl<T, A: Aggregation<T>> AggregationExt<T> for A {}

/// Implements the items of [`Aggregation`] that concern the state, for a wrapper whose state is that of `self.inner`.
macro_rules! forward_state {
    () => {
        type State = A::State;

        fn start(&self) -> A::State {
            self.inner.start()
        }

        #[inline]
        fn takes(&self, segment: &T) -> Result<bool, String> {
            self.inner.takes(segment)
        }

        const CHECKS_STATE: bool = A::CHECKS_STATE;

        #[inline]
        fn check(&self, state: &A::State, segment: &T) -> Result<(), String> {
            self.inner.check(state, segment)
        }

        #[inline]
        fn add(&self, state: &mut A::State, segment: &T) -> Result<(), Error> {
            self.inner.add(state, segment)
        }

        #[inline(always)]
        fn add_if_taken(&self, state: &mut A::State, segment: &T) -> Result<bool, Error> {
            self.inner.add_if_taken(state, segment)
        }

        fn can_merge(&self) -> bool {
            self.inner.can_merge()
        }

        #[inline]
        fn merge(&self, earlier: &mut A::State, later: A::State) -> Result<(), Error> {
            self.inner.merge(earlier, later)
        }

        fn copy_state(&self, state: &A::State) -> Option<A::State> {
            self.inner.copy_state(state)
        }

        fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
            self.inner.set_arrival_counter(arrivals);
        }

        fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<A::State>> {
            self.inner.operands(segments)
        }
    };
}

/// An aggregation whose output is converted. [`AggregationExt::map`] returns one.
pub struct Mapped<A, F> {
    inner: A,
    convert: F,
}

impl<T, A: Aggregation<T>, O: Segment, F: Fn(A::Output) -> O + Send + 'static> Aggregation<T> for Mapped<A, F> {
    type Output = O;

    forward_state!();

    fn name(&self) -> String {
        self.inner.name()
    }

    fn output(&self, state: &A::State) -> O {
        (self.convert)(self.inner.output(state))
    }
}

/// The conversion takes the inner output, so that output has to be right for an empty state too.
impl<T, A, O: Segment, F: Fn(A::Output) -> O + Send + 'static> Member<T> for Mapped<A, F>
where
    A: Member<T, Value = <A as Aggregation<T>>::Output>,
{
    type Value = O;

    fn value(&self, state: &A::State) -> O {
        (self.convert)(self.inner.value(state))
    }
}

/// An aggregation with a label. [`AggregationExt::named`] returns one.
pub struct Named<A> {
    inner: A,
    label: &'static str,
}

impl<T, A: Aggregation<T>> Aggregation<T> for Named<A> {
    type Output = A::Output;

    forward_state!();

    fn name(&self) -> String {
        format!("{} = {}", self.label, self.inner.name())
    }

    fn output(&self, state: &A::State) -> A::Output {
        self.inner.output(state)
    }
}

impl<T, A: Member<T>> Member<T> for Named<A> {
    type Value = A::Value;

    fn value(&self, state: &A::State) -> A::Value {
        self.inner.value(state)
    }
}

/// An aggregation that knows whether it has taken a segment. [`AggregationExt::optional`] returns one.
pub struct Optional<A> {
    inner: A,
}

impl<T, A: Aggregation<T>> Aggregation<T> for Optional<A> {
    /// The inner state is in a tuple, because a checkpoint could not tell `None` from an inner state that is null.
    type State = Option<(A::State,)>;
    type Output = Option<A::Output>;

    fn name(&self) -> String {
        format!("optional {}", self.inner.name())
    }

    fn start(&self) -> Self::State {
        None
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        self.inner.takes(segment)
    }

    const CHECKS_STATE: bool = A::CHECKS_STATE;

    fn check(&self, state: &Self::State, segment: &T) -> Result<(), String> {
        match state {
            Some((state,)) if self.inner.takes(segment)? => self.inner.check(state, segment),
            _ => Ok(()),
        }
    }

    #[inline]
    fn add(&self, state: &mut Self::State, segment: &T) -> Result<(), Error> {
        if !self.inner.takes(segment)? {
            return Ok(());
        }
        let (state,) = state.get_or_insert_with(|| (self.inner.start(),));
        self.inner.add(state, segment)
    }

    fn can_merge(&self) -> bool {
        self.inner.can_merge()
    }

    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), Error> {
        match (earlier, later) {
            (Some((earlier,)), Some((later,))) => self.inner.merge(earlier, later)?,
            (earlier @ None, later) => *earlier = later,
            (Some(_), None) => {}
        }
        Ok(())
    }

    fn copy_state(&self, state: &Self::State) -> Option<Self::State> {
        match state {
            Some((state,)) => Some(Some((self.inner.copy_state(state)?,))),
            None => self.inner.copy_state(&self.inner.start()).map(|_| None),
        }
    }

    fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
        self.inner.set_arrival_counter(arrivals);
    }

    fn output(&self, state: &Self::State) -> Self::Output {
        state.as_ref().map(|(state,)| self.inner.output(state))
    }
}

impl<T, A: Aggregation<T>> Member<T> for Optional<A> {
    type Value = Self::Output;

    fn value(&self, state: &Self::State) -> Self::Output {
        self.output(state)
    }
}

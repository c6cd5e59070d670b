//! The least or greatest of keys that may be times.

use std::cmp::Ordering;

use super::operands::OperandFns;
use super::{Aggregation, AggregationExt, Member, Operands, Reading, Sortable, failure};
use crate::Error;
use crate::records::Time;
use crate::records::aggregate::{SortKey, Unit};

/// Finds the earliest time of any segment. A segment whose time is `None` is skipped.
pub fn earliest<T: 'static, S: Into<Option<Time>>>(
    time: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<Time>, Value = Option<Time>> {
    extreme_time(Ordering::Less, time)
}

/// Finds the latest time of any segment. A segment whose time is `None` is skipped.
pub fn latest<T: 'static, S: Into<Option<Time>>>(
    time: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<Time>, Value = Option<Time>> {
    extreme_time(Ordering::Greater, time)
}

fn extreme_time<T: 'static, S: Into<Option<Time>>>(
    wanted: Ordering,
    time: impl Fn(&T) -> S + Send + 'static,
) -> impl Member<T, Output = Option<Time>, Value = Option<Time>> {
    let name = if wanted.is_lt() { "earliest" } else { "latest" };
    let key = move |segment: &T| -> Option<Time> { time(segment).into() };
    ExtremeKey { name, wanted, key, init: None }.map(|key| key?.into_time())
}

/// An aggregation that keeps the least or greatest key of any segment.
pub(crate) struct ExtremeKey<F> {
    pub name: &'static str,
    /// How a key must compare to the best so far to replace it.
    pub wanted: Ordering,
    pub key: F,
    /// The key that each extent starts with. Every key that `key` returns must be comparable with it.
    pub init: Option<SortKey>,
}

impl<T, S: Sortable, F: Fn(&T) -> S + Send + 'static> Aggregation<T> for ExtremeKey<F> {
    type State = Option<SortKey>;
    type Output = Option<SortKey>;

    fn name(&self) -> String {
        self.name.into()
    }

    fn start(&self) -> Self::State {
        self.init.clone()
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        Ok((self.key)(segment).sort_key()?.is_some())
    }

    const CHECKS_STATE: bool = S::MAY_MIX_UNITS;

    fn check(&self, best: &Self::State, segment: &T) -> Result<(), String> {
        if let Some(key) = (self.key)(segment).sort_key()? {
            key.unit().after(best.as_ref().map(SortKey::unit)).map_err(|error| failure(self.name, error))?;
        }
        Ok(())
    }

    #[inline]
    fn add(&self, best: &mut Self::State, segment: &T) -> Result<(), Error> {
        self.merge(best, (self.key)(segment).sort_key()?)
    }

    fn can_merge(&self) -> bool {
        true
    }

    #[inline]
    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), Error> {
        match (earlier, later) {
            (Some(best), Some(key)) => {
                best.keep_extreme(key, self.wanted).map_err(|error| failure(self.name, error))?
            }
            (earlier @ None, later) => *earlier = later,
            (Some(_), None) => {}
        }
        Ok(())
    }

    fn copy_state(&self, best: &Self::State) -> Option<Self::State> {
        Some(best.clone())
    }

    /// Where keys may be of several units, only plain numbers are operands, and a state that holds a time accepts no
    /// operands.
    fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<Self::State>> {
        let (init, wanted, may_mix) = (self.init.clone(), self.wanted, S::MAY_MIX_UNITS);
        let operand = |key: SortKey| (!may_mix || key.unit() == Unit::Number).then_some(key);
        let accepts = move |best: &Option<SortKey>| !may_mix || !matches!(best, Some(SortKey::Time(_)));
        let add = move |best: &mut Option<SortKey>, key: &SortKey| match best {
            Some(best) => best.keep_extreme(key.clone(), wanted).expect("the units go together"),
            None => *best = Some(key.clone()),
        };
        let functions = OperandFns { start: move || init.clone(), accepts, add };
        Some(Operands::read(segments, |segment| Reading::of((self.key)(segment).sort_key(), operand), functions))
    }

    fn output(&self, best: &Self::State) -> Self::Output {
        best.clone()
    }
}

impl<T, S: Sortable, F: Fn(&T) -> S + Send + 'static> Member<T> for ExtremeKey<F> {
    type Value = Option<SortKey>;

    fn value(&self, best: &Self::State) -> Self::Value {
        best.clone()
    }
}

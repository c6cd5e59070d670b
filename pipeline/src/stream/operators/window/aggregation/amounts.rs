//! The aggregations that do arithmetic on one amount of each segment.

use super::operands::OperandFns;
use super::{Aggregation, Member, Operands, Reading, failure};
use crate::Error;
use crate::records::ArithmeticError;
use crate::records::aggregate::{Average, Extreme, Operand, Sum};
use crate::stream::operators::window::amount::{Amount, Numeric};
use crate::stream::operators::window::reduction::WindowReduction;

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
        let Some(amount) = (self.amount)(segment).amount()?.filter(Operand::has_currency) else { return Ok(()) };
        match self.reduction.merge(&mut state.clone(), R::single(amount)) {
            Err(error @ ArithmeticError::MixedCurrencies(..)) => Err(failure(self.reduction.name(), error)),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn add_if_taken(&self, state: &mut R::State, segment: &T) -> Result<bool, Error> {
        let Ok(Some(amount)) = (self.amount)(segment).amount() else { return Ok(false) };
        match self.reduction.merge(state, R::single(amount)) {
            Ok(()) => Ok(true),
            Err(ArithmeticError::MixedCurrencies(..)) => Ok(false),
            Err(error) => Err(failure(self.reduction.name(), error).into()),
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
        self.reduction.merge(earlier, later).map_err(|error| failure(self.reduction.name(), error).into())
    }

    fn copy_state(&self, state: &R::State) -> Option<R::State> {
        Some(state.clone())
    }

    fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<R::State>> {
        let operand = |amount: A::Number| (!amount.has_currency() && R::is_safe(&amount)).then(|| R::single(amount));
        let (start, reduction) = (Aggregation::<T>::start(self), self.reduction.clone());
        let add = move |state: &mut R::State, single: &R::State| {
            reduction.merge(state, single.clone()).expect("a state with room takes any safe amount");
        };
        let functions = OperandFns { start: move || start.clone(), accepts: |state: &_| R::has_room(state), add };
        Some(Operands::read(segments, |segment| Reading::of((self.amount)(segment).amount(), operand), functions))
    }

    fn output(&self, state: &R::State) -> R::Output {
        R::output(state)
    }
}

impl<T, A: Amount, F: Fn(&T) -> A + Send + 'static, R: WindowReduction<A::Number>> Member<T>
    for OfAmounts<F, A::Number, R>
{
    type Value = R::MemberValue;

    fn value(&self, state: &R::State) -> R::MemberValue {
        R::member_value(state)
    }
}

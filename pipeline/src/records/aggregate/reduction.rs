//! The reductions: [`Sum`], [`Extreme`] and [`Average`].

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::operand::Operand;
use crate::records::{ArithmeticError, Exact, ExactAmount, Number, PackedAmount};

/// A way to combine any number of amounts of type `N` into one state.
pub trait Reduction<N> {
    /// What the amounts so far come to. The default is the state of no amounts.
    type State: Clone + Default;

    /// Returns the state of one amount alone.
    fn single(amount: N) -> Self::State;

    /// Adds the amounts of a later state to an earlier one.
    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), ArithmeticError>;
}

/// A reduction of exact quantities, whose result is a quantity too.
pub trait QuantityReduction: Reduction<ExactAmount> {
    /// Adds a plain number, which most amounts are. A reduction overrides this to skip the comparison of currencies.
    #[inline(always)]
    fn add_number(&self, state: &mut Self::State, number: Number) -> Result<(), ArithmeticError> {
        self.merge(state, Self::single(number.into()))
    }

    /// Returns the result, or `None` if it needs at least one amount and had none.
    fn result(state: Self::State) -> Option<ExactAmount>;
}

/// The total of the amounts.
#[derive(Clone)]
pub struct Sum;

impl<N: Operand> Reduction<N> for Sum {
    type State = N::Total;

    #[inline(always)]
    fn single(amount: N) -> N::Total {
        amount.into_total()
    }

    #[inline(always)]
    fn merge(&self, earlier: &mut N::Total, later: N::Total) -> Result<(), ArithmeticError> {
        N::add_total(earlier, later)
    }
}

impl QuantityReduction for Sum {
    fn result(total: PackedAmount) -> Option<ExactAmount> {
        Some(total.unpack())
    }
}

/// The least or the greatest amount. It holds how a new amount must compare to the best so far to replace it.
#[derive(Clone, PartialEq)]
pub struct Extreme(Ordering);

impl Extreme {
    pub const MIN: Self = Self(Ordering::Less);
    pub const MAX: Self = Self(Ordering::Greater);
}

impl<N: Operand> Reduction<N> for Extreme {
    type State = Option<N>;

    #[inline]
    fn single(amount: N) -> Option<N> {
        Some(amount)
    }

    #[inline]
    fn merge(&self, earlier: &mut Option<N>, later: Option<N>) -> Result<(), ArithmeticError> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => earlier.keep_extreme(later, self.0)?,
            (earlier @ None, later) => *earlier = later,
            (Some(_), None) => {}
        }
        Ok(())
    }
}

impl QuantityReduction for Extreme {
    fn result(best: Option<ExactAmount>) -> Option<ExactAmount> {
        best
    }
}

/// The arithmetic mean of the amounts.
#[derive(Clone)]
pub struct Average;

/// The state of an [`Average`]: the total and the count. It is a tuple because checkpoints hold it as a pair.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mean(ExactAmount, u64);

impl Mean {
    #[cfg(feature = "stream")]
    pub(crate) fn total(&self) -> &ExactAmount {
        &self.0
    }

    /// Returns the mean, or `None` if there were no amounts.
    pub fn number(&self) -> Option<Number> {
        let Self(total, count) = self;
        // How a total is stored depends on the order of its amounts, and decides how often the division rounds. So the
        // total is first brought into the one form that its value has.
        match total.exact.as_number() {
            Some(number) => Exact::Number(number).mean(*count),
            None => total.exact.mean(*count),
        }
    }
}

impl<N: Operand> Reduction<N> for Average {
    type State = Mean;

    #[inline]
    fn single(amount: N) -> Mean {
        Mean(amount.into_quantity(), 1)
    }

    #[inline]
    fn merge(
        &self,
        Mean(total, count): &mut Mean,
        Mean(later_total, later_count): Mean,
    ) -> Result<(), ArithmeticError> {
        total.add(&later_total)?;
        *count += later_count;
        Ok(())
    }
}

impl QuantityReduction for Average {
    #[inline(always)]
    fn add_number(&self, Mean(total, count): &mut Mean, number: Number) -> Result<(), ArithmeticError> {
        total.add_number(number)?;
        *count += 1;
        Ok(())
    }

    fn result(mean: Mean) -> Option<ExactAmount> {
        let number = mean.number()?;
        let Mean(total, _) = mean;
        Some(total.with_number(Exact::Number(number)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Value;

    fn reduce<R: QuantityReduction>(reduction: R, amounts: &[&str]) -> Result<String, ArithmeticError> {
        let mut state = R::State::default();
        for amount in amounts {
            reduction.merge(&mut state, R::single(Value::from(*amount).quantity().unwrap()))?;
        }
        Ok(Value::from(R::result(state).map(|result| result.to_value())).to_string())
    }

    #[test]
    fn reductions_are_exact() {
        let amounts = ["0.2", "0.1", "0.3"];
        assert_eq!(reduce(Sum, &amounts).unwrap(), "0.6");
        assert_eq!(reduce(Extreme::MIN, &amounts).unwrap(), "0.1");
        assert_eq!(reduce(Extreme::MAX, &amounts).unwrap(), "0.3");
        assert_eq!(reduce(Average, &amounts).unwrap(), "0.2");
    }

    #[test]
    fn only_a_sum_has_a_result_without_amounts() {
        assert_eq!(reduce(Sum, &[]).unwrap(), "0");
        assert_eq!(reduce(Extreme::MIN, &[]).unwrap(), "null");
        assert_eq!(reduce(Average, &[]).unwrap(), "null");
    }

    #[test]
    fn currencies_do_not_mix() {
        assert!(matches!(reduce(Average, &["$1", "2", "€3"]), Err(ArithmeticError::MixedCurrencies(..))));
    }

    #[cfg(feature = "stream")]
    #[test]
    fn a_mean_is_saved_as_a_pair() {
        let total = ExactAmount::from(Number::from(7));
        let (mean, pair) = (Mean(total.clone(), 2), (total, 2u64));
        assert_eq!(rmp_serde::to_vec(&mean).unwrap(), rmp_serde::to_vec(&pair).unwrap());
        assert_eq!(rmp_serde::to_vec_named(&mean).unwrap(), rmp_serde::to_vec_named(&pair).unwrap());
    }
}

//! The aggregations that find the median and other quantiles of an amount.

use serde::{Deserialize, Serialize};

use super::operands::OperandFns;
use super::{Aggregation, AggregationExt, Member, Operands, Reading, failure, or_panic};
use crate::Error;
use crate::core::join_with_commas;
use crate::records::Number;
use crate::records::aggregate::{Operand, QuantileSketch, Share, Unit};
use crate::stream::operators::window::amount::{Amount, Numeric};

/// The most quantiles that one aggregation finds.
const QUANTILE_LIMIT: usize = 100;

/// What a quantile of an amount is fired as, which is the same as for its sum.
type Quantile<A> = <<A as Amount>::Number as Numeric>::Output;

/// Finds the [`quantile`] 0.5. Of an even number of amounts, that is the lesser of the middle two.
pub fn median<T: 'static, A: Amount>(
    amount: impl Fn(&T) -> A + Send + 'static,
) -> impl Member<T, Output = Option<Quantile<A>>, Value = Option<Quantile<A>>> {
    Quantiles { shares: vec![Share::HALF], amount }.map(|quantiles| quantiles?.pop())
}

/// Finds the least amount that at least this share of the amounts does not exceed, in bounded memory. A segment whose
/// amount is `None` is skipped.
///
/// The result is exact for up to 1,024 distinct amounts. Beyond that, it is an amount that occurred and is less than
/// 0.8% below the exact result. That error can be greater only if the amounts span more than nine orders of magnitude.
///
/// # Panics
///
/// Panics unless the share is from 0 to 1.
#[track_caller]
pub fn quantile<T: 'static, A: Amount>(
    share: f64,
    amount: impl Fn(&T) -> A + Send + 'static,
) -> impl Member<T, Output = Option<Quantile<A>>, Value = Option<Quantile<A>>> {
    quantiles([share], amount).map(|quantiles| quantiles?.pop())
}

/// Finds a [`quantile`] for each of the shares, in the memory of one.
///
/// # Panics
///
/// Panics unless there are from 1 to 100 shares, each from 0 to 1.
#[track_caller]
pub fn quantiles<T: 'static, A: Amount, const N: usize>(
    shares: [f64; N],
    amount: impl Fn(&T) -> A + Send + 'static,
) -> impl Member<T, Output = Option<Vec<Quantile<A>>>, Value = Option<Vec<Quantile<A>>>> {
    Quantiles { shares: or_panic(self::shares(&shares)), amount }
}

/// Converts the shares whose quantiles are to be found, or says what is wrong with them.
pub(crate) fn shares(shares: &[f64]) -> Result<Vec<Share>, String> {
    if !(1..=QUANTILE_LIMIT).contains(&shares.len()) {
        return Err(format!("there must be from 1 to {QUANTILE_LIMIT} quantiles, not {}", shares.len()));
    }
    let convert = |&share| Share::new(share).ok_or_else(|| format!("a quantile must be from 0 to 1, not {share}"));
    shares.iter().map(convert).collect()
}

/// An aggregation that finds quantiles of an amount.
pub(crate) struct Quantiles<F> {
    pub shares: Vec<Share>,
    pub amount: F,
}

/// The state of a [`Quantiles`].
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Distribution {
    sketch: QuantileSketch,
    unit: Option<Unit>,
}

impl Distribution {
    /// Returns the unit of the distribution once amounts of another unit have joined it.
    #[inline]
    fn joint_unit(&self, unit: Unit) -> Result<Unit, String> {
        unit.after(self.unit).map_err(|error| failure("quantile", error))
    }
}

/// Returns the number that is nearest to an amount, with its unit, or `None` to skip the segment.
#[inline]
fn read(amount: impl Amount) -> Result<Option<(Number, Unit)>, String> {
    let Some(amount) = amount.amount()?.map(Operand::into_quantity) else { return Ok(None) };
    let number = amount.exact.nearest().map_err(|_| "the amount is too large for a quantile")?;
    Ok(Some((number, Unit::of(&amount))))
}

impl<T, A: Amount, F: Fn(&T) -> A + Send + 'static> Aggregation<T> for Quantiles<F> {
    type State = Distribution;
    type Output = Option<Vec<Quantile<A>>>;

    fn name(&self) -> String {
        format!("quantile {}", join_with_commas(self.shares.iter().map(|share| share.as_f64())))
    }

    fn start(&self) -> Distribution {
        Distribution::default()
    }

    #[inline]
    fn takes(&self, segment: &T) -> Result<bool, String> {
        Ok(read((self.amount)(segment))?.is_some())
    }

    const CHECKS_STATE: bool = <A::Number as Numeric>::HAS_CURRENCY;

    fn check(&self, distribution: &Distribution, segment: &T) -> Result<(), String> {
        if let Some((_, unit)) = read((self.amount)(segment))? {
            distribution.joint_unit(unit)?;
        }
        Ok(())
    }

    #[inline]
    fn add(&self, distribution: &mut Distribution, segment: &T) -> Result<(), Error> {
        if let Some((number, unit)) = read((self.amount)(segment))? {
            distribution.unit = Some(distribution.joint_unit(unit)?);
            distribution.sketch.insert(number);
        }
        Ok(())
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn merge(&self, earlier: &mut Distribution, later: Distribution) -> Result<(), Error> {
        if let Some(unit) = later.unit {
            earlier.unit = Some(earlier.joint_unit(unit)?);
            earlier.sketch.merge(later.sketch);
        }
        Ok(())
    }

    fn copy_state(&self, distribution: &Distribution) -> Option<Distribution> {
        Some(distribution.clone())
    }

    fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<Distribution>> {
        let plain_number = |(number, unit)| (unit == Unit::Number).then_some(number);
        let add = |distribution: &mut Distribution, number: &Number| {
            distribution.unit.get_or_insert(Unit::Number);
            distribution.sketch.insert(*number);
        };
        let functions = OperandFns { start: Distribution::default, accepts: |_: &_| true, add };
        let read = |segment: &T| Reading::of(read((self.amount)(segment)), plain_number);
        Some(Operands::read(segments, read, functions).slow_to_add())
    }

    fn output(&self, Distribution { sketch, unit }: &Distribution) -> Self::Output {
        let currency = unit.and_then(Unit::currency);
        let quantile = |&share| Some(A::Number::output_of_number(sketch.quantile(share)?, currency));
        self.shares.iter().map(quantile).collect()
    }
}

impl<T, A: Amount, F: Fn(&T) -> A + Send + 'static> Member<T> for Quantiles<F> {
    type Value = Self::Output;

    fn value(&self, distribution: &Distribution) -> Self::Output {
        self.output(distribution)
    }
}

//! What a window fires for each of the reductions in [`crate::records::aggregate`].

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::aggregation::{AMOUNT_BOUND, TOTAL_BOUND};
use super::amount::Numeric;
use crate::records::Number;
use crate::records::aggregate::{Average, Extreme, Mean, Reduction, Sum};
use crate::stream::model::Segment;

/// A reduction whose state a window can save and fire.
pub trait WindowReduction<N>:
    Reduction<N, State: Serialize + DeserializeOwned + Send + Sync + 'static> + Clone + Send + Sync + 'static
{
    /// What a firing carries.
    type Output: Segment;
    /// What the reduction gives as one of several aggregations, where it may have had no amounts.
    type MemberValue: Segment;

    /// Returns the name under which checkpoints hold the reduction's states.
    fn name(&self) -> &str;

    /// Returns the value to fire for a state.
    fn output(state: &Self::State) -> Self::Output;

    /// Returns the value of a state that may have had no amounts.
    fn member_value(state: &Self::State) -> Self::MemberValue;

    /// Whether adding the amount to a state that [has room](Self::has_room) cannot overflow.
    fn is_safe(amount: &N) -> bool;

    /// Whether the state has room for [`MAX_OPERANDS`](super::aggregation::MAX_OPERANDS) safe amounts.
    fn has_room(state: &Self::State) -> bool;
}

impl<N: Numeric> WindowReduction<N> for Sum {
    type Output = N::Output;
    type MemberValue = N::Output;

    fn name(&self) -> &str {
        "sum"
    }

    fn output(total: &N::Total) -> N::Output {
        N::output_of_total(total)
    }

    fn member_value(total: &N::Total) -> N::Output {
        N::output_of_total(total)
    }

    #[inline(always)]
    fn is_safe(amount: &N) -> bool {
        amount.clone().into_quantity().exact.is_below(AMOUNT_BOUND)
    }

    fn has_room(total: &N::Total) -> bool {
        N::quantity_of_total(total).exact.is_below(TOTAL_BOUND)
    }
}

impl<N: Numeric> WindowReduction<N> for Extreme {
    type Output = N::Output;
    type MemberValue = Option<N::Output>;

    fn name(&self) -> &str {
        if *self == Self::MIN { "min" } else { "max" }
    }

    fn output(extreme: &Option<N>) -> N::Output {
        extreme.clone().unwrap_or_default().into_output()
    }

    fn member_value(extreme: &Option<N>) -> Option<N::Output> {
        extreme.clone().map(N::into_output)
    }

    fn is_safe(_: &N) -> bool {
        true
    }

    fn has_room(_: &Option<N>) -> bool {
        true
    }
}

impl<N: Numeric> WindowReduction<N> for Average {
    type Output = f64;
    type MemberValue = Option<f64>;

    fn name(&self) -> &str {
        "average"
    }

    fn output(mean: &Mean) -> f64 {
        mean.number().map_or(f64::NAN, Number::as_f64)
    }

    fn member_value(mean: &Mean) -> Option<f64> {
        mean.number().map(Number::as_f64)
    }

    #[inline(always)]
    fn is_safe(amount: &N) -> bool {
        <Sum as WindowReduction<N>>::is_safe(amount)
    }

    fn has_room(mean: &Mean) -> bool {
        mean.total().exact.is_below(TOTAL_BOUND)
    }
}

//! The arithmetic of the built-in aggregations of amounts.

use std::cmp::Ordering;

use serde::de::DeserializeOwned;

use super::amount::Numeric;
use crate::records::Number;
use crate::stream::Segment;

pub trait Reduction<N>: Send + 'static {
    type State: serde::Serialize + DeserializeOwned + Default + Send + 'static;
    type Output: Segment;

    fn name(&self) -> &str;
    fn single(amount: N) -> Self::State;
    /// `None` if it overflows.
    fn merge(&self, earlier: &Self::State, later: Self::State) -> Option<Self::State>;
    fn output(state: &Self::State) -> Self::Output;
}

pub struct Sum;

impl<N: Numeric> Reduction<N> for Sum {
    type State = N;
    type Output = N;

    fn name(&self) -> &str {
        "sum"
    }

    fn single(amount: N) -> N {
        amount
    }

    #[inline]
    fn merge(&self, earlier: &N, later: N) -> Option<N> {
        earlier.plus(later)
    }

    fn output(total: &N) -> N {
        *total
    }
}

pub struct Extreme(pub Ordering);

impl<N: Numeric> Reduction<N> for Extreme {
    type State = Option<N>;
    type Output = N;

    fn name(&self) -> &str {
        if self.0 == Ordering::Less { "min" } else { "max" }
    }

    fn single(amount: N) -> Option<N> {
        Some(amount)
    }

    #[inline]
    fn merge(&self, earlier: &Option<N>, later: Option<N>) -> Option<Option<N>> {
        Some(
            later
                .filter(|later| earlier.is_none_or(|earlier| later.partial_cmp(&earlier) == Some(self.0)))
                .or(*earlier),
        )
    }

    fn output(extreme: &Option<N>) -> N {
        extreme.unwrap_or_default()
    }
}

pub struct Average;

impl<N: Numeric> Reduction<N> for Average {
    type State = (Number, u64);
    type Output = f64;

    fn name(&self) -> &str {
        "average"
    }

    fn single(amount: N) -> (Number, u64) {
        (amount.number(), 1)
    }

    #[inline]
    fn merge(&self, earlier: &(Number, u64), later: (Number, u64)) -> Option<(Number, u64)> {
        Some((earlier.0.checked_add(later.0)?, earlier.1 + later.1))
    }

    fn output(&(total, count): &(Number, u64)) -> f64 {
        total.as_f64() / count as f64
    }
}

//! The arithmetic of the built-in aggregations of amounts.

use std::cmp::Ordering;

use serde::de::DeserializeOwned;

use super::amount::Numeric;
use crate::records::{ArithmeticError, Number, Quantity};
use crate::stream::model::Segment;

pub trait Reduction<N>: Send + 'static {
    type State: serde::Serialize + DeserializeOwned + Clone + Default + Send + 'static;
    type Output: Segment;

    fn name(&self) -> &str;
    fn single(amount: N) -> Self::State;
    fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), ArithmeticError>;
    fn output(state: &Self::State) -> Self::Output;
}

pub struct Sum;

impl<N: Numeric> Reduction<N> for Sum {
    type State = N::Total;
    type Output = N::Output;

    fn name(&self) -> &str {
        "sum"
    }

    #[inline]
    fn single(amount: N) -> N::Total {
        amount.into_total()
    }

    #[inline]
    fn merge(&self, earlier: &mut N::Total, later: N::Total) -> Result<(), ArithmeticError> {
        N::add(earlier, later)
    }

    fn output(total: &N::Total) -> N::Output {
        N::output_of_total(total)
    }
}

pub struct Extreme(pub Ordering);

impl<N: Numeric> Reduction<N> for Extreme {
    type State = Option<N>;
    type Output = N::Output;

    fn name(&self) -> &str {
        if self.0 == Ordering::Less { "min" } else { "max" }
    }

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

    fn output(extreme: &Option<N>) -> N::Output {
        extreme.clone().unwrap_or_default().into_output()
    }
}

pub struct Average;

impl<N: Numeric> Reduction<N> for Average {
    type State = (Quantity, u64);
    type Output = f64;

    fn name(&self) -> &str {
        "average"
    }

    #[inline]
    fn single(amount: N) -> (Quantity, u64) {
        (amount.into_quantity(), 1)
    }

    #[inline]
    fn merge(&self, (total, count): &mut (Quantity, u64), later: (Quantity, u64)) -> Result<(), ArithmeticError> {
        total.add(&later.0)?;
        *count += later.1;
        Ok(())
    }

    fn output((total, count): &(Quantity, u64)) -> f64 {
        total.exact.mean(*count).map_or(f64::NAN, Number::as_f64)
    }
}

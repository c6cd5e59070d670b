//! What a window fires for each of the reductions in [`crate::records::aggregate`].

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::amount::Numeric;
use crate::records::Number;
use crate::records::aggregate::{Average, Extreme, Mean, Reduction, Sum};
use crate::stream::model::Segment;

/// A reduction whose state a window can save and fire.
pub trait WindowReduction<N>:
    Reduction<N, State: Serialize + DeserializeOwned + Send + 'static> + Send + 'static
{
    /// What a firing carries.
    type Output: Segment;

    /// Returns the name under which checkpoints hold the reduction's states.
    fn name(&self) -> &str;

    /// Returns the value to fire for a state.
    fn output(state: &Self::State) -> Self::Output;
}

impl<N: Numeric> WindowReduction<N> for Sum {
    type Output = N::Output;

    fn name(&self) -> &str {
        "sum"
    }

    fn output(total: &N::Total) -> N::Output {
        N::output_of_total(total)
    }
}

impl<N: Numeric> WindowReduction<N> for Extreme {
    type Output = N::Output;

    fn name(&self) -> &str {
        if *self == Self::MIN { "min" } else { "max" }
    }

    fn output(extreme: &Option<N>) -> N::Output {
        extreme.clone().unwrap_or_default().into_output()
    }
}

impl<N: Numeric> WindowReduction<N> for Average {
    type Output = f64;

    fn name(&self) -> &str {
        "average"
    }

    fn output(mean: &Mean) -> f64 {
        mean.number().map_or(f64::NAN, Number::as_f64)
    }
}

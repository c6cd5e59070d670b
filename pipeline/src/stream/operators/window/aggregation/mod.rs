//! Aggregations, which combine the segments of one extent of a window into the value that it fires.
//!
//! | To find | Use |
//! |---|---|
//! | How many segments, or how many distinct values | [`count`], [`count_distinct`] |
//! | A figure about an amount | [`sum`], [`average`], [`min`], [`max`], [`median`], [`quantile`], [`quantiles()`] |
//! | The least or greatest time | [`earliest`], [`latest`] |
//! | Segments by their arrival | [`first`], [`last`], [`first_of`], [`last_of`], [`conj`] |
//! | Segments by a number or a time | [`min_by`], [`max_by`], [`top`], [`bottom`] |
//! | Anything else | [`fold()`], or your own [`Aggregation`] |
//!
//! A tuple of aggregations is an aggregation too. Its parts are called [`Member`]s, and [`map`](AggregationExt::map)
//! turns their values into a type of your own:
//!
//! ```
//! use pipeline::stream::aggregation::{AggregationExt, count, max, sum};
//! use pipeline::stream::{Trigger, Window, Workflow, plugin};
//!
//! #[derive(Clone, serde::Serialize)]
//! struct Totals { orders: u64, cents: u64, largest: Option<u64> }
//!
//! let totals = (count(), sum(|cents: &u64| *cents), max(|cents: &u64| *cents))
//!     .map(|(orders, cents, largest)| Totals { orders, cents, largest });
//! let flow = Workflow::new("orders");
//! flow.input("orders", plugin::from_iter([250, 1200]))
//!     .window(Window::global("all"), totals)
//!     .trigger(Trigger::segment(100))
//!     .output("totals", plugin::to_stdout());
//! # flow.check()?;
//! # Ok::<(), pipeline::Error>(())
//! ```

mod adapters;
mod amounts;
mod arrivals;
mod basic;
mod distinct;
mod extreme;
mod first_last;
mod fold;
mod kept;
mod member;
mod operands;
mod quantiles;
mod ranked;
mod sortable;

use std::fmt;

use serde::de::DeserializeOwned;

pub use self::adapters::{AggregationExt, Mapped, Named, Optional};
pub use self::amounts::{OfAmounts, average, max, min, sum};
pub(crate) use self::arrivals::ArrivalCounter;
pub use self::basic::{conj, count};
pub(crate) use self::distinct::CountDistinct;
pub use self::distinct::count_distinct;
pub(crate) use self::extreme::ExtremeKey;
pub use self::extreme::{earliest, latest};
pub(crate) use self::first_last::{End, FirstOrLast};
pub use self::first_last::{first, first_of, last, last_of};
pub use self::fold::{Fold, fold};
pub use self::member::Member;
#[doc(hidden)]
pub use self::operands::Operands;
pub(crate) use self::operands::{AMOUNT_BOUND, MAX_OPERANDS, MemberOperands, OperandColumn, Reading, TOTAL_BOUND};
pub(crate) use self::quantiles::{Quantiles, shares};
pub use self::quantiles::{median, quantile, quantiles};
pub(crate) use self::ranked::{Ranked, ranking_length};
pub use self::ranked::{bottom, max_by, min_by, top};
pub use self::sortable::Sortable;
pub(crate) use self::sortable::TimeReading;
use crate::Error;
use crate::stream::model::Segment;

/// Combines the segments of one extent of a window into the value that it fires. [`fold()`] makes one of closures.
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
    /// The method must return `Some` for every state or for none. The built-in aggregations that depend on the order
    /// return copies only in a sliding window, which numbers their segments.
    fn copy_state(&self, _state: &Self::State) -> Option<Self::State> {
        None
    }

    /// Gives the aggregation its window's counter, before any other call. An aggregation that depends on the order of the
    /// segments can offer copies of its state if it keeps their numbers.
    #[doc(hidden)]
    fn set_arrival_counter(&mut self, _arrivals: &ArrivalCounter) {}

    /// Reads what [`add`](Self::add) needs of each segment, so that other threads can do the adding. A segment is
    /// `None` if it will not reach the aggregation. By default the method returns `None`, and the window has no shards.
    #[doc(hidden)]
    fn operands(&self, _segments: &[Option<&T>]) -> Option<Operands<Self::State>> {
        None
    }

    /// Returns the value to fire for a state.
    fn output(&self, state: &Self::State) -> Self::Output;
}

/// Words why a built-in aggregation cannot combine its values. The `problem` continues the aggregation's name.
#[cold]
fn failure(name: &str, problem: impl fmt::Display) -> String {
    format!("the {name} {problem}")
}

/// Returns a checked argument of an aggregation's function, or panics with what is wrong with it.
#[track_caller]
fn or_panic<A>(argument: Result<A, String>) -> A {
    match argument {
        Ok(argument) => argument,
        Err(problem) => panic!("{problem}"),
    }
}

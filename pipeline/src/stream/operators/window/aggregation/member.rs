//! Several aggregations in one window, written as a tuple.

use super::{Aggregation, ArrivalCounter, MemberOperands, OperandColumn, Operands};
use crate::Error;
use crate::stream::model::Segment;

/// An aggregation that can be one of several in a tuple.
///
/// A tuple of 2 to 12 members is an [`Aggregation`] and a member itself, and fires a tuple of their values. The tuple
/// takes a segment if any member takes it. If a member rejects a segment, no member changes.
///
/// So a member may have skipped every segment of an extent, and its value has to be able to say so. The values of
/// [`count`](super::count), [`sum`](super::sum), [`conj`](super::conj) and [`fold`](super::fold()) are their outputs.
/// Those of the other built-in aggregations are `Option`s. [`optional`](super::AggregationExt::optional) makes a member
/// of any aggregation.
///
/// To implement this trait yourself, make [`add`](Aggregation::add) ignore the segments that
/// [`takes`](Aggregation::takes) skips.
///
/// A checkpoint holds the members' states by their positions. A run can tell that two members have been swapped only if
/// their [names](Aggregation::name) differ, which [`named`](super::AggregationExt::named) achieves for two sums.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be one of several aggregations",
    note = "call `.optional()` on it, from `AggregationExt`, so that its value is `None` if it has taken no segment"
)]
pub trait Member<T>: Aggregation<T> {
    /// What the member gives to its tuple.
    type Value: Segment;

    /// Returns the value of a state that may have taken no segment.
    fn value(&self, state: &Self::State) -> Self::Value;
}

/// Implements [`Aggregation`] and [`Member`] for the tuple with these type parameters and indexes, and
/// [`OperandColumn`] for the tuple of their columns.
macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        impl<T, $($member: Member<T>),*> Aggregation<T> for ($($member,)*) {
            type State = ($($member::State,)*);
            type Output = ($($member::Value,)*);

            fn name(&self) -> String {
                format!("({})", [$(self.$index.name()),*].join(", "))
            }

            fn start(&self) -> Self::State {
                ($(self.$index.start(),)*)
            }

            /// Asks every member, since a later one may reject what an earlier one takes.
            #[inline]
            fn takes(&self, segment: &T) -> Result<bool, String> {
                Ok($(self.$index.takes(segment)?)|*)
            }

            const CHECKS_STATE: bool = $($member::CHECKS_STATE)||*;

            #[inline]
            fn check(&self, state: &Self::State, segment: &T) -> Result<(), String> {
                $(if $member::CHECKS_STATE {
                    self.$index.check(&state.$index, segment)?;
                })*
                Ok(())
            }

            #[inline]
            fn add(&self, state: &mut Self::State, segment: &T) -> Result<(), Error> {
                self.check(state, segment)?;
                $(self.$index.add(&mut state.$index, segment)?;)*
                Ok(())
            }

            fn can_merge(&self) -> bool {
                $(self.$index.can_merge())&&*
            }

            fn merge(&self, earlier: &mut Self::State, later: Self::State) -> Result<(), Error> {
                $(self.$index.merge(&mut earlier.$index, later.$index)?;)*
                Ok(())
            }

            fn copy_state(&self, state: &Self::State) -> Option<Self::State> {
                Some(($(self.$index.copy_state(&state.$index)?,)*))
            }

            fn set_arrival_counter(&mut self, arrivals: &ArrivalCounter) {
                $(self.$index.set_arrival_counter(arrivals);)*
            }

            fn operands(&self, segments: &[Option<&T>]) -> Option<Operands<Self::State>> {
                let mut all = MemberOperands::new(segments.len());
                let columns = ($(all.merge(self.$index.operands(segments)?),)*);
                Some(all.finish(columns))
            }

            fn output(&self, state: &Self::State) -> Self::Output {
                ($(self.$index.value(&state.$index),)*)
            }
        }

        impl<$($member),*> OperandColumn<($($member,)*)> for ($(Box<dyn OperandColumn<$member>>,)*) {
            fn start(&self) -> ($($member,)*) {
                ($(self.$index.start(),)*)
            }

            fn accepts(&self, state: &($($member,)*)) -> bool {
                $(self.$index.accepts(&state.$index))&&*
            }

            fn add(&self, state: &mut ($($member,)*), index: usize) {
                $(self.$index.add(&mut state.$index, index);)*
            }
        }

        impl<T, $($member: Member<T>),*> Member<T> for ($($member,)*) {
            type Value = Self::Output;

            fn value(&self, state: &Self::State) -> Self::Output {
                self.output(state)
            }
        }
    };
}

tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7, I 8, J 9, K 10, L 11);

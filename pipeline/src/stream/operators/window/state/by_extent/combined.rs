//! One state for the segments of all panes and all groups.
//!
//! Some aggregations reject a segment that is incompatible with the others in its extent, as one in another currency is.
//! Those others may be in any of thousands of panes. A segment that is compatible with the combined state is compatible
//! with every pane, so the panes have to be searched only while they really hold segments of different kinds.

use super::table_map::TableMap;
use crate::stream::model::{Key, Point};
use crate::stream::operators::window::aggregation::Aggregation;

/// The combined state of a window's panes, and possibly of some panes that have been dropped.
pub struct CombinedPanes<S> {
    /// The state is `None` if the segments cannot be combined.
    state: Option<S>,
    /// The newest pane when the state was last built.
    newest_pane: Option<Point>,
}

impl<S> CombinedPanes<S> {
    pub fn new<T>(aggregation: &impl Aggregation<T, State = S>) -> Self {
        Self { state: Some(aggregation.start()), newest_pane: None }
    }

    /// Whether the segment is sure to go with every pane.
    pub fn fits<T>(&self, aggregation: &impl Aggregation<T, State = S>, segment: &T) -> bool {
        self.state.as_ref().is_some_and(|state| aggregation.check(state, segment).is_ok())
    }

    /// Adds a segment if the aggregation takes it and it [fits](Self::fits), and returns whether it has.
    #[inline]
    pub fn add_if_it_fits<T>(&mut self, aggregation: &impl Aggregation<T, State = S>, segment: &T) -> bool {
        self.state.as_mut().is_some_and(|state| matches!(aggregation.add_if_taken(state, segment), Ok(true)))
    }

    /// Adds a segment that goes to a pane.
    pub fn add<T>(&mut self, aggregation: &impl Aggregation<T, State = S>, segment: &T) {
        if !self.add_if_it_fits(aggregation, segment) {
            self.state = None;
        }
    }

    /// Builds the state again once all the panes that it was last built from have been dropped.
    pub fn renew<T, K: Key, A: Aggregation<T, State = S>>(&mut self, aggregation: &A, panes: &TableMap<K, S>) {
        if !A::CHECKS_STATE || self.newest_pane.is_some_and(|newest| panes.get(newest).is_some()) {
            return;
        }
        self.newest_pane = panes.ids().next_back();
        let mut rows = panes.range(..).flat_map(|(_, pane)| pane.groups.rows());
        self.state = rows.try_fold(aggregation.start(), |mut combined, (_, state)| {
            aggregation.merge(&mut combined, aggregation.copy_state(state)?).ok()?;
            Some(combined)
        });
    }
}

//! Routes the segments of a task without a function, with no copy and no attempt for each.

use std::any::Any;
use std::slice;

use super::TaskWorker;
use crate::core::catch;
use crate::stream::model::{Item, Segment};
use crate::stream::operators::{BatchOutput, Routing};
use crate::stream::runtime::context::EarlyExit;

impl<I: Segment, O: Segment> TaskWorker<I, O> {
    /// Whether the task has one peer with nothing to do but test the flow conditions, and none of those replays.
    pub(super) fn can_route_in_place(&self) -> bool {
        let is_lone_peer = self.pool.size() == 1 && !self.pool.has_hooks() && self.pool.policy.tick.is_none();
        is_lone_peer && self.bulk.is_none() && !self.passes_segment_ids && !self.router.can_replay()
    }

    /// Decides where each segment goes. A condition that fails ends the run.
    pub(super) fn route_in_place(&self, items: Vec<Item<O>>) -> Result<BatchOutput<O>, EarlyExit> {
        let mut decisions = Vec::with_capacity(items.len());
        for Item { origin, value: output } in &items {
            let segment = (output as &dyn Any).downcast_ref().expect("a task without a function keeps the type");
            let routing = Routing { output, outputs: slice::from_ref(output), segment, context: &self.pool.context };
            let decision = catch(|| self.router.decide(&routing));
            decisions.extend(decision.map_err(|error| self.pool.failure(error, Some(*origin)))?);
        }
        Ok(BatchOutput { decisions, ..BatchOutput::new(items, None) })
    }
}

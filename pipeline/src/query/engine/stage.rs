//! What the engine needs of an operator that has state.

use super::batch::ValueBatch;
use super::event::QueryEvent;
use crate::records::Time;

/// What a stage waits for. The variants are ordered from the most urgent, so the minimum of several stages' states is
/// the state of those stages together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StageState {
    /// The stage needs a timer event at this time.
    Due(Time),
    /// The stage has state, but needs no timer.
    Holding,
    /// A new stage would do the same from now on, so this one can be dropped.
    Fresh,
}

impl StageState {
    #[inline]
    pub fn new(due: Option<Time>, is_holding: bool) -> Self {
        match due {
            Some(due) => Self::Due(due),
            None if is_holding => Self::Holding,
            None => Self::Fresh,
        }
    }

    #[inline]
    pub fn due(self) -> Option<Time> {
        if let Self::Due(due) = self { Some(due) } else { None }
    }
}

/// An operator that has state, or that does not emit exactly one value for each input.
pub trait ChainStage: Send + Sync {
    /// Replaces the values that the previous step emitted in this event with those that this stage emits.
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch);

    /// Returns what the stage waits for.
    fn state(&self) -> StageState;

    /// Returns whether the stage drops all further input.
    fn is_exhausted(&self) -> bool {
        false
    }

    /// Clones the stage behind its trait object.
    fn clone_box(&self) -> Box<dyn ChainStage>;
}

impl Clone for Box<dyn ChainStage> {
    fn clone(&self) -> Self {
        self.clone_box()
    }
}

//! What the engine needs of an operator that has state.

use std::mem;
use std::sync::Arc;

use super::batch::ValueBatch;
use super::event::QueryEvent;
#[cfg(feature = "cli")]
use crate::query::Message;
use crate::records::{Time, Value};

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
pub trait ChainStage: CloneStage + Send + Sync {
    /// Replaces the values that the previous step emitted in this event with those that this stage emits.
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch);

    /// Like [`Self::handle`], for a message event with one value, which is not in the batch. The batch is empty. The
    /// stage may take the value or any part of it.
    fn handle_message(&mut self, event: &mut QueryEvent<'_>, message: &mut Value, batch: &mut ValueBatch) {
        batch.values.push(mem::take(message));
        self.handle(event, batch);
    }

    /// Looks up what the stage will need for these messages, which probably come next. This changes no result.
    #[cfg(feature = "cli")]
    fn prefetch(&mut self, _: &[Message]) {}

    /// Returns what the stage waits for.
    fn state(&self) -> StageState;

    /// Returns whether the stage drops all further input.
    fn is_exhausted(&self) -> bool {
        false
    }
}

/// Copies a stage behind its trait object. Every stage that is `Clone` has this.
pub trait CloneStage {
    fn clone_box(&self) -> Box<dyn ChainStage>;

    /// Returns an empty column, whose stages will start as clones of this one.
    fn to_column(&self) -> Box<dyn StageColumn>;
}

impl<S: ChainStage + Clone + 'static> CloneStage for S {
    fn clone_box(&self) -> Box<dyn ChainStage> {
        Box::new(self.clone())
    }

    fn to_column(&self) -> Box<dyn StageColumn> {
        Box::new(Column { fresh: Arc::new(self.clone()), stages: Vec::new() })
    }
}

impl Clone for Box<dyn ChainStage> {
    fn clone(&self) -> Self {
        self.clone_box()
    }
}

/// The copies of one stage for all branches of a `group-by`. They lie side by side in numbered *slots*, so that no
/// pointer has to be followed from a branch to its stages.
pub trait StageColumn: Send + Sync {
    /// Returns the stage in this slot. If the slot is empty, a fresh stage is put in it.
    fn get(&mut self, slot: usize) -> &mut dyn ChainStage;

    /// Returns what the stage in this slot waits for.
    fn state(&self, slot: usize) -> StageState;

    /// Reads the stages in these slots, which brings them into the processor's cache.
    #[cfg(feature = "cli")]
    fn prefetch(&self, slots: &[usize]);

    /// Adds an empty slot.
    fn grow(&mut self);

    /// Drops the stage in this slot.
    fn clear(&mut self, slot: usize);

    fn clone_box(&self) -> Box<dyn StageColumn>;
}

#[derive(Clone)]
struct Column<S> {
    fresh: Arc<S>,
    stages: Vec<Option<S>>,
}

impl<S: ChainStage + Clone + 'static> StageColumn for Column<S> {
    fn get(&mut self, slot: usize) -> &mut dyn ChainStage {
        self.stages[slot].get_or_insert_with(|| S::clone(&self.fresh))
    }

    fn state(&self, slot: usize) -> StageState {
        self.stages[slot].as_ref().map_or(StageState::Fresh, S::state)
    }

    #[cfg(feature = "cli")]
    fn prefetch(&self, slots: &[usize]) {
        for &slot in slots {
            std::hint::black_box(self.state(slot));
        }
    }

    fn grow(&mut self) {
        self.stages.push(None);
    }

    fn clear(&mut self, slot: usize) {
        self.stages[slot] = None;
    }

    fn clone_box(&self) -> Box<dyn StageColumn> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn StageColumn> {
    fn clone(&self) -> Self {
        self.clone_box()
    }
}

//! The steps of a query in a row.

use std::mem;
use std::sync::Arc;

use super::batch::ValueBatch;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::settings::PeriodSettings;
use super::stage::{ChainStage, StageState};
use crate::query::expression::ValueFunction;
use crate::query::{Cause, Moment};
use crate::records::{Text, Value};

/// One step of an [`OperatorChain`].
#[derive(Clone)]
pub enum ChainStep {
    /// Replaces each value with its field of this name.
    Field(Text),
    /// Applies the value operator of this name to each value.
    Function(&'static str, ValueFunction),
    /// Runs the chain's stage of this index.
    Stage(usize),
}

/// A path of a query, ready to run. A compiled query is a chain that has seen no event, and each evaluation and each
/// group runs a clone of one. Clones share the steps, and have their own stages.
#[derive(Clone, Default)]
pub struct OperatorChain {
    steps: Arc<Vec<ChainStep>>,
    stages: Vec<Box<dyn ChainStage>>,
}

impl OperatorChain {
    pub fn push(&mut self, step: ChainStep) {
        Arc::make_mut(&mut self.steps).push(step);
    }

    pub fn push_stage(&mut self, stage: Box<dyn ChainStage>) {
        self.push(ChainStep::Stage(self.stages.len()));
        self.stages.push(stage);
    }

    /// Passes the event and its values through every step, and leaves the results in the batch.
    #[inline]
    pub fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        for step in &*self.steps {
            match step {
                ChainStep::Field(name) => {
                    for value in &mut batch.values {
                        *value = value.take_field(name);
                    }
                }
                ChainStep::Function(name, function) => apply_function(name, function, event, batch),
                ChainStep::Stage(index) => self.stages[*index].handle(event, batch),
            }
        }
    }

    /// Replaces a message with its results, with no clock running. Returns the first cause if any value was invalid.
    #[inline]
    pub fn apply(&mut self, now: Moment<'_>, values: &mut Vec<Value>) -> Result<(), Cause> {
        let mut event = QueryEvent {
            kind: QueryEventKind::Message,
            now,
            earliest: now.time,
            activity: BranchActivity::Idle,
            periods: const { &PeriodSettings::DEFAULT },
            invalid: Vec::new(),
        };
        let mut batch = ValueBatch::of(mem::take(values));
        self.handle(&mut event, &mut batch);
        *values = batch.values;
        match event.invalid.into_iter().next() {
            Some(cause) => Err(cause),
            None => Ok(()),
        }
    }

    /// Returns whether any stage drops all further input, so that no message can reach the end of the chain.
    pub fn is_exhausted(&self) -> bool {
        self.stages.iter().any(|stage| stage.is_exhausted())
    }

    /// Returns the most urgent state of any stage.
    #[inline]
    pub fn state(&self) -> StageState {
        self.stages.iter().fold(StageState::Fresh, |least, stage| least.min(stage.state()))
    }
}

/// Replaces each value with the function's result, and drops those for which it fails.
#[inline(never)]
fn apply_function(name: &'static str, function: &ValueFunction, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
    batch.retain(|value| {
        let result = function(value, &event.now);
        let Some(result) = event.check(name, result) else { return false };
        *value = result;
        true
    });
}

//! The steps of a query in a row.

use std::mem;

use super::batch::ValueBatch;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::settings::PeriodSettings;
use super::stage::{ChainStage, StageColumn, StageState};
use super::steps::{ChainStep, ChainSteps, Stages};
#[cfg(feature = "cli")]
use crate::query::Message;
use crate::query::expression::Conditions;
use crate::query::{Cause, Moment};
use crate::records::Value;

/// A path of a query, ready to run. A compiled query is a chain that has seen no event, and each evaluation
/// runs a clone of one. Clones share the steps, and have their own stages.
#[derive(Clone, Default)]
pub struct OperatorChain {
    steps: ChainSteps,
    stages: Vec<Box<dyn ChainStage>>,
}

impl OperatorChain {
    pub fn push(&mut self, step: ChainStep) {
        self.steps.push(step);
    }

    pub fn push_stage(&mut self, stage: Box<dyn ChainStage>) {
        self.push(ChainStep::Stage(self.stages.len()));
        self.stages.push(stage);
    }

    /// Passes the event and its values through every step, and leaves the results in the batch.
    #[inline]
    pub fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        self.steps.handle(&mut self.stages, event, batch);
    }

    /// Like [`Self::handle`], for a message that is not in the batch, as [`ChainSteps::handle_message`] describes.
    #[inline(always)]
    pub fn handle_message(&mut self, event: &mut QueryEvent<'_>, message: &mut Value, batch: &mut ValueBatch) {
        self.steps.handle_message(&mut self.stages, event, message, batch);
    }

    /// Lets the first step [prefetch](ChainStage::prefetch) for these messages.
    #[cfg(feature = "cli")]
    pub fn prefetch(&mut self, messages: &[Message]) {
        if self.steps.starts_with_stage() {
            self.stages[0].prefetch(messages);
        }
    }

    /// Returns the steps, and an empty column for each stage, with which many copies of the chain can run.
    pub fn to_columns(&self) -> (ChainSteps, Vec<Box<dyn StageColumn>>) {
        (self.steps.clone(), self.stages.iter().map(|stage| stage.to_column()).collect())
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

    /// Returns the name and the conditions of each step, if all steps are filters.
    pub fn only_filters(&self) -> Option<Vec<(&'static str, Conditions)>> {
        let as_filter = |step: &ChainStep| match step {
            ChainStep::Filter(name, conditions) => Some((*name, conditions.clone())),
            _ => None,
        };
        self.steps.iter().map(as_filter).collect()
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

impl Stages for Vec<Box<dyn ChainStage>> {
    #[inline(always)]
    fn stage(&mut self, index: usize) -> &mut dyn ChainStage {
        &mut *self[index]
    }
}

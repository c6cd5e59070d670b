//! Passes an event through the steps of a chain, wherever its stages are kept.

use std::mem;
use std::sync::Arc;

use super::batch::ValueBatch;
use super::event::QueryEvent;
use super::stage::ChainStage;
use crate::query::expression::{Conditions, ValueFunction};
use crate::records::{Text, Value};

/// One step of a chain.
#[derive(Clone)]
pub enum ChainStep {
    /// Replaces each value with its field of this name.
    Field(Text),
    /// Applies the value operator of this name to each value.
    Function(&'static str, ValueFunction),
    /// Drops the values for which the conditions of the operator of this name do not hold.
    Filter(&'static str, Conditions),
    /// Runs the chain's stage of this index.
    Stage(usize),
}

/// The stages of one running chain.
pub trait Stages {
    fn stage(&mut self, index: usize) -> &mut dyn ChainStage;
}

/// The steps of a chain, which all copies of that chain share.
#[derive(Clone, Default)]
pub struct ChainSteps(Arc<Vec<ChainStep>>);

impl ChainSteps {
    pub fn push(&mut self, step: ChainStep) {
        Arc::make_mut(&mut self.0).push(step);
    }

    pub fn iter(&self) -> impl Iterator<Item = &ChainStep> {
        self.0.iter()
    }

    /// Returns whether the first step is a stage, which thus gets every message as it is.
    #[cfg(feature = "cli")]
    #[inline]
    pub fn starts_with_stage(&self) -> bool {
        matches!(self.0.first(), Some(ChainStep::Stage(_)))
    }

    /// Passes the event and its values through every step, and leaves the results in the batch.
    #[inline]
    pub fn handle(&self, stages: &mut impl Stages, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        handle_batch(&self.0, stages, event, batch);
    }

    /// Like [`Self::handle`], for a message event with one value, which is not in the batch. The batch is empty. Up to
    /// the first stage, the steps work on the value where it is, and only what that stage keeps is moved.
    #[inline(always)]
    pub fn handle_message(
        &self,
        stages: &mut impl Stages,
        event: &mut QueryEvent<'_>,
        message: &mut Value,
        batch: &mut ValueBatch,
    ) {
        let mut computed;
        let mut value = message;
        let mut steps = self.0.iter();
        loop {
            match steps.next() {
                None => return batch.values.push(mem::take(value)),
                Some(ChainStep::Field(name)) => match value.field_mut(name) {
                    Some(field) => value = field,
                    None => {
                        computed = Value::Null;
                        value = &mut computed;
                    }
                },
                Some(ChainStep::Function(name, function)) => {
                    let Some(result) = apply(name, function, value, event) else { break };
                    computed = result;
                    value = &mut computed;
                }
                Some(ChainStep::Filter(name, conditions)) => {
                    if !passes(name, conditions, value, event) {
                        break;
                    }
                }
                Some(ChainStep::Stage(index)) => {
                    stages.stage(*index).handle_message(event, value, batch);
                    break;
                }
            }
        }
        // The later stages hear of the event even if no value reaches them.
        if steps.len() > 0 {
            handle_batch(steps.as_slice(), stages, event, batch);
        }
    }
}

fn handle_batch(steps: &[ChainStep], stages: &mut impl Stages, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
    for step in steps {
        match step {
            ChainStep::Stage(index) => stages.stage(*index).handle(event, batch),
            _ if batch.values.is_empty() => {}
            ChainStep::Field(name) => {
                for value in &mut batch.values {
                    *value = value.take_field(name);
                }
            }
            ChainStep::Function(name, function) => batch.retain(|value| {
                let Some(result) = apply(name, function, value, event) else { return false };
                *value = result;
                true
            }),
            ChainStep::Filter(name, conditions) => batch.retain(|value| passes(name, conditions, value, event)),
        }
    }
}

/// Returns the function's result. A failure is noted in the event.
#[inline]
fn apply(name: &'static str, function: &ValueFunction, value: &Value, event: &mut QueryEvent<'_>) -> Option<Value> {
    let result = function(value, &event.now);
    event.check(name, result)
}

/// Returns whether the conditions hold. A failure is noted in the event.
#[inline(always)]
fn passes(name: &'static str, conditions: &Conditions, value: &Value, event: &mut QueryEvent<'_>) -> bool {
    let result = conditions.hold(value, &event.now);
    event.check(name, result).unwrap_or(false)
}

//! The stages behind `sort` and `limit`.

use std::mem;
use std::time::Duration;

use super::batch::ValueBatch;
use super::event::QueryEvent;
use super::periodic::PeriodState;
use super::stage::{ChainStage, StageState};
use crate::query::sort_order::Sorter;
use crate::query::{Moment, Unfit};
use crate::records::Value;

/// A sorter holds the messages of a period, and emits them one by one when the period ends.
impl PeriodState for Sorter<Value> {
    fn add(&mut self, message: &mut Value, now: &Moment<'_>) -> Result<(), Unfit> {
        self.push(mem::take(message), |message| message, now)
    }

    fn close(&mut self, _: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        results.extend(self.take());
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
}

/// Passes on the first messages, and drops the others.
#[derive(Clone)]
pub enum LimitStage {
    /// The stage passes this many more messages.
    InAll(usize),
    /// The stage passes this many messages of each event. A `sort` emits a whole period in one event.
    InEachEvent(usize),
}

impl ChainStage for LimitStage {
    fn handle(&mut self, _: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        match self {
            Self::InAll(remaining) => {
                batch.truncate(*remaining);
                *remaining -= batch.values.len();
            }
            Self::InEachEvent(count) => batch.truncate(*count),
        }
    }

    fn state(&self) -> StageState {
        StageState::new(None, matches!(self, Self::InAll(_)))
    }

    fn is_exhausted(&self) -> bool {
        matches!(self, Self::InAll(0))
    }
}

//! Opens and closes the periods of an aggregate.

use std::time::Duration;

use super::batch::ValueBatch;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageState};
use crate::core::millis;
use crate::query::Aggregate;
use crate::records::Time;

/// Feeds an [`Aggregate`] its values, and emits the result at the end of each period.
#[derive(Clone)]
pub struct PeriodicStage<A> {
    name: &'static str,
    /// The period that the operator names, or `None` for the query's.
    period: Option<Duration>,
    open: Option<OpenPeriod>,
    aggregate: A,
}

/// The period that the aggregate is collecting.
#[derive(Clone, Copy)]
struct OpenPeriod {
    /// When the period ends, or `None` if the whole input is one period.
    end: Option<Time>,
    has_input: bool,
}

impl<A> PeriodicStage<A> {
    pub fn new(name: &'static str, period: Option<Duration>, aggregate: A) -> Self {
        Self { name, period, open: None, aggregate }
    }
}

/// Returns the end of the period that the event falls in. What a timer emits on a boundary belongs to the period that
/// ends there.
fn end_of_period(event: &QueryEvent<'_>, period: Duration) -> Time {
    let time = event.now.time.millis() - i64::from(event.kind == QueryEventKind::Timer);
    let length = millis(period).cast_signed();
    Time::from_millis(time - time.rem_euclid(length)) + period
}

impl<A: Aggregate> ChainStage for PeriodicStage<A> {
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let period = self.period.or(event.default_period);
        let opens =
            !batch.values.is_empty() || event.activity == BranchActivity::Active || event.kind == QueryEventKind::Start;
        let open = match &mut self.open {
            Some(open) => open,
            None if opens => self
                .open
                .insert(OpenPeriod { end: period.map(|period| end_of_period(event, period)), has_input: false }),
            None => return,
        };
        open.has_input |= !batch.values.is_empty();
        if let Some(value) = batch.take_single() {
            event.check(self.name, self.aggregate.add(value));
        } else {
            for value in batch.drain_values() {
                event.check(self.name, self.aggregate.add(value));
            }
        }
        if event.kind == QueryEventKind::End || event.has_reached(open.end) {
            if let Some(result) = event.check(self.name, self.aggregate.close(period)).flatten() {
                let start = open.end.zip(period).map_or(event.earliest, |(end, period)| end - period);
                batch.push(result, Some(start));
            }
            // If a period had no input and no result, and the aggregate keeps nothing, further empty periods would give
            // no result either. The next period is then opened only by input, as it always is within a branch.
            let is_dormant = batch.values.is_empty() && !open.has_input && !self.aggregate.remembers();
            let next =
                open.end.zip(period).map(|(end, period)| OpenPeriod { end: Some(end + period), has_input: false });
            self.open = next.filter(|_| event.activity == BranchActivity::NoBranch && !is_dormant);
        }
    }

    fn state(&self) -> StageState {
        StageState::new(self.open.and_then(|open| open.end), self.open.is_some() || self.aggregate.remembers())
    }

    fn clone_box(&self) -> Box<dyn ChainStage> {
        Box::new(self.clone())
    }
}

//! Opens and closes the periods of an aggregate.

use std::time::Duration;

use super::batch::ValueBatch;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageState};
use crate::query::{Aggregate, Moment, Unfit};
use crate::records::{Calendar, Period, Time, Value};

/// What a periodic operator keeps of a period. Unlike an [`Aggregate`], it sees the moment of each message, and can
/// give several results.
pub trait PeriodState: Clone + Send + Sync + 'static {
    /// Takes a message of the open period.
    fn add(&mut self, message: Value, now: &Moment<'_>) -> Result<(), Unfit>;

    /// Ends the period, and adds its results. The length is `None` for the whole input.
    fn close(&mut self, length: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit>;

    /// Returns whether anything is kept after a period is closed.
    fn remembers(&self) -> bool;
}

impl<A: Aggregate> PeriodState for A {
    #[inline(always)]
    fn add(&mut self, message: Value, _: &Moment<'_>) -> Result<(), Unfit> {
        Aggregate::add(self, message)
    }

    fn close(&mut self, length: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        results.extend(Aggregate::close(self, length)?);
        Ok(())
    }

    #[inline]
    fn remembers(&self) -> bool {
        Aggregate::remembers(self)
    }
}

/// Feeds an aggregate its values, and emits the results at the end of each period.
#[derive(Clone)]
pub struct PeriodicStage<A> {
    name: &'static str,
    /// The period that the operator names, or `None` for the query's.
    period: Option<Period>,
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

impl<A: PeriodState> PeriodicStage<A> {
    pub fn new(name: &'static str, period: Option<Period>, aggregate: A) -> Self {
        Self { name, period, open: None, aggregate }
    }

    /// Returns the boundaries of the stage's periods, or `None` if the whole input is one period.
    fn calendar(&self, event: &QueryEvent<'_>) -> Option<Calendar> {
        let period = self.period.or(event.periods.default)?;
        Some(Calendar::new(period, event.periods.zone.clone()))
    }

    /// Returns the period that the event falls in. What a timer emits on a boundary belongs to the period that ends
    /// there.
    #[inline(never)]
    fn period_of(&self, event: &QueryEvent<'_>) -> OpenPeriod {
        let time = event.now.time - Duration::from_millis((event.kind == QueryEventKind::Timer).into());
        OpenPeriod { end: self.calendar(event).map(|calendar| calendar.next(time)), has_input: false }
    }

    /// Emits the results of the open period into the empty batch, and opens the next period if that is needed.
    #[inline(never)]
    fn close(&mut self, open: OpenPeriod, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let bounded = self.calendar(event).zip(open.end);
        let start = bounded.as_ref().map_or(event.earliest, |(calendar, end)| calendar.previous(*end));
        batch.add_with(Some(start), |results| {
            event.check(self.name, self.aggregate.close(open.end.map(|end| end - start), results));
        });
        // If a period had no input and no result, and the aggregate keeps nothing, further empty periods would give no
        // result either. The next period is then opened only by input, as it always is within a branch.
        let is_dormant = batch.values.is_empty() && !open.has_input && !self.aggregate.remembers();
        self.open = match bounded {
            Some((calendar, end)) if event.activity == BranchActivity::NoBranch && !is_dormant => {
                Some(OpenPeriod { end: Some(calendar.next(end)), has_input: false })
            }
            _ => None,
        };
    }
}

impl<A: PeriodState> ChainStage for PeriodicStage<A> {
    fn handle(&mut self, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let opens =
            !batch.values.is_empty() || event.activity == BranchActivity::Active || event.kind == QueryEventKind::Start;
        let open = match &mut self.open {
            Some(open) => open,
            None if opens => self.open.insert(self.period_of(event)),
            None => return,
        };
        open.has_input |= !batch.values.is_empty();
        if let Some(value) = batch.take_single() {
            let added = self.aggregate.add(value, &event.now);
            event.check(self.name, added);
        } else {
            for value in batch.drain_values() {
                let added = self.aggregate.add(value, &event.now);
                event.check(self.name, added);
            }
        }
        if event.kind == QueryEventKind::End || event.has_reached(open.end) {
            let open = *open;
            self.close(open, event, batch);
        }
    }

    fn state(&self) -> StageState {
        StageState::new(self.open.and_then(|open| open.end), self.open.is_some() || self.aggregate.remembers())
    }

    fn clone_box(&self) -> Box<dyn ChainStage> {
        Box::new(self.clone())
    }
}

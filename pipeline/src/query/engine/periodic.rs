//! Opens and closes the periods of an aggregate.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::batch::ValueBatch;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::stage::{ChainStage, StageState};
use crate::query::{Aggregate, Moment, Unfit};
use crate::records::{Calendar, Period, Time, Value};

/// What a periodic operator keeps of a period. Unlike an [`Aggregate`], it borrows each message, sees its moment,
/// and can give several results.
pub trait PeriodState: Clone + Send + Sync + 'static {
    /// Takes a message of the open period, and may move it or any part of it out.
    fn add(&mut self, message: &mut Value, now: &Moment<'_>) -> Result<(), Unfit>;

    /// Ends the period, and adds its results. The length is `None` for the whole input.
    fn close(&mut self, length: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit>;

    /// Returns whether anything is kept after a period is closed.
    fn remembers(&self) -> bool;
}

impl<A: Aggregate> PeriodState for A {
    #[inline(always)]
    fn add(&mut self, message: &mut Value, _: &Moment<'_>) -> Result<(), Unfit> {
        Aggregate::add(self, mem::take(message))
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
    /// The call is shared, because each group has a copy of the stage.
    call: Arc<PeriodicCall>,
    open: Option<OpenPeriod>,
    aggregate: A,
}

/// How the query calls a periodic operator.
struct PeriodicCall {
    name: &'static str,
    /// The period that the operator names, or `None` for the query's.
    period: Option<Period>,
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
        Self { call: Arc::new(PeriodicCall { name, period }), open: None, aggregate }
    }

    /// Returns the boundaries of the stage's periods, or `None` if the whole input is one period.
    fn calendar(&self, event: &QueryEvent<'_>) -> Option<Calendar> {
        let period = self.call.period.or(event.periods.default)?;
        Some(Calendar::new(period, event.periods.zone.clone()))
    }

    /// Returns the period that the event falls in. What a timer emits on a boundary belongs to the period that ends
    /// there.
    #[inline(never)]
    fn period_of(&self, event: &QueryEvent<'_>) -> OpenPeriod {
        let time = event.now.time - Duration::from_millis((event.kind == QueryEventKind::Timer).into());
        OpenPeriod { end: self.calendar(event).map(|calendar| calendar.next(time)), has_input: false }
    }

    /// Returns the open period. If there is none, it opens the one that the event falls in.
    #[inline(always)]
    fn open(&mut self, event: &QueryEvent<'_>) -> &mut OpenPeriod {
        let open = match self.open {
            Some(open) => open,
            None => self.period_of(event),
        };
        self.open.get_or_insert(open)
    }

    /// Gives the aggregate a value of the period that the event falls in.
    #[inline(always)]
    fn add(&mut self, value: &mut Value, event: &mut QueryEvent<'_>) {
        self.open(event).has_input = true;
        let added = self.aggregate.add(value, &event.now);
        event.check(self.call.name, added);
    }

    /// Emits the results of the open period into the empty batch, and opens the next period if that is needed.
    #[inline(never)]
    fn close(&mut self, open: OpenPeriod, event: &mut QueryEvent<'_>, batch: &mut ValueBatch) {
        let bounded = self.calendar(event).zip(open.end);
        let start = bounded.as_ref().map_or(event.earliest, |(calendar, end)| calendar.previous(*end));
        batch.add_with(Some(start), |results| {
            event.check(self.call.name, self.aggregate.close(open.end.map(|end| end - start), results));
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
        if event.activity == BranchActivity::Active || event.kind == QueryEventKind::Start {
            self.open(event);
        }
        for value in &mut batch.values {
            self.add(value, event);
        }
        batch.truncate(0);
        if let Some(open) = self.open
            && (event.kind == QueryEventKind::End || event.has_reached(open.end))
        {
            self.close(open, event, batch);
        }
    }

    fn handle_message(&mut self, event: &mut QueryEvent<'_>, message: &mut Value, _: &mut ValueBatch) {
        self.add(message, event);
    }

    #[inline]
    fn state(&self) -> StageState {
        StageState::new(self.open.and_then(|open| open.end), self.open.is_some() || self.aggregate.remembers())
    }
}

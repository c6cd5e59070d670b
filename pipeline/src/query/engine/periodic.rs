//! Opens and closes the periods of an aggregate.

use std::time::Duration;

use super::batch::Batch;
use super::chain::{Event, Machine, Occasion, Presence, State};
use crate::core::millis;
use crate::query::Aggregate;
use crate::records::Time;

#[derive(Clone)]
pub struct Periodic<A> {
    name: &'static str,
    period: Option<Duration>,
    open: Option<Open>,
    aggregate: A,
}

#[derive(Clone, Copy)]
struct Open {
    /// `None` if the whole input is one period.
    end: Option<Time>,
    has_input: bool,
}

impl<A> Periodic<A> {
    pub fn new(name: &'static str, period: Option<Duration>, aggregate: A) -> Self {
        Self { name, period, open: None, aggregate }
    }
}

/// What a timer emits on a boundary belongs to the period that ends there.
fn end_of_period(event: &Event<'_>, period: Duration) -> Time {
    let (time, length) =
        (event.now.time.millis() - i64::from(event.occasion == Occasion::Timer), millis(period).cast_signed());
    Time::from_millis(time - time.rem_euclid(length)) + period
}

impl<A: Aggregate> Machine for Periodic<A> {
    fn handle(&mut self, event: &mut Event<'_>, batch: &mut Batch) {
        let period = self.period.or(event.default_period);
        let opens = !batch.values.is_empty() || event.presence == Presence::Now || event.occasion == Occasion::Start;
        let open = match &mut self.open {
            Some(open) => open,
            None if opens => {
                self.open.insert(Open { end: period.map(|period| end_of_period(event, period)), has_input: false })
            }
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
        if event.occasion == Occasion::End || event.has_reached(open.end) {
            if let Some(result) = event.check(self.name, self.aggregate.close(period)).flatten() {
                let start = open.end.zip(period).map_or(event.earliest, |(end, period)| end - period);
                batch.push(result, Some(start));
            }
            // After one silent empty period, all further ones would be silent.
            let is_dormant = batch.values.is_empty() && !open.has_input && !self.aggregate.remembers();
            let next = open.end.zip(period).map(|(end, period)| Open { end: Some(end + period), has_input: false });
            self.open = next.filter(|_| event.presence == Presence::Always && !is_dormant);
        }
    }

    fn state(&self) -> State {
        State::new(self.open.and_then(|open| open.end), self.open.is_some() || self.aggregate.remembers())
    }

    fn duplicate(&self) -> Box<dyn Machine> {
        Box::new(self.clone())
    }
}

//! Operators in a row, and the event that passes through them.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::batch::Batch;
use super::{Cause, Function};
use crate::query::Unfit;
use crate::records::{Text, Time, Value};

/// The event that an operator is working on.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Moment<'a> {
    /// That of the input message. Timers and the end have none.
    pub topic: Option<&'a str>,
    /// The query's clock.
    pub time: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// The clock starts.
    Start,
    Message,
    Timer,
    End,
}

/// Which periods an operator reports even if they are empty.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    /// All, because it is in no branch.
    Always,
    /// This one, because its branch has just received something.
    Now,
    Idle,
}

pub struct Event<'a> {
    pub occasion: Occasion,
    pub now: Moment<'a>,
    /// The earliest time that the clock has shown, which is where the period of the whole input starts.
    pub earliest: Time,
    pub presence: Presence,
    pub default_period: Option<Duration>,
    pub invalid: Vec<Cause>,
}

impl Event<'_> {
    /// Notes a failure, unless it only says that a null was skipped.
    #[inline]
    pub fn check<T>(&mut self, operator: &'static str, result: Result<T, Unfit>) -> Option<T> {
        result.map_err(|unfit| self.invalid.extend(unfit.into_cause(operator))).ok()
    }

    pub fn has_reached(&self, due: Option<Time>) -> bool {
        self.occasion == Occasion::Timer && due.is_some_and(|due| due <= self.now.time)
    }
}

/// What a machine waits for. Of several, the least counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// It needs a timer event then.
    Due(Time),
    Holding,
    /// A fresh one would do the same from now on.
    Blank,
}

impl State {
    #[inline]
    pub fn new(due: Option<Time>, is_holding: bool) -> Self {
        due.map_or(if is_holding { Self::Holding } else { Self::Blank }, Self::Due)
    }

    #[inline]
    pub fn due(self) -> Option<Time> {
        if let Self::Due(due) = self { Some(due) } else { None }
    }
}

/// An operator that has state, or emits other than one value for each.
pub trait Machine: Send + Sync {
    /// Replaces what its upstream emitted in this event with what it emits.
    fn handle(&mut self, event: &mut Event<'_>, batch: &mut Batch);

    fn state(&self) -> State;

    fn duplicate(&self) -> Box<dyn Machine>;
}

impl Clone for Box<dyn Machine> {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}

#[derive(Clone)]
pub enum Link {
    Field(Text),
    Function(&'static str, Function),
    /// The chain's machine of this index.
    Machine(usize),
}

/// A compiled query is a chain that has seen no event, and each evaluation and group runs a clone of one.
#[derive(Clone, Default)]
pub struct Chain {
    links: Arc<Vec<Link>>,
    machines: Vec<Box<dyn Machine>>,
}

impl Chain {
    pub fn push(&mut self, link: Link) {
        Arc::make_mut(&mut self.links).push(link);
    }

    pub fn push_machine(&mut self, machine: Box<dyn Machine>) {
        self.push(Link::Machine(self.machines.len()));
        self.machines.push(machine);
    }

    #[inline]
    pub fn handle(&mut self, event: &mut Event<'_>, batch: &mut Batch) {
        for link in &*self.links {
            match link {
                Link::Field(name) => batch.values.iter_mut().for_each(|value| *value = value.take_field(name)),
                Link::Function(name, function) => apply(name, function, event, batch),
                Link::Machine(index) => self.machines[*index].handle(event, batch),
            }
        }
    }

    /// A message on its own, with no clock running.
    #[inline]
    pub fn apply(&mut self, now: Moment<'_>, values: &mut Vec<Value>) -> Result<(), Cause> {
        let mut event = Event {
            occasion: Occasion::Message,
            now,
            earliest: now.time,
            presence: Presence::Idle,
            default_period: None,
            invalid: Vec::new(),
        };
        let mut batch = Batch::of(mem::take(values));
        self.handle(&mut event, &mut batch);
        *values = batch.values;
        event.invalid.into_iter().next().map_or(Ok(()), Err)
    }

    #[inline]
    pub fn state(&self) -> State {
        self.machines.iter().fold(State::Blank, |least, machine| least.min(machine.state()))
    }
}

#[inline(never)]
fn apply(name: &'static str, function: &Function, event: &mut Event<'_>, batch: &mut Batch) {
    batch.retain(|value| {
        let result = function(value, &event.now);
        event.check(name, result).map(|result| *value = result).is_some()
    });
}

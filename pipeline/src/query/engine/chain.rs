//! Operators in a row, and the event that passes through them.

use std::mem;
use std::time::Duration;

use super::Cause;
use crate::query::Unfit;
use crate::query::operators::Function;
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

/// An operator that has state, or emits other than one value for each.
pub trait Machine: Send + Sync {
    /// Replaces what its upstream emitted in this event with what it emits.
    fn handle(&mut self, event: &mut Event<'_>, values: &mut Vec<Value>);

    /// When it next needs a timer event.
    fn due(&self) -> Option<Time>;

    /// Whether a fresh one would do the same from now on.
    fn is_blank(&self) -> bool;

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
    Machine(Box<dyn Machine>),
}

/// A compiled query is a chain that has seen no event, and each evaluation and group runs a clone of one.
#[derive(Clone, Default)]
pub struct Chain(Vec<Link>);

impl Chain {
    pub fn push(&mut self, link: Link) {
        self.0.push(link);
    }

    pub fn handle(&mut self, event: &mut Event<'_>, values: &mut Vec<Value>) {
        for link in &mut self.0 {
            match link {
                Link::Field(name) => values.iter_mut().for_each(|value| *value = mem::take(value).into_field(name)),
                Link::Function(name, function) => values.retain_mut(|value| {
                    let result = function(value, &event.now);
                    event.check(name, result).map(|result| *value = result).is_some()
                }),
                Link::Machine(machine) => machine.handle(event, values),
            }
        }
    }

    pub fn due(&self) -> Option<Time> {
        self.machines().filter_map(Machine::due).min()
    }

    pub fn is_blank(&self) -> bool {
        self.machines().all(Machine::is_blank)
    }

    fn machines(&self) -> impl Iterator<Item = &dyn Machine> {
        self.0.iter().filter_map(|link| if let Link::Machine(machine) = link { Some(&**machine) } else { None })
    }
}

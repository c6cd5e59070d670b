//! A running query: its clock, and the order of its events.

use std::collections::VecDeque;
use std::iter;
use std::time::Duration;

use super::batch::Batch;
use super::chain::{Chain, Event, Moment, Occasion, Presence};
use super::held::Held;
use super::{Answer, Cause, Invalid, Message};
use crate::query::glob::Glob;
use crate::query::limits::{JUMP_PERIODS, WAITING_ANSWERS};
use crate::records::{Time, Value};

#[derive(Clone)]
pub struct Settings {
    pub topic: Option<Glob>,
    pub default_period: Option<Duration>,
    pub shortest_period: Option<Duration>,
    /// `None` if the query has no timers, so that the order of times does not matter.
    pub delay: Option<Duration>,
}

/// A query at work. [Push](Self::push) messages, [advance](Self::advance) the time, and take the
/// [answers](Self::answers).
///
/// Answers are worked out only some way ahead of those taken, so a long gap in time costs no memory.
pub struct Evaluation {
    settings: Settings,
    chain: Chain,
    inbox: VecDeque<Input>,
    held: Held,
    clock: Option<Time>,
    /// The least time that the clock has shown. Without timers, the clock follows the messages in any order.
    earliest: Time,
    /// The greatest time of any input.
    newest: Option<Time>,
    goal: Goal,
    pushed: u64,
    last_taken: Option<u64>,
    batch: Batch,
    answers: VecDeque<Result<Answer, Invalid>>,
}

enum Input {
    Message(Message),
    Goal(Goal),
}

/// What has to happen before the next input is looked at.
#[derive(Clone, Copy)]
enum Goal {
    None,
    /// Take the held messages up to this time.
    Release(Time),
    /// Likewise, and then move the clock there.
    Advance(Time),
    End,
}

impl Evaluation {
    pub(in crate::query) fn new(chain: Chain, settings: Settings) -> Self {
        Self {
            settings,
            chain,
            inbox: VecDeque::new(),
            held: Held::default(),
            clock: None,
            earliest: Time::from_millis(i64::MAX),
            newest: None,
            goal: Goal::None,
            pushed: 0,
            last_taken: None,
            batch: Batch::default(),
            answers: VecDeque::new(),
        }
    }

    /// Adds a message. If the query has a period or a window, one with a time waits for the [delay](super::super::Query::delay).
    #[inline(always)]
    pub fn push(&mut self, message: impl Into<Message>) {
        let mut message = message.into();
        self.pushed += 1;
        message.number.get_or_insert(self.pushed);
        if self.is_idle() {
            self.admit(message);
        } else {
            self.inbox.push_back(Input::Message(message));
        }
        self.work();
    }

    /// Says that this time has come: messages up to it wait no longer, timers up to it fire, and older messages are late.
    pub fn advance(&mut self, time: impl Into<Time>) {
        self.inbox.push_back(Input::Goal(Goal::Advance(time.into())));
        self.work();
    }

    /// Takes the answers that are ready, and in their places among them, what was dropped as invalid.
    pub fn answers(&mut self) -> impl Iterator<Item = Result<Answer, Invalid>> {
        iter::from_fn(|| self.next_answer())
    }

    /// When the next timer is due, once all answers are taken.
    pub fn due(&self) -> Option<Time> {
        self.chain.state().due()
    }

    /// Ends the input, which closes the open periods and windows, and gives the remaining answers.
    pub fn finish(mut self) -> impl Iterator<Item = Result<Answer, Invalid>> {
        self.end();
        iter::from_fn(move || self.next_answer())
    }

    pub(crate) fn end(&mut self) {
        self.inbox.push_back(Input::Goal(Goal::End));
    }

    #[inline]
    pub(crate) fn next_answer(&mut self) -> Option<Result<Answer, Invalid>> {
        while self.answers.is_empty() && self.step() {}
        self.answers.pop_front()
    }

    pub(in crate::query) fn is_full(&self) -> bool {
        self.answers.len() + self.inbox.len() >= WAITING_ANSWERS
    }

    #[inline]
    fn work(&mut self) {
        while self.answers.len() < WAITING_ANSWERS && self.step() {}
    }

    /// Does one thing, if there is any to do.
    #[inline]
    fn step(&mut self) -> bool {
        let is_busy = !self.is_idle();
        if is_busy {
            self.pursue_or_admit();
        }
        is_busy
    }

    #[inline]
    fn is_idle(&self) -> bool {
        matches!(self.goal, Goal::None) && self.inbox.is_empty()
    }

    fn pursue_or_admit(&mut self) {
        match self.goal {
            Goal::None => match self.inbox.pop_front() {
                Some(Input::Message(message)) => self.admit(message),
                Some(Input::Goal(goal)) => self.goal = goal,
                None => {}
            },
            goal => self.pursue(goal),
        }
    }

    #[inline(always)]
    fn admit(&mut self, message: Message) {
        if let (Some(time), Some(delay)) = (message.time, self.settings.delay) {
            return self.hold(message, time, delay);
        }
        self.set_clock(message.time.or(self.clock).unwrap_or_else(Time::now));
        self.take(message);
    }

    fn hold(&mut self, mut message: Message, time: Time, delay: Duration) {
        let before = self.newest.max(self.clock);
        // Were it held, it would release everything else, and make each straggler late.
        if let Some((clock, period)) = before.and_then(|before| self.jump(before, time - delay)) {
            return self.reject(message.number, Cause::Jump { time, clock, period });
        }
        let newest = before.map_or(time, |before| before.max(time));
        self.newest = Some(newest);
        match self.clock {
            Some(clock) if time < clock => {
                self.reject(message.number, Cause::Late { time, clock, delay: rounded_up(newest - time) });
            }
            _ => {
                if !self.is_wanted(&message) {
                    message.value = Value::Null;
                }
                self.held.push(time, message);
                self.goal = Goal::Release(newest - delay);
            }
        }
    }

    fn pursue(&mut self, goal: Goal) {
        let released = self.held.first_time().filter(|&first| match goal {
            Goal::Release(time) | Goal::Advance(time) => first <= time,
            Goal::None | Goal::End => true,
        });
        match (released, goal) {
            (Some(time), _) => return self.approach_message(time),
            (None, Goal::Advance(time)) if self.fire_timer(time) => return,
            (None, Goal::Advance(time)) => self.set_clock(self.clock.map_or(time, |clock| clock.max(time))),
            (None, Goal::End) => self.happen(Occasion::End, None),
            (None, _) => {}
        }
        self.goal = Goal::None;
    }

    fn approach_message(&mut self, time: Time) {
        let jump = self.clock.and_then(|clock| self.jump(clock, time));
        if jump.is_none() && self.fire_timer(time) {
            return;
        }
        match (self.held.pop(), jump) {
            (Some(message), Some((clock, period))) => self.reject(message.number, Cause::Jump { time, clock, period }),
            (Some(message), None) => {
                self.set_clock(time);
                self.take(message);
            }
            (None, _) => {}
        }
    }

    /// The start and the period of a jump that is too far.
    fn jump(&self, from: Time, to: Time) -> Option<(Time, Duration)> {
        self.settings
            .shortest_period
            .filter(|period| to - from > period.saturating_mul(JUMP_PERIODS))
            .map(|period| (from, period))
    }

    /// Fires the first timer, if it is due by then.
    fn fire_timer(&mut self, by: Time) -> bool {
        let Some(due) = self.chain.state().due().filter(|&due| due <= by) else { return false };
        self.clock = Some(due);
        self.happen(Occasion::Timer, None);
        true
    }

    #[inline]
    fn set_clock(&mut self, time: Time) {
        self.earliest = self.earliest.min(time);
        if self.clock.replace(time).is_none() {
            self.happen(Occasion::Start, None);
        }
    }

    #[inline]
    fn is_wanted(&self, message: &Message) -> bool {
        self.settings.topic.as_ref().is_none_or(|glob| message.topic.as_ref().is_some_and(|topic| glob.matches(topic)))
    }

    #[inline(always)]
    fn take(&mut self, message: Message) {
        self.last_taken = message.number;
        if self.is_wanted(&message) {
            self.batch.values.push(message.value);
            self.happen(Occasion::Message, message.topic.as_deref());
        }
    }

    #[inline]
    fn happen(&mut self, occasion: Occasion, topic: Option<&str>) {
        let Some(time) = self.clock else { return };
        let (now, default_period) = (Moment { topic, time }, self.settings.default_period);
        let mut event = Event {
            occasion,
            now,
            earliest: self.earliest,
            presence: Presence::Always,
            default_period,
            invalid: Vec::new(),
        };
        self.chain.handle(&mut event, &mut self.batch);
        if !event.invalid.is_empty() {
            for cause in event.invalid {
                self.reject(self.last_taken, cause);
            }
        }
        if let Some(value) = self.batch.take_single() {
            self.answers.push_back(Ok(Answer { time, value }));
        } else if !self.batch.values.is_empty() {
            for (value, start) in self.batch.drain() {
                self.answers.push_back(Ok(Answer { time: start.unwrap_or(time), value }));
            }
        }
    }

    fn reject(&mut self, number: Option<u64>, cause: Cause) {
        self.answers.push_back(Err(Invalid { number, cause }));
    }
}

/// To whole seconds, minutes, hours or days.
fn rounded_up(duration: Duration) -> Duration {
    let seconds = duration.as_secs() + u64::from(duration.subsec_nanos() > 0);
    let unit = [86_400, 3600, 60].into_iter().find(|&unit| seconds > 2 * unit).unwrap_or(1);
    Duration::from_secs(seconds.next_multiple_of(unit))
}

//! A running query: its clock, and the order of its events.

use std::collections::VecDeque;
use std::iter;
use std::time::Duration;

use super::batch::ValueBatch;
use super::chain::OperatorChain;
use super::event::{BranchActivity, QueryEvent, QueryEventKind};
use super::reorder::ReorderBuffer;
use super::settings::EvaluationSettings;
use crate::query::limits::{JUMP_PERIODS, WAITING_ANSWERS};
use crate::query::{Answer, Cause, Invalid, Message, Moment};
use crate::records::{Time, Value};

/// A running query. [Push](Self::push) messages, [advance](Self::advance) the time, and take the
/// [answers](Self::answers).
///
/// Answers are worked out only some way ahead of those taken, so a long gap in time costs no memory.
pub struct Evaluation {
    settings: EvaluationSettings,
    chain: OperatorChain,
    /// The inputs that came while earlier work was unfinished.
    inbox: VecDeque<QueuedInput>,
    held: ReorderBuffer,
    /// The query's time, which is `None` before the first input.
    clock: Option<Time>,
    /// The least time that the clock has shown. Without timers, the clock follows the messages in any order.
    earliest: Time,
    /// The greatest time of any input.
    newest: Option<Time>,
    pending: PendingWork,
    /// How many messages have been pushed.
    pushed: u64,
    /// The number of the last message that entered the chain, which is blamed for what a timer finds invalid.
    last_processed: Option<u64>,
    /// The batch that every event uses, so that its memory is allocated once.
    batch: ValueBatch,
    answers: VecDeque<Result<Answer, Invalid>>,
    /// Whether a `limit` has ended the query.
    is_finished: bool,
}

/// A call of `push`, `advance` or `end` that waits for its turn.
enum QueuedInput {
    Message(Message),
    Work(PendingWork),
}

/// What has to happen before the next input is looked at. It is done one event at a time, so that it can pause while
/// many answers wait.
#[derive(Clone, Copy)]
enum PendingWork {
    None,
    /// Process the held messages up to this time.
    Release(Time),
    /// Process the held messages and the timers up to this time, and then move the clock there.
    Advance(Time),
    /// Process all held messages, and then end the input.
    End,
}

impl Evaluation {
    pub(in crate::query) fn new(chain: OperatorChain, settings: EvaluationSettings) -> Self {
        Self {
            settings,
            chain,
            inbox: VecDeque::new(),
            held: ReorderBuffer::default(),
            clock: None,
            earliest: Time::from_millis(i64::MAX),
            newest: None,
            pending: PendingWork::None,
            pushed: 0,
            last_processed: None,
            batch: ValueBatch::default(),
            answers: VecDeque::new(),
            is_finished: false,
        }
    }

    /// Adds a message. If the query has a period or a window, one with a time waits for the
    /// [delay](super::super::Query::delay).
    pub fn push(&mut self, message: impl Into<Message>) {
        self.push_lent(&mut message.into());
    }

    /// Like [`Self::push`], but moves only those parts out of the message that the query keeps.
    #[inline(always)]
    pub(crate) fn push_lent(&mut self, message: &mut Message) {
        if self.is_finished {
            return;
        }
        self.pushed += 1;
        message.number.get_or_insert(self.pushed);
        if self.is_idle() {
            self.accept(message);
        } else {
            self.inbox.push_back(QueuedInput::Message(message.take()));
        }
        self.work_ahead();
    }

    /// Says that these messages will be pushed next, so that the memory for all of them can be fetched at once. This
    /// changes no result.
    #[cfg(feature = "cli")]
    pub(crate) fn prefetch(&mut self, messages: &[Message]) {
        // With a delay, other messages reach the chain first.
        if self.settings.delay.is_none() {
            self.chain.prefetch(messages);
        }
    }

    /// Says that this time has come: messages up to it wait no longer, timers up to it fire, and older messages are
    /// late.
    pub fn advance(&mut self, time: impl Into<Time>) {
        self.inbox.push_back(QueuedInput::Work(PendingWork::Advance(time.into())));
        self.work_ahead();
    }

    /// Takes the answers that are ready, and in their places among them, what was dropped as invalid.
    pub fn answers(&mut self) -> impl Iterator<Item = Result<Answer, Invalid>> {
        iter::from_fn(|| self.next_answer())
    }

    /// Returns when the next timer is due. The result is up to date once all answers have been taken.
    pub fn due(&self) -> Option<Time> {
        self.chain.state().due()
    }

    /// Returns whether a `limit` has ended the query. Further messages are then ignored, and the answers that are ready
    /// are the last.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Changes the delay for the messages that are pushed from now on.
    pub(crate) fn set_delay(&mut self, delay: Duration) {
        self.settings.delay = self.settings.delay.and(Some(delay));
    }

    /// Ends the input, which closes the open periods and windows, and gives the remaining answers.
    pub fn finish(mut self) -> impl Iterator<Item = Result<Answer, Invalid>> {
        self.end();
        iter::from_fn(move || self.next_answer())
    }

    /// Ends the input. The remaining answers are worked out as they are taken.
    pub(crate) fn end(&mut self) {
        self.inbox.push_back(QueuedInput::Work(PendingWork::End));
    }

    /// Takes the next answer, and does pending work if that is needed to find one.
    #[inline]
    pub(crate) fn next_answer(&mut self) -> Option<Result<Answer, Invalid>> {
        while self.answers.is_empty() && self.step() {}
        self.answers.pop_front()
    }

    /// Returns whether [`Self::next_answer`] may have an answer. This is much cheaper than asking it.
    #[cfg(feature = "cli")]
    #[inline(always)]
    pub(crate) fn may_have_answers(&self) -> bool {
        !self.answers.is_empty() || !self.is_idle()
    }

    /// Returns whether so much is waiting that a sink should stop pushing.
    pub(in crate::query) fn is_full(&self) -> bool {
        self.answers.len() + self.inbox.len() >= WAITING_ANSWERS
    }

    /// Does pending work until there is none, or until many answers wait.
    #[inline(always)]
    fn work_ahead(&mut self) {
        while self.answers.len() < WAITING_ANSWERS && self.step() {}
    }

    /// Does one piece of work, and returns false if there was none.
    #[inline(always)]
    fn step(&mut self) -> bool {
        let is_busy = !self.is_idle();
        if is_busy {
            self.continue_or_dequeue();
        }
        is_busy
    }

    #[inline]
    fn is_idle(&self) -> bool {
        matches!(self.pending, PendingWork::None) && self.inbox.is_empty()
    }

    /// Continues the pending work, or starts on the next queued input if there is none.
    fn continue_or_dequeue(&mut self) {
        match self.pending {
            PendingWork::None => match self.inbox.pop_front() {
                Some(QueuedInput::Message(mut message)) => self.accept(&mut message),
                Some(QueuedInput::Work(pending)) => self.pending = pending,
                None => {}
            },
            pending => self.continue_work(pending),
        }
    }

    /// Holds a message if it has to wait for older ones, and otherwise processes it at once.
    #[inline(always)]
    fn accept(&mut self, message: &mut Message) {
        if let (Some(time), Some(delay)) = (message.time, self.settings.delay) {
            return self.hold(message.take(), time, delay);
        }
        self.set_clock(message.time.or(self.clock).unwrap_or_else(Time::now));
        self.process(message);
    }

    /// Puts a message in the reorder buffer, unless it is late or too far ahead.
    fn hold(&mut self, mut message: Message, time: Time, delay: Duration) {
        let before = self.newest.max(self.clock);
        // Holding a message from the far future would release all the others, and make every later one late.
        if let Some((clock, period)) = before.and_then(|before| self.excessive_jump(before, time - delay)) {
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
                    // A message of another topic is held only to move the clock, so its content can be freed.
                    message.value = Value::Null;
                }
                self.held.push(time, message);
                self.pending = PendingWork::Release(newest - delay);
            }
        }
    }

    /// Does the next piece of the pending work, and clears that work once it is complete.
    fn continue_work(&mut self, pending: PendingWork) {
        let released = self.held.first_time().filter(|&first| match pending {
            PendingWork::Release(time) | PendingWork::Advance(time) => first <= time,
            PendingWork::None | PendingWork::End => true,
        });
        match (released, pending) {
            (Some(time), _) => return self.release_next(time),
            (None, PendingWork::Advance(time)) if self.fire_timer(time) => return,
            (None, PendingWork::Advance(time)) => self.set_clock(self.clock.map_or(time, |clock| clock.max(time))),
            (None, PendingWork::End) => self.dispatch(QueryEventKind::End, None),
            (None, _) => {}
        }
        self.pending = PendingWork::None;
    }

    /// Fires a timer that is due before the first held message, which has this time, or else processes that message.
    fn release_next(&mut self, time: Time) {
        let jump = self.clock.and_then(|clock| self.excessive_jump(clock, time));
        if jump.is_none() && self.fire_timer(time) {
            return;
        }
        match (self.held.pop(), jump) {
            (Some(message), Some((clock, period))) => self.reject(message.number, Cause::Jump { time, clock, period }),
            (Some(mut message), None) => {
                self.set_clock(time);
                self.process(&mut message);
            }
            (None, _) => {}
        }
    }

    /// Returns the start of the jump and the shortest period, if the jump spans too many such periods.
    fn excessive_jump(&self, from: Time, to: Time) -> Option<(Time, Duration)> {
        self.settings
            .shortest_period
            .filter(|period| to - from > period.saturating_mul(JUMP_PERIODS))
            .map(|period| (from, period))
    }

    /// Fires the first timer if it is due by this time, and returns whether it was.
    fn fire_timer(&mut self, by: Time) -> bool {
        let Some(due) = self.chain.state().due().filter(|&due| due <= by) else { return false };
        self.clock = Some(due);
        self.dispatch(QueryEventKind::Timer, None);
        true
    }

    /// Moves the clock. The first time, it tells the stages that the clock has started.
    #[inline(always)]
    fn set_clock(&mut self, time: Time) {
        self.earliest = self.earliest.min(time);
        if self.clock.replace(time).is_none() {
            self.dispatch(QueryEventKind::Start, None);
        }
    }

    /// Returns whether the message's topic matches the query's glob.
    #[inline]
    fn is_wanted(&self, message: &Message) -> bool {
        self.settings.topic.as_ref().is_none_or(|glob| message.topic.as_ref().is_some_and(|topic| glob.matches(topic)))
    }

    /// Passes a message through the chain, if its topic is wanted.
    #[inline(always)]
    fn process(&mut self, message: &mut Message) {
        self.last_processed = message.number;
        if self.is_wanted(message) {
            self.dispatch(QueryEventKind::Message, Some(message));
        }
    }

    /// Passes an event through the chain, and ends the query if that exhausts a `limit`.
    #[inline(always)]
    fn dispatch(&mut self, kind: QueryEventKind, message: Option<&mut Message>) {
        if self.settings.has_limit { self.dispatch_with_limit(kind, message) } else { self.run_chain(kind, message) }
    }

    #[inline(never)]
    fn dispatch_with_limit(&mut self, kind: QueryEventKind, message: Option<&mut Message>) {
        if self.is_finished {
            return;
        }
        self.run_chain(kind, message);
        if kind != QueryEventKind::End && self.chain.is_exhausted() {
            self.run_chain(QueryEventKind::End, None);
            self.is_finished = true;
            self.chain = OperatorChain::default();
            self.held = ReorderBuffer::default();
            self.inbox.clear();
        }
    }

    /// Passes an event and any message through the chain, and queues what comes out.
    fn run_chain(&mut self, kind: QueryEventKind, message: Option<&mut Message>) {
        let Some(time) = self.clock else { return };
        let (topic, value) = match message {
            Some(Message { topic, value, .. }) => (topic.as_deref(), Some(value)),
            None => (None, None),
        };
        let mut event = QueryEvent {
            kind,
            now: Moment { topic, time, spelling: &self.settings.spelling, zone: &self.settings.periods.zone },
            earliest: self.earliest,
            activity: BranchActivity::NoBranch,
            periods: &self.settings.periods,
            invalid: Vec::new(),
        };
        match value {
            Some(value) => self.chain.handle_message(&mut event, value, &mut self.batch),
            None => self.chain.handle(&mut event, &mut self.batch),
        }
        if !event.invalid.is_empty() {
            for cause in event.invalid {
                self.reject(self.last_processed, cause);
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

    /// Queues the report that a message was dropped.
    fn reject(&mut self, number: Option<u64>, cause: Cause) {
        self.answers.push_back(Err(Invalid { number, cause }));
    }
}

/// Rounds a duration up to whole seconds, minutes, hours or days, to suggest it as a delay. It uses the largest unit of
/// which the duration has more than two.
fn rounded_up(duration: Duration) -> Duration {
    let seconds = duration.as_secs() + u64::from(duration.subsec_nanos() > 0);
    let unit = [86_400, 3600, 60].into_iter().find(|&unit| seconds > 2 * unit).unwrap_or(1);
    Duration::from_secs(seconds.next_multiple_of(unit))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::engine::{Collect, PeriodSettings, PeriodicStage};
    use crate::records::TimeSpelling;

    /// Starts `.partition-every(10ms)` with a delay of 5 ms.
    fn start() -> Evaluation {
        let period = Some(Duration::from_millis(10));
        let mut chain = OperatorChain::default();
        chain.push_stage(Box::new(PeriodicStage::new("partition-every", period.map(Into::into), Collect::default())));
        let delay = Some(Duration::from_millis(5));
        Evaluation::new(
            chain,
            EvaluationSettings {
                topic: None,
                periods: PeriodSettings::DEFAULT,
                spelling: TimeSpelling::DEFAULT,
                shortest_period: period,
                delay,
                has_limit: false,
            },
        )
    }

    #[test]
    fn a_period_closes_when_the_clock_passes_its_end() {
        let mut evaluation = start();
        for millis in [4, 2, 12] {
            evaluation.push(Message::new(millis).at(i64::from(millis)));
        }
        assert_eq!((evaluation.answers().count(), evaluation.due()), (0, Some(Time::from_millis(10))));
        evaluation.advance(10);
        let answer = evaluation.next_answer().unwrap().unwrap();
        assert_eq!((answer.time.millis(), answer.value.to_string().as_str()), (0, "[2,4]"));
    }

    #[test]
    fn a_message_behind_the_clock_is_late() {
        let mut evaluation = start();
        evaluation.advance(8);
        evaluation.push(Message::new(1).at(3));
        let invalid = evaluation.next_answer().unwrap().unwrap_err();
        assert!(matches!(invalid, Invalid { number: Some(1), cause: Cause::Late { .. } }));
    }
}

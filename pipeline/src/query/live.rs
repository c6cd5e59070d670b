//! Queries over a `Stream`, and over a pipeline's results.

use std::any::Any;
use std::borrow::Cow;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use serde::Serialize;
use tokio::sync::Notify;

use super::{Answer, Evaluation, Invalid, Message, Query, WallClock};
use crate::core::family::Sink;
use crate::core::lock;
use crate::core::shape::Nothing;
use crate::records::Value;
use crate::{Component, sink_fn_async};

/// A `Stream` of a query's answers, and among them of what it dropped as invalid.
pub struct Answers<'a>(BoxStream<'a, Result<Answer, Invalid>>);

impl Answers<'_> {
    /// Returns the next answer, or `None` after the end of the input, or once a `limit` has ended the query.
    pub async fn next(&mut self) -> Option<Result<Answer, Invalid>> {
        self.0.next().await
    }
}

impl Stream for Answers<'_> {
    type Item = Result<Answer, Invalid>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl Query {
    /// Runs the query over messages that carry their own [times](Message::at), and returns its answers.
    pub fn over<'a>(&self, messages: impl Stream<Item: Into<Message>> + Send + 'a) -> Answers<'a> {
        self.answer_stream(messages.map(Into::into).boxed(), None)
    }

    /// Runs the query on the wall clock, starting now, and returns its answers. A message happens when it is taken from
    /// the stream, and timers fire without input.
    pub fn live<'a>(&self, messages: impl Stream<Item: Into<Message>> + Send + 'a) -> Answers<'a> {
        self.answer_stream(
            messages.map(|message| Message { time: None, ..message.into() }).boxed(),
            Some(WallClock::start()),
        )
    }

    /// Runs the query over the messages, on the clock if one is given.
    fn answer_stream<'a>(&self, messages: BoxStream<'a, Message>, clock: Option<WallClock>) -> Answers<'a> {
        let mut evaluation = self.start();
        if let Some(clock) = clock {
            evaluation.advance(clock.now());
        }
        let answers = stream::unfold((evaluation, Some(messages)), move |(mut evaluation, mut messages)| async move {
            loop {
                if let Some(answer) = evaluation.next_answer() {
                    return Some((answer, (evaluation, messages)));
                }
                let Some(input) = messages.as_mut().filter(|_| !evaluation.is_finished()) else {
                    // The input or the query has ended, and the last answer has been returned.
                    return None;
                };
                let received = match clock {
                    Some(clock) => {
                        let received = clock.until(evaluation.due(), input.next()).await;
                        evaluation.advance(clock.now());
                        // If a timer was due first, advancing the clock has fired it.
                        let Some(received) = received else { continue };
                        received
                    }
                    None => input.next().await,
                };
                match received {
                    Some(message) => evaluation.push(message),
                    None => {
                        evaluation.end();
                        messages = None;
                    }
                }
            }
        });
        Answers(answers.fuse().boxed())
    }

    /// Returns a sink that feeds the query each `T` that a run makes, and the query's answers on the wall clock.
    ///
    /// A message's topic is the pipeline's name. The input ends when the pipeline is closed or dropped. The sink waits
    /// while [`WAITING_ANSWERS`](super::limits::WAITING_ANSWERS) have not been taken, and does nothing once the answers
    /// are dropped.
    #[track_caller]
    pub fn sink<T: Serialize + Any>(
        &self,
        id: impl Into<Cow<'static, str>>,
    ) -> (Component<Sink, Nothing, ()>, Answers<'static>) {
        let mut evaluation = self.start();
        let clock = WallClock::start();
        evaluation.advance(clock.now());
        let state = Mutex::new(SinkState { evaluation, is_open: true });
        let shared = Arc::new(SinkChannel { state, clock, input_added: Notify::new(), answer_taken: Notify::new() });
        let feed = Arc::new(CloseOnDrop(shared.clone()));
        let closer = shared.clone();
        let sink = sink_fn_async(id, move |call| {
            let message = |result| Ok(Message::new(Value::of(result)?).topic(call.pipeline_tag().pipeline()));
            let messages: Result<Vec<_>, serde_json::Error> = call.all_current::<T>().map(message).collect();
            let feed = feed.clone();
            async move {
                feed.0.push(messages?).await;
                Ok(())
            }
        });
        let answers = stream::unfold(CloseOnDrop(shared), async |receiver| Some((receiver.0.next().await?, receiver)));
        (sink.on_pipeline_close(move || closer.close()), Answers(answers.fuse().boxed()))
    }
}

/// The evaluation that a query's sink feeds and its stream of answers drains.
struct SinkChannel {
    state: Mutex<SinkState>,
    clock: WallClock,
    /// Wakes the stream of answers after a message or the end.
    input_added: Notify,
    /// Wakes the sinks that wait for room.
    answer_taken: Notify,
}

/// The part of a [`SinkChannel`] that is behind its lock.
struct SinkState {
    evaluation: Evaluation,
    /// Whether the input has yet to end.
    is_open: bool,
}

/// One end of a [`SinkChannel`]. The input ends when either end is dropped.
struct CloseOnDrop(Arc<SinkChannel>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl SinkChannel {
    /// Adds messages once there is room for their answers. It drops them if the input has ended.
    async fn push(&self, messages: Vec<Message>) {
        loop {
            let taken = self.answer_taken.notified();
            match &mut *lock(&self.state) {
                SinkState { is_open: false, .. } => return,
                SinkState { evaluation, .. } if evaluation.is_full() => {}
                SinkState { evaluation, .. } => {
                    evaluation.advance(self.clock.now());
                    for message in messages {
                        evaluation.push(message);
                    }
                    self.input_added.notify_one();
                    return;
                }
            }
            taken.await;
        }
    }

    /// Waits for the next answer, and fires timers meanwhile. Returns `None` after the last.
    async fn next(&self) -> Option<Result<Answer, Invalid>> {
        loop {
            let due = {
                let SinkState { evaluation, is_open } = &mut *lock(&self.state);
                let mut answer = evaluation.next_answer();
                if answer.is_none() && *is_open {
                    evaluation.advance(self.clock.now());
                    answer = evaluation.next_answer();
                }
                self.answer_taken.notify_waiters();
                if answer.is_some() || !*is_open || evaluation.is_finished() {
                    return answer;
                }
                evaluation.due()
            };
            self.clock.until(due, self.input_added.notified()).await;
        }
    }

    /// Ends the input, unless it has ended already.
    fn close(&self) {
        let SinkState { evaluation, is_open } = &mut *lock(&self.state);
        if *is_open {
            *is_open = false;
            evaluation.advance(self.clock.now());
            evaluation.end();
            self.input_added.notify_one();
            self.answer_taken.notify_waiters();
        }
    }
}

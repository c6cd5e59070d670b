//! Queries over a `Stream`, and over a pipeline's results.

use std::any::Any;
use std::borrow::Cow;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use serde::Serialize;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::{Answer, Evaluation, Invalid, Message, Query};
use crate::core::family::Sink;
use crate::core::lock;
use crate::core::shape::Nothing;
use crate::records::{Time, Value};
use crate::{Component, sink_fn_async};

/// A `Stream` of a query's answers, and among them of what it dropped as invalid.
pub struct Answers<'a>(BoxStream<'a, Result<Answer, Invalid>>);

impl Answers<'_> {
    /// The next one, or `None` after the end of the input.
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

/// The system's time at its start, and from then on a steady clock, so that it never goes back or jumps.
#[derive(Clone, Copy)]
pub struct WallClock {
    start: (Time, Instant),
}

impl WallClock {
    pub fn start() -> Self {
        Self { start: (Time::now(), Instant::now()) }
    }

    pub fn now(&self) -> Time {
        Time::from_millis(self.start.0.millis() + self.start.1.elapsed().as_millis() as i64)
    }

    /// The instant of a time, or one a day ahead if that comes first.
    pub fn instant(&self, time: Time) -> Instant {
        self.start.1 + (time.min(self.now() + std::time::Duration::from_secs(86_400)) - self.start.0)
    }

    /// `None` if the timer is due first.
    async fn until<T>(&self, due: Option<Time>, future: impl Future<Output = T>) -> Option<T> {
        match due {
            Some(due) => timeout_at(self.instant(due), future).await.ok(),
            None => Some(future.await),
        }
    }
}

impl Query {
    /// Its answers over messages that carry their own [times](Message::at).
    pub fn over<'a>(&self, messages: impl Stream<Item: Into<Message>> + Send + 'a) -> Answers<'a> {
        self.adapt(messages.map(Into::into).boxed(), None)
    }

    /// Its answers on the wall clock, from now: a message happens when it is taken, and timers fire without input.
    pub fn live<'a>(&self, messages: impl Stream<Item: Into<Message>> + Send + 'a) -> Answers<'a> {
        self.adapt(messages.map(|message| Message { time: None, ..message.into() }).boxed(), Some(WallClock::start()))
    }

    fn adapt<'a>(&self, messages: BoxStream<'a, Message>, clock: Option<WallClock>) -> Answers<'a> {
        let mut evaluation = self.start();
        clock.inspect(|clock| evaluation.advance(clock.now()));
        let answers = stream::unfold((evaluation, Some(messages)), move |(mut evaluation, mut messages)| async move {
            loop {
                if let Some(answer) = evaluation.next_answer() {
                    return Some((answer, (evaluation, messages)));
                }
                let next = messages.as_mut()?.next();
                let next = match clock {
                    Some(clock) => clock.until(evaluation.due(), next).await,
                    None => Some(next.await),
                };
                clock.inspect(|clock| evaluation.advance(clock.now()));
                match next {
                    Some(Some(message)) => evaluation.push(message),
                    Some(None) => {
                        evaluation.end();
                        messages = None;
                    }
                    None => {}
                }
            }
        });
        Answers(answers.fuse().boxed())
    }

    /// A sink that feeds it each `T` that a run makes, and its answers on the wall clock.
    ///
    /// A message's topic is the pipeline's name. The input ends when the pipeline is closed or dropped. The sink waits
    /// while [`WAITING_ANSWERS`](super::limits::WAITING_ANSWERS) have not been taken, and does nothing once the answers
    /// are dropped.
    #[track_caller]
    pub fn sink<T: Serialize + Any>(
        &self,
        id: impl Into<Cow<'static, str>>,
    ) -> (Component<Sink, Nothing, ()>, Answers<'static>) {
        let (mut evaluation, clock) = (self.start(), WallClock::start());
        evaluation.advance(clock.now());
        let state = Mutex::new(State { evaluation, is_open: true });
        let shared = Arc::new(Shared { state, clock, fed: Notify::new(), taken: Notify::new() });
        let (feed, closer) = (Arc::new(Side(shared.clone())), shared.clone());
        let sink = sink_fn_async(id, move |call| {
            let message = |result| Ok(Message::new(Value::of(result)?).topic(call.pipeline_tag().pipeline()));
            let messages: Result<Vec<_>, serde_json::Error> = call.all_current::<T>().map(message).collect();
            let feed = feed.clone();
            async move {
                feed.0.push(messages?).await;
                Ok(())
            }
        });
        let answers = stream::unfold(Side(shared), async |side| Some((side.0.next().await?, side)));
        (sink.on_pipeline_close(move || closer.close()), Answers(answers.fuse().boxed()))
    }
}

struct Shared {
    state: Mutex<State>,
    clock: WallClock,
    fed: Notify,
    taken: Notify,
}

struct State {
    evaluation: Evaluation,
    is_open: bool,
}

/// The input ends when either side goes.
struct Side(Arc<Shared>);

impl Drop for Side {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Shared {
    async fn push(&self, messages: Vec<Message>) {
        loop {
            let taken = self.taken.notified();
            match &mut *lock(&self.state) {
                State { is_open: false, .. } => return,
                State { evaluation, .. } if evaluation.is_full() => {}
                State { evaluation, .. } => {
                    evaluation.advance(self.clock.now());
                    messages.into_iter().for_each(|message| evaluation.push(message));
                    return self.fed.notify_one();
                }
            }
            taken.await;
        }
    }

    async fn next(&self) -> Option<Result<Answer, Invalid>> {
        loop {
            let due = {
                let State { evaluation, is_open } = &mut *lock(&self.state);
                let mut answer = evaluation.next_answer();
                if answer.is_none() && *is_open {
                    evaluation.advance(self.clock.now());
                    answer = evaluation.next_answer();
                }
                self.taken.notify_waiters();
                if answer.is_some() || !*is_open {
                    return answer;
                }
                evaluation.due()
            };
            self.clock.until(due, self.fed.notified()).await;
        }
    }

    fn close(&self) {
        let State { evaluation, is_open } = &mut *lock(&self.state);
        if std::mem::take(is_open) {
            evaluation.advance(self.clock.now());
            evaluation.end();
            self.fed.notify_one();
            self.taken.notify_waiters();
        }
    }
}

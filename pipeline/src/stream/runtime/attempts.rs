//! One peer's work on its share of a batch, a segment at a time.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, OptionFuture, select};

use super::Halt;
use super::crew::{Peer, Stage};
use super::replay::Replaced;
use super::worker::Worker;
use crate::core::{RetryPolicy, RetryScope, catch, catch_async, millis};
use crate::records::{Value, format_duration};
use crate::stream::model::{Item, Origin, Rejected, Segment};
use crate::stream::observe::Counts;
use crate::stream::operators::{DetachedWork, Function, Routed, Verdict, function};
use crate::{Backoff, Context, Error};

/// A segment that has not been dealt with.
pub struct Attempt<I> {
    /// In the batch.
    pub index: u32,
    /// Among the task's segments of its origin.
    pub ordinal: usize,
    pub item: Item<I>,
    requeues: u32,
    pub replays: u32,
    /// Why it has to be replayed before it is tried again.
    pub setback: Option<RetryReason>,
    /// What may still be running of the last call on the segment. The next call waits for it.
    detached: Option<DetachedWork>,
}

#[derive(Clone)]
pub enum RetryReason {
    /// A flow condition asks for it, so the tasks before this one run again too.
    Asked,
    Failed(String),
}

impl<I> Attempt<I> {
    pub fn new(index: u32, ordinal: usize, item: Item<I>) -> Self {
        Self { index, ordinal, item, requeues: 0, replays: 0, setback: None, detached: None }
    }
}

pub struct WorkerOutput<I, O> {
    /// Each with the index of its segment.
    pub outputs: Vec<(u32, Option<Verdict>, Item<O>)>,
    pub rejected: Vec<Item<Rejected>>,
    pub open: Vec<Attempt<I>>,
    pub replaced: Replaced<I>,
    pub counts: Counts,
}

impl<I, O> Default for WorkerOutput<I, O> {
    fn default() -> Self {
        Self {
            outputs: Vec::new(),
            rejected: Vec::new(),
            open: Vec::new(),
            replaced: Vec::new(),
            counts: Counts::default(),
        }
    }
}

impl<I, O> WorkerOutput<I, O> {
    pub fn add(&mut self, mut other: Self) {
        self.outputs.append(&mut other.outputs);
        self.rejected.append(&mut other.rejected);
        self.open.append(&mut other.open);
        self.counts.add(&other.counts);
    }
}

/// How a call ended.
pub enum Called<O> {
    Returned(Vec<O>),
    Failed(Error),
    TimedOut(Duration),
}

impl<O> From<Result<Vec<O>, Error>> for Called<O> {
    fn from(result: Result<Vec<O>, Error>) -> Self {
        result.map_or_else(Self::Failed, Self::Returned)
    }
}

impl<I: Segment, O: Segment> Worker<I, O> {
    pub async fn work(self: Arc<Self>, peer: usize, part: Vec<Attempt<I>>) -> Result<WorkerOutput<I, O>, Halt> {
        let turn = OptionFuture::from(self.turns.as_ref().map(|turns| turns.acquire())).await;
        let (start, len) = (Instant::now(), part.len());
        let (mut queue, mut harvest) = (VecDeque::from(part), WorkerOutput::default());
        if let Some(mut peer) = self.crew.peer(peer).await
            && let Err(error) = self.work_through(&mut peer, &mut queue, &mut harvest).await?
        {
            let culprit = queue.front().filter(|first| first.setback.is_some()).map(|first| first.item.origin);
            self.crew.lose(&mut peer, error, culprit).await?;
        }
        drop(turn);
        self.note_time(start, len);
        harvest.open.extend(queue);
        Ok(harvest)
    }

    /// The inner error fails the peer, and leaves what is not done in the queue.
    async fn work_through(
        &self,
        peer: &mut Peer,
        queue: &mut VecDeque<Attempt<I>>,
        harvest: &mut WorkerOutput<I, O>,
    ) -> Result<Result<(), Error>, Halt> {
        if self.crew.has_hooks()
            && let Err(error) = self.crew.bring(peer, Stage::Working).await
        {
            return Ok(Err(error));
        }
        if let (Some(bulk), Some(first)) = (&self.bulk, queue.front().map(|first| first.item.origin)) {
            let segments = Vec::from_iter(queue.iter().map(|attempt| attempt.item.value.clone()));
            for attempt in queue.iter_mut() {
                if let Some(earlier) = attempt.detached.take() {
                    earlier.finished().await;
                }
            }
            let (call, detached) = function::start(bulk, &segments, peer.context.clone());
            let (reason, result) = match self.in_time(call, detached.as_ref(), first).await {
                Called::Returned(_) => (None, Ok(())),
                Called::Failed(error) => (Some(error.to_string()), Err(error)),
                Called::TimedOut(after) => (Some(timed_out(after)), Ok(())),
            };
            if let Some(reason) = reason {
                for attempt in queue.iter_mut() {
                    attempt.setback = Some(RetryReason::Failed(reason.clone()));
                    attempt.detached.clone_from(&detached);
                }
                return Ok(result);
            }
        }
        while let Some(mut attempt) = queue.pop_front() {
            let segment = &attempt.item.value;
            let id = || self.assignment.id_of(attempt.index as usize, &serde_json::to_vec(segment).unwrap_or_default());
            let with_id = self.tells_ids.then(|| peer.context.clone().with("segment_id", id()));
            let context = with_id.as_ref().unwrap_or(&peer.context);
            let routed = match self.call(&attempt.item, context, &mut attempt.detached).await {
                Called::Returned(outputs) => catch(|| self.router.route(context, segment, outputs)),
                Called::TimedOut(after) => {
                    harvest.open.push(Attempt { setback: Some(RetryReason::Failed(timed_out(after))), ..attempt });
                    continue;
                }
                Called::Failed(error) if self.is_requeued(&attempt, &error) => {
                    harvest.counts.requeued += 1;
                    queue.push_back(Attempt { requeues: attempt.requeues + 1, ..attempt });
                    continue;
                }
                Called::Failed(error) => {
                    match catch(|| self.router.route_error(context, segment, &error)).transpose() {
                        Some(routed) => routed.inspect(|_| harvest.counts.errors += 1),
                        None if self.requeues.is_none() => Err(error),
                        None => {
                            let reason = format!("it failed {} time(s), last with: {error}", attempt.requeues + 1);
                            self.reject(&attempt, reason, harvest)?;
                            continue;
                        }
                    }
                }
            };
            match routed {
                Ok(Routed::Replay) => harvest.open.push(Attempt { setback: Some(RetryReason::Asked), ..attempt }),
                Ok(Routed::Outputs(outputs)) => {
                    let (index, origin) = (attempt.index, attempt.item.origin);
                    harvest.counts.filtered += u64::from(outputs.is_empty());
                    harvest
                        .outputs
                        .extend(outputs.into_iter().map(|(value, verdict)| (index, verdict, Item { origin, value })));
                }
                Err(error) => {
                    attempt.setback = Some(RetryReason::Failed(error.to_string()));
                    queue.push_front(attempt);
                    return Ok(Err(error));
                }
            }
        }
        Ok(Ok(()))
    }

    /// Tells whether a segment whose call failed goes to the back of the batch, to be tried again.
    fn is_requeued(&self, attempt: &Attempt<I>, error: &Error) -> bool {
        let attempts = self.requeues.unwrap_or(0).saturating_add(1);
        let policy = RetryPolicy { attempts, backoff: Backoff::none(), scope: RetryScope::Call };
        policy.delay_after(attempt.requeues + 1, error).is_some()
    }

    /// Calls the function once `detached`, the work of the segment's last call, has ended. This call's own
    /// work is left in its place.
    pub async fn call(&self, item: &Item<I>, context: &Context, detached: &mut Option<DetachedWork>) -> Called<O> {
        let alone = || vec![item.clone()];
        let applied = match &self.function {
            Function::Call(call) => {
                if let Some(earlier) = detached.take() {
                    earlier.finished().await;
                }
                let (future, work) = function::start(call, &item.value, context.clone());
                *detached = work;
                return self.in_time(future, detached.as_ref(), item.origin).await;
            }
            Function::Same(same) => Ok(same(alone())),
            Function::Plain(apply) => {
                catch(|| apply(alone(), false).map(|applied| applied.items).map_err(|(_, error)| error))
            }
        };
        applied
            .map_or_else(Called::Failed, |items| Called::Returned(items.into_iter().map(|item| item.value).collect()))
    }

    /// Awaits a call, and cancels it after the pending timeout.
    async fn in_time<T>(
        &self,
        call: BoxFuture<'static, Result<Vec<T>, Error>>,
        detached: Option<&DetachedWork>,
        origin: Origin,
    ) -> Called<T> {
        let mut call = pin!(catch_async(call));
        // Most calls end at once, and need no timer.
        if let Some(result) = (&mut call).now_or_never() {
            return result.into();
        }
        let rules = &self.crew.shared.inputs[origin.input()].rules;
        let [timeout, interval] = [rules.pending_timeout, rules.input_retry_timeout].map(millis);
        let limit = Duration::from_millis(timeout.next_multiple_of(interval));
        loop {
            if let Ok(result) = tokio::time::timeout(limit, &mut call).await {
                return result.into();
            }
            let Some(detached) = detached else { return Called::TimedOut(limit) };
            if detached.can_be_cancelled() {
                // A background sink may have ended since the last poll, and that poll may start other work.
                if let Some(result) = (&mut call).now_or_never() {
                    return result.into();
                }
                if detached.can_be_cancelled() {
                    detached.cancel_sink();
                    return Called::TimedOut(limit);
                }
            }
            // A replay would repeat work that may yet succeed. The timeout starts again when that work has ended.
            self.crew.shared.monitor.warn(format!(
                "task `{}`: a call has run for over {} and cannot be cancelled, so the task waits for it",
                self.crew.name,
                format_duration(limit)
            ));
            if let Either::Left((result, _)) = select(&mut call, pin!(detached.finished())).await {
                return result.into();
            }
        }
    }

    pub fn reject(&self, attempt: &Attempt<I>, reason: String, harvest: &mut WorkerOutput<I, O>) -> Result<(), Halt> {
        let Attempt { item, ordinal, .. } = attempt;
        if !self.upstream.is_empty() {
            let (done, mut rejected) = (self.crew.shared.ledger.done(), crate::core::lock(&self.rejected));
            *rejected = rejected.split_off(&(Origin::new(done, 0), 0));
            rejected.insert((item.origin, *ordinal));
        }
        harvest.rejected.push(self.crew.reject(Some(item.origin), described(&item.value), reason)?);
        Ok(())
    }
}

fn timed_out(after: Duration) -> String {
    format!("it was still being worked on after {}", format_duration(after))
}

/// A segment as a dead letter has it.
pub fn described(segment: &impl Segment) -> Value {
    Value::of(segment).unwrap_or_else(|error| format!("a segment that cannot be written as JSON: {error}").into())
}

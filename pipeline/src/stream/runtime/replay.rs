//! Replays. A segment is replayed in its place, before anything that came of it is windowed or sent. So it counts once,
//! keeps its order, and is not repeated on other branches.

use std::mem;
use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::Halt;
use super::attempts::{Attempt, Called, RetryReason, WorkerOutput};
use super::worker::Worker;
use crate::Error;
use crate::core::{catch, lock};
use crate::stream::model::{Item, Origin, Segment};
use crate::stream::operators::{Hook, Routed};

/// Works out again what an input segment led to on the edges into the task `target`.
pub trait Rerun<T>: Send + Sync {
    /// The inner error is one more failed replay.
    fn rerun(&self, origin: Origin, target: usize) -> BoxFuture<'_, Result<Result<Vec<T>, Error>, Halt>>;
}

/// It is filled when its task starts, if that task can work things out again.
pub type RerunSlot<T> = Arc<OnceLock<Arc<dyn Rerun<T>>>>;

/// One for each edge into a task. Empty if a window, a join or a dead letter comes before it, since state cannot be run
/// again; a replay then starts at this task.
pub type Upstream<T> = Vec<RerunSlot<T>>;

/// The segments that replays have worked out again, each with its index in the batch.
pub type Replaced<T> = Vec<(usize, Item<T>)>;

impl<I: Segment, O: Segment> Worker<I, O> {
    /// Gives the segments that are to be tried again, and rejects those that have been too often.
    pub async fn prepare_replays(&self, harvest: &mut WorkerOutput<I, O>) -> Result<Vec<Attempt<I>>, Halt> {
        let (shared, mut open) = (&self.crew.shared, mem::take(&mut harvest.open));
        open.sort_by_key(|attempt| attempt.index);
        let mut ready = Vec::with_capacity(open.len());
        'attempts: for mut attempt in open {
            let (origin, mut setback) = (attempt.item.origin, attempt.setback.take());
            let (input, is_from_the_start) =
                (&shared.inputs[origin.input()], matches!(setback, Some(RetryReason::Asked)));
            while let Some(cause) = setback.take() {
                if attempt.replays == input.rules.max_replays {
                    let cause = if let RetryReason::Failed(cause) = &cause {
                        cause
                    } else {
                        "a flow condition asks for another"
                    };
                    self.reject(&attempt, format!("it has had its {} replays, and {cause}", attempt.replays), harvest)?;
                    continue 'attempts;
                }
                attempt.replays += 1;
                harvest.counts.replayed += 1;
                if let (Some(crew), Some((number, _))) = (input.crew(), shared.ledger.locate(origin)) {
                    crew.tell_one(Hook::AfterRetrySegment(number)).await?;
                }
                if is_from_the_start && !self.upstream.is_empty() {
                    match self.segments_of(origin).await?.map(|all| all.into_iter().nth(attempt.ordinal)) {
                        Ok(Some(again)) => {
                            attempt.item.value = again;
                            harvest.replaced.push((attempt.index as usize, attempt.item.clone()));
                        }
                        Ok(None) => {
                            harvest.counts.filtered += 1;
                            continue 'attempts;
                        }
                        Err(error) => setback = Some(RetryReason::Failed(error.to_string())),
                    }
                }
            }
            ready.push(attempt);
        }
        Ok(ready)
    }

    async fn segments_of(&self, origin: Origin) -> Result<Result<Vec<I>, Error>, Halt> {
        let mut all = Vec::new();
        for before in self.upstream.iter().filter_map(|slot| slot.get()) {
            match before.rerun(origin, self.crew.task).await? {
                Ok(segments) => all.extend(segments),
                Err(error) => return Ok(Err(error)),
            }
        }
        Ok(Ok(all))
    }

    async fn outputs_of(&self, item: Item<I>, target: usize) -> Result<Result<Vec<O>, Error>, Halt> {
        let hash = self.hasher.as_ref().and_then(|hasher| hasher(&item.value).ok());
        let peer = self.crew.any(hash.unwrap_or(0)).await?;
        let mut detached = None;
        let called = self.call(&item, &peer.context, &mut detached).await;
        if let Some(detached) = detached {
            // The next replay would call the function on the same segment.
            detached.finished().await;
        }
        let routed = match called {
            Called::Returned(outputs) => catch(|| self.router.route(&peer.context, &item.value, outputs)),
            Called::Failed(error) => {
                catch(|| self.router.route_error(&peer.context, &item.value, &error)?.ok_or(error))
            }
            Called::TimedOut(_) => Err(format!("task `{}` timed out", self.crew.name).into()),
        };
        Ok(routed.and_then(|routed| match routed {
            Routed::Replay => Err(format!("task `{}` asks for another", self.crew.name).into()),
            Routed::Outputs(outputs) => Ok(outputs
                .into_iter()
                .filter_map(|(output, verdict)| self.router.sent_to(target, output, verdict))
                .collect()),
        }))
    }
}

impl<I: Segment, O: Segment> Rerun<O> for Worker<I, O> {
    fn rerun(&self, origin: Origin, target: usize) -> BoxFuture<'_, Result<Result<Vec<O>, Error>, Halt>> {
        Box::pin(async move {
            let (segments, mut all) = match self.segments_of(origin).await? {
                Ok(segments) => (segments, Vec::new()),
                Err(error) => return Ok(Err(error)),
            };
            for (ordinal, value) in segments.into_iter().enumerate() {
                if lock(&self.rejected).contains(&(origin, ordinal)) {
                    continue;
                }

                match self.outputs_of(Item { origin, value }, target).await? {
                    Ok(outputs) => all.extend(outputs),
                    Err(error) => return Ok(Err(error)),
                }
            }
            Ok(Ok(all))
        })
    }
}

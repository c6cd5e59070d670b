//! Gathers the calls of a batched component, so that one call of its function serves them all.
//!
//! Each call is a *member*. It joins the open batch of its key's `lane`, and waits for its `reply`. Every batch has a
//! `task` of its own, which waits until the batch closes and then makes the `call` through the component's wrappers. A
//! member holds an owned handle on its run, so a caller who leaves takes nothing away from the others.

mod call;
mod lane;
mod reply;
mod task;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::instrument::WithSubscriber;

pub(crate) use self::call::BatchCall;
use self::lane::{Lane, Member};
use self::reply::Reply;
use super::call::{Call, KeyFn, WrapperEntry, runtime};
use super::plan::InvokeBatch;
use super::sinks::InOrderQueue;
use crate::core::base::{ErasedKey, KeyedStates};
use crate::core::results::{Error, WorkKind, catch};
use crate::core::signature::Outcome;

/// The most members in a batch, unless the component says otherwise.
const DEFAULT_SIZE: usize = 100;
/// How long a batch stays open, unless the component says otherwise. tokio's timer has no shorter wait.
const DEFAULT_TIMEOUT: Duration = Duration::from_millis(1);
/// A lane holds this many members, or [`BATCHES_PER_LANE`] full batches if that is more.
const MEMBERS_PER_LANE: usize = 4096;
const BATCHES_PER_LANE: usize = 4;

/// The options of a batched component.
#[derive(Clone, Default)]
pub(crate) struct BatchOptions {
    pub size: Option<usize>,
    pub timeout: Option<Duration>,
    /// The functions that were given to `batch_by`.
    pub keys: Vec<KeyFn>,
}

impl BatchOptions {
    /// Returns the most members in a batch.
    pub fn size(&self) -> usize {
        self.size.unwrap_or(DEFAULT_SIZE)
    }

    /// Returns how long a batch stays open.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Returns how many members of one key may be waiting for their answers.
    pub fn lane_capacity(&self) -> usize {
        self.size().saturating_mul(BATCHES_PER_LANE).max(MEMBERS_PER_LANE)
    }
}

/// The batches of one component in one pipeline.
pub(crate) struct Batcher {
    options: BatchOptions,
    body: Arc<dyn InvokeBatch>,
    /// The wrappers that stand around the batch's call, innermost first.
    wrappers: Vec<WrapperEntry>,
    /// The keys that all members of a batch share: those of `batch_by`, and those of the wrappers.
    keys: Vec<KeyFn>,
    lanes: Lanes,
    /// Lines up the batches of a sink that runs in order.
    in_order: Option<Arc<InOrderQueue>>,
}

/// The one lane of a component without keys, or a lane for each combination of keys that is in use.
enum Lanes {
    Single(Arc<Lane>),
    ByKey(KeyedStates<Vec<ErasedKey>, Lane>),
}

impl Batcher {
    pub fn new(options: BatchOptions, body: Arc<dyn InvokeBatch>, wrappers: Vec<WrapperEntry>, in_order: bool) -> Self {
        let wrapper_keys = wrappers.iter().filter_map(|entry| entry.profile.key.as_ref());
        let keys: Vec<KeyFn> = options.keys.iter().chain(wrapper_keys).cloned().collect();
        let in_order = in_order.then(Arc::default);
        let lanes = if keys.is_empty() {
            Lanes::Single(Arc::new(Lane::new(&options, in_order.clone())))
        } else {
            Lanes::ByKey(KeyedStates::default())
        };
        Self { options, body, wrappers, keys, lanes, in_order }
    }

    /// Makes `call` a member of a batch, and waits for its answer.
    pub async fn join(&self, call: &Call<'_>) -> Result<Outcome, Error> {
        // A missing argument, or a key that panics, must fail this member alone.
        let lane = catch(|| {
            self.body.check(call)?;
            self.lane_of(call)
        })?;
        let permit = lane.admit().await;
        let (reply, awaited) = Reply::channel(call);
        // A background call is already counted under its sink.
        let counted_as = (!call.node.is_background()).then_some(call.node.position);
        let kind = if call.node.blocks() { WorkKind::GoesOn } else { WorkKind::Cancellable };
        let member = Member { call: call.fork(counted_as, kind), reply };

        if let Some(opened) = lane.push(member, permit) {
            // Either this sees that the pipeline is closing, or `close` finds the open batch.
            let is_closing = call.run.in_flight.plans().any(|plan| plan.shutdown.has_begun());
            let timeout = if is_closing { Duration::ZERO } else { self.options.timeout() };
            let closed = opened.closed_within(timeout);
            let task = async move { task::serve(closed.await).await };
            if call.node.is_background() {
                call.run.plan().background.spawn(task);
            } else {
                runtime().spawn(task.with_current_subscriber());
            }
        }
        awaited.wait(call).await
    }

    #[cfg(feature = "stream")]
    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Closes every open batch now.
    pub fn flush(&self) {
        match &self.lanes {
            Lanes::Single(lane) => lane.flush(),
            Lanes::ByKey(lanes) => lanes.all().iter().for_each(|lane| lane.flush()),
        }
    }

    fn lane_of(&self, call: &Call<'_>) -> Result<Cow<'_, Arc<Lane>>, Error> {
        match &self.lanes {
            Lanes::Single(lane) => Ok(Cow::Borrowed(lane)),
            Lanes::ByKey(lanes) => {
                let keys = self.keys.iter().map(|key| key.of(call)).collect::<Result<_, _>>()?;
                Ok(Cow::Owned(lanes.get(keys, Instant::now(), || Lane::new(&self.options, self.in_order.clone()))))
            }
        }
    }
}

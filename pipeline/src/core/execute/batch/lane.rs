//! The members that share a key, from the moment that they join until their batch closes.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{self, Either, select};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot, watch};
use tokio::time::Instant;

use super::BatchOptions;
use super::reply::Reply;
use crate::core::base::{KeyState, lock};
use crate::core::execute::call::{OwnedCall, Timer};
use crate::core::execute::sinks::{InOrderQueue, QueuedCall};

/// One call that waits for a batch's answer.
pub(super) struct Member {
    pub call: OwnedCall,
    pub reply: Reply,
}

/// The permits of a batch's members. They are returned together, since many threads use the lane's semaphore.
pub(super) struct BatchPermits {
    semaphore: Arc<Semaphore>,
    count: usize,
}

impl Drop for BatchPermits {
    fn drop(&mut self) {
        self.semaphore.add_permits(self.count);
    }
}

/// A batch that takes no more members.
#[derive(Default)]
pub(super) struct ClosedBatch {
    pub members: Vec<Member>,
    pub permits: Option<BatchPermits>,
    /// The batch's place in line, if the component is a sink that runs in order.
    pub turn: Option<QueuedCall>,
    pub unstarted: Option<UnstartedBatch>,
}

/// Counts a closed batch whose function has not been called yet, for example because it waits for a rate limit.
pub(super) struct UnstartedBatch(watch::Sender<usize>);

impl Drop for UnstartedBatch {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

/// The batches of one key, of which at most one is open.
pub(super) struct Lane {
    batch_size: usize,
    permits: Arc<Semaphore>,
    open: Mutex<Option<OpenBatch>>,
    in_order: Option<Arc<InOrderQueue>>,
    /// The number of the lane's [`UnstartedBatch`]es.
    unstarted: watch::Sender<usize>,
}

/// A batch that members can still join.
struct OpenBatch {
    members: Vec<Member>,
    permits: BatchPermits,
    /// Hands the members to the batch's task.
    to_task: oneshot::Sender<ClosedBatch>,
}

/// The task's side of an [`OpenBatch`].
pub(super) struct OpenedBatch {
    lane: Arc<Lane>,
    receiver: oneshot::Receiver<ClosedBatch>,
}

impl Lane {
    pub fn new(options: &BatchOptions, in_order: Option<Arc<InOrderQueue>>) -> Self {
        // Members that waited for room could join in another order. The background's capacity bounds those of a sink
        // that runs in order.
        let capacity = if in_order.is_some() { usize::MAX } else { options.lane_capacity() };
        let permits = Arc::new(Semaphore::new(capacity.min(Semaphore::MAX_PERMITS)));
        Self { batch_size: options.size(), permits, open: Mutex::new(None), in_order, unstarted: watch::Sender::new(0) }
    }

    /// Waits until the lane has room for another member.
    pub async fn admit(&self) -> SemaphorePermit<'_> {
        match self.permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => Box::pin(self.permits.acquire()).await.expect("the semaphore is never closed"),
        }
    }

    /// Adds a member to the open batch, and closes that if it is full. If the member is the batch's first, the caller
    /// gets the batch and must start its task.
    pub fn push(self: &Arc<Self>, member: Member, permit: SemaphorePermit<'_>) -> Option<OpenedBatch> {
        let mut open = lock(&self.open);
        let mut opened = None;
        let batch = open.get_or_insert_with(|| {
            let (to_task, receiver) = oneshot::channel();
            opened = Some(OpenedBatch { lane: self.clone(), receiver });
            let permits = BatchPermits { semaphore: self.permits.clone(), count: 0 };
            OpenBatch { members: Vec::new(), permits, to_task }
        });
        batch.members.push(member);
        batch.permits.count += 1;
        permit.forget();
        if batch.members.len() >= self.batch_size {
            self.close(&mut open);
        }
        opened
    }

    /// Closes the open batch, if there is one.
    pub fn flush(&self) {
        self.close(&mut lock(&self.open));
    }

    fn close(&self, open: &mut Option<OpenBatch>) {
        if let Some(OpenBatch { members, permits, to_task }) = open.take() {
            let turn = self.in_order.as_ref().map(|queue| queue.push());
            self.unstarted.send_modify(|count| *count += 1);
            let unstarted = Some(UnstartedBatch(self.unstarted.clone()));
            // If the task is gone, dropping the members tells their callers so.
            let _ = to_task.send(ClosedBatch { members, permits: Some(permits), turn, unstarted });
        }
    }
}

/// The map of keys asks `is_idle` only when it holds the last `Arc` of the lane. Each call that is joining, and the
/// task of each batch, has such an `Arc` too. So the lane is empty whenever it is asked.
impl KeyState for Lane {
    fn is_idle(&self, _: Instant) -> bool {
        true
    }
}

impl OpenedBatch {
    /// Waits until the batch is closed, and closes it once it is due. The future also returns the lane, which the batch
    /// holds for as long as it has members.
    ///
    /// The batch is due when `timeout` has passed from now, and the earlier batches have started. If it closed while
    /// they wait for a limit, it could not start any sooner, and small batches would queue up without end.
    pub fn closed_within(mut self, timeout: Duration) -> impl Future<Output = (ClosedBatch, Arc<Lane>)> {
        let deadline = Instant::now().checked_add(timeout);
        let mut unstarted = self.lane.unstarted.subscribe();
        let due = async move {
            if timeout.is_zero() {
                // The callers that are ready to run still get to join.
                tokio::task::yield_now().await;
            } else {
                pin!(Timer::new(deadline)).limit(future::pending::<()>()).await;
            }
            let _ = unstarted.wait_for(|&count| count == 0).await;
        };
        async move {
            let closed = match select(&mut self.receiver, pin!(due)).await {
                Either::Left((closed, _)) => Some(closed.unwrap_or_default()),
                Either::Right(_) => None,
            };
            (closed.unwrap_or_else(|| self.close_now()), self.lane.clone())
        }
    }

    /// Closes this batch, unless something else already has.
    fn close_now(&mut self) -> ClosedBatch {
        let mut open = lock(&self.lane.open);
        self.receiver.try_recv().unwrap_or_else(|_| {
            self.lane.close(&mut open);
            self.receiver.try_recv().unwrap_or_default()
        })
    }
}

/// If a runtime stops and drops the batch's task, the batch must not stay open, because nobody would ever call it.
impl Drop for OpenedBatch {
    fn drop(&mut self) {
        self.receiver.close();
        let abandoned = lock(&self.lane.open).take_if(|batch| batch.to_task.is_closed());
        drop(abandoned);
    }
}

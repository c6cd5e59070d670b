//! Sends the writes of one queue to its store, in order. Those that arrive together share a transaction.

use std::iter::Peekable;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::jobs::model::{JobError, limits};
use crate::jobs::store::{ByteBudget, Change, ChangeReply, JobStore, RequestId};
use crate::store::{StoreError, retry_until};

/// The sending end of a queue's channel of writes. A task at the other end writes them until this is dropped.
pub(crate) struct BatchWriter(mpsc::Sender<QueuedWrite>);

/// Changes that are applied together or not at all.
struct QueuedWrite {
    changes: Vec<Change>,
    queued_at: Instant,
    reply_to: oneshot::Sender<Result<Vec<ChangeReply>, JobError>>,
}

/// How much a transaction holds so far.
#[derive(Default)]
struct BatchSize {
    jobs: usize,
    bytes: ByteBudget,
}

impl BatchSize {
    /// Counts the changes if there is room for them, and returns whether there was. The first changes always fit.
    fn take(&mut self, changes: &[Change]) -> bool {
        let fits = self.jobs < limits::BATCH && self.bytes.take(changes.iter().map(Change::bytes).sum());
        if fits {
            self.jobs += changes.iter().map(Change::job_count).sum::<usize>();
        }
        fits
    }
}

/// Takes as many of the changes as fit in one transaction, and at least one.
pub(crate) fn take_batch(changes: &mut Peekable<impl Iterator<Item = Change>>) -> Vec<Change> {
    let mut batch = Vec::new();
    let mut size = BatchSize::default();
    while let Some(change) = changes.next_if(|change| size.take(std::slice::from_ref(change))) {
        batch.push(change);
    }
    batch
}

impl BatchWriter {
    /// Starts the task. It retries a write for `patience` while the store is unavailable.
    pub fn start(store: Arc<dyn JobStore>, patience: Duration) -> Self {
        let (sender, receiver) = mpsc::channel(limits::WAITING_WRITES);
        tokio::spawn(write_batches(store, patience, receiver));
        Self(sender)
    }

    /// Whether half of the channel is taken. The rest is kept for writes that must not be lost.
    pub fn is_half_full(&self) -> bool {
        self.0.capacity() < limits::WAITING_WRITES / 2
    }

    /// Queues the changes at once. They are written even if the future is dropped.
    pub fn write(&self, changes: Vec<Change>) -> impl Future<Output = Result<Vec<ChangeReply>, JobError>> + use<> {
        let (reply_to, replies) = oneshot::channel();
        let sent = self.0.try_send(QueuedWrite { changes, queued_at: Instant::now(), reply_to }).map_err(|refusal| {
            match refusal {
                mpsc::error::TrySendError::Full(_) => JobError::Backlog,
                mpsc::error::TrySendError::Closed(_) => JobError::NoRuntime,
            }
        });
        async {
            sent?;
            replies.await.unwrap_or(Err(JobError::NoRuntime))
        }
    }
}

/// Joins the writes that are waiting into one transaction, sends it, hands out its replies, and repeats.
async fn write_batches(store: Arc<dyn JobStore>, patience: Duration, mut writes: mpsc::Receiver<QueuedWrite>) {
    let mut request = RequestId::first();
    let mut next = writes.recv().await;
    while let Some(first) = &next {
        // A full store refuses new jobs. That must not fail the writes that would make room.
        let adds_jobs = first.adds_jobs();
        // The batch is tried until the patience of its newest write ends.
        let mut deadline = first.queued_at;
        let mut changes = Vec::new();
        let mut waiting = Vec::new();
        let mut size = BatchSize::default();
        while let Some(write) = next.take_if(|write| write.adds_jobs() == adds_jobs && size.take(&write.changes)) {
            deadline = write.queued_at + patience;
            waiting.push((write.changes.len(), write.reply_to));
            changes.extend(write.changes);
            next = writes.try_recv().ok();
        }

        request = request.next();
        let changes = Arc::<[Change]>::from(changes);
        let mut replies = retry_until(deadline, || store.write(request, changes.clone())).await.map(Vec::into_iter);
        let is_shared = waiting.len() > 1;
        let mut start = 0;
        for (count, reply_to) in waiting {
            let result = match &mut replies {
                Ok(replies) => Ok(replies.take(count).collect()),
                // The store does not say whose key is locked, so each write is sent again by itself.
                Err(StoreError::KeyLocked { .. }) if is_shared => {
                    request = request.next();
                    let own = Arc::<[Change]>::from(&changes[start..start + count]);
                    retry_until(deadline, || store.write(request, own.clone())).await.map_err(JobError::from)
                }
                Err(error) => Err(error.clone().into()),
            };
            start += count;
            // The caller may have stopped waiting.
            let _ = reply_to.send(result);
        }
        if next.is_none() {
            next = writes.recv().await;
        }
    }
}

impl QueuedWrite {
    fn adds_jobs(&self) -> bool {
        self.changes.iter().any(|change| change.inserted_job().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch_lengths(changes: impl Iterator<Item = Change>) -> Vec<usize> {
        let mut changes = changes.peekable();
        let mut lengths = Vec::new();
        while changes.peek().is_some() {
            lengths.push(take_batch(&mut changes).len());
        }
        lengths
    }

    #[test]
    fn a_batch_is_bounded_by_its_jobs_and_by_its_bytes() {
        assert_eq!(batch_lengths((0..2500).map(|id| Change::UnregisterWorker { worker: id })), [1000, 1000, 500]);

        let large = |id| Change::Log { id, token: None, line: "x".repeat(limits::TRANSFER_BYTES / 2) };
        assert_eq!(batch_lengths((0..5).map(large)), [2, 2, 1]);
    }
}

//! Sends the writes of one queue to its store, in order. Those that arrive together share a transaction.

use std::iter::Peekable;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::storage::{ByteBudget, Change, Reply, Request, Store};
use super::{JobError, limits};
use crate::store::patiently;

pub(super) struct Writer(mpsc::Sender<Write>);

/// Changes that are applied together or not at all.
struct Write {
    changes: Vec<Change>,
    since: Instant,
    done: oneshot::Sender<Result<Vec<Reply>, JobError>>,
}

/// How much a transaction holds so far.
#[derive(Default)]
struct Load {
    jobs: usize,
    bytes: ByteBudget,
}

impl Load {
    /// Counts the changes if there is room for them, and says whether there was. The first ones always fit.
    fn take(&mut self, changes: &[Change]) -> bool {
        let fits = self.jobs < limits::BATCH && self.bytes.take(changes.iter().map(Change::bytes).sum());
        if fits {
            self.jobs += changes.iter().map(Change::jobs).sum::<usize>();
        }
        fits
    }
}

/// Takes as many of the changes as fit in one transaction, and at least one.
pub(super) fn batch_of(changes: &mut Peekable<impl Iterator<Item = Change>>) -> Vec<Change> {
    let (mut batch, mut load) = (Vec::new(), Load::default());
    while let Some(change) = changes.next_if(|change| load.take(std::slice::from_ref(change))) {
        batch.push(change);
    }
    batch
}

impl Writer {
    pub fn start(store: Arc<dyn Store>, patience: Duration) -> Self {
        let (sender, receiver) = mpsc::channel(limits::WAITING_WRITES);
        tokio::spawn(serve(store, patience, receiver));
        Self(sender)
    }

    /// Whether half of the line is taken. The rest is kept for writes that must not be lost.
    pub fn is_crowded(&self) -> bool {
        self.0.capacity() < limits::WAITING_WRITES / 2
    }

    /// The changes take their place in line at once, and are written even if the future is dropped.
    pub fn write(&self, changes: Vec<Change>) -> impl Future<Output = Result<Vec<Reply>, JobError>> + use<> {
        let (done, replies) = oneshot::channel();
        let sent = self.0.try_send(Write { changes, since: Instant::now(), done }).map_err(|refusal| match refusal {
            mpsc::error::TrySendError::Full(_) => JobError::Backlog,
            mpsc::error::TrySendError::Closed(_) => JobError::NoRuntime,
        });
        async {
            sent?;
            replies.await.unwrap_or(Err(JobError::NoRuntime))
        }
    }
}

async fn serve(store: Arc<dyn Store>, patience: Duration, mut writes: mpsc::Receiver<Write>) {
    let mut request = Request::first();
    let mut next = writes.recv().await;
    while let Some(first) = &next {
        // A full store refuses new jobs. That must not fail the writes that would make room.
        let (adds_jobs, mut until) = (first.adds_jobs(), first.since);
        let (mut changes, mut waiting, mut load) = (Vec::new(), Vec::new(), Load::default());
        while let Some(write) = next.take_if(|write| write.adds_jobs() == adds_jobs && load.take(&write.changes)) {
            until = write.since + patience;
            waiting.push((write.changes.len(), write.done));
            changes.extend(write.changes);
            next = writes.try_recv().ok();
        }

        request = request.next();
        let changes = Arc::<[Change]>::from(changes);
        let mut replies = patiently(until, || store.write(request, changes.clone())).await.map(Vec::into_iter);
        for (count, done) in waiting {
            let own = replies.as_mut().map(|replies| replies.take(count).collect());
            let _ = done.send(own.map_err(|error| error.clone().into()));
        }
        if next.is_none() {
            next = writes.recv().await;
        }
    }
}

impl Write {
    fn adds_jobs(&self) -> bool {
        self.changes.iter().any(|change| change.added().is_some())
    }
}

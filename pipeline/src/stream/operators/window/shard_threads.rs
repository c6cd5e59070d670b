//! Gives each shard of a task's windows one of the run's threads, so that the shard's rows stay in that core's cache.

use std::sync::{Arc, Weak};

use tokio::sync::mpsc;

use crate::stream::operators::affinity::{continue_on, current_thread, waking_on};

/// One task cannot read operands fast enough for more shards than this.
const MAX_SHARDS: usize = 8;

/// A shard with a queue of work.
pub(super) trait QueuedWork: Send + Sync {
    /// Does all the work that is queued.
    fn finish(&self);
}

/// Wakes the threads of a task's shards.
#[derive(Clone)]
pub(crate) struct ShardThreads(Arc<[mpsc::UnboundedSender<Weak<dyn QueuedWork>>]>);

impl ShardThreads {
    /// Prepares the shards of a run with this many threads. The run's scheduler has to poll the future of each. Returns
    /// `None` for a single thread.
    pub fn new(threads: usize) -> Option<(Self, Vec<impl Future<Output = ()> + Send>)> {
        let open = |shard| {
            let (sender, receiver) = mpsc::unbounded_channel();
            (sender, work_on_shard(shard, receiver))
        };
        let (senders, futures): (Vec<_>, _) = (0..threads.min(MAX_SHARDS)).map(open).unzip();
        (threads > 1).then(|| (Self(senders.into()), futures))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Asks the thread of the shard with this number to finish the work.
    pub(super) fn wake(&self, shard: usize, work: Weak<dyn QueuedWork>) {
        // Sending fails only while the run is ending.
        waking_on(Some(thread_of(shard)), || drop(self.0[shard].send(work)));
    }
}

/// Returns the number of a shard's thread. Until the run has started that thread, the shard runs on any.
fn thread_of(shard: usize) -> usize {
    shard + 1
}

/// Finishes the work that comes for the shard with this number, in any of the task's tables.
async fn work_on_shard(shard: usize, mut requests: mpsc::UnboundedReceiver<Weak<dyn QueuedWork>>) {
    let thread = Some(thread_of(shard));
    while let Some(work) = requests.recv().await {
        if current_thread() != thread {
            continue_on(thread).await;
        }
        if let Some(work) = work.upgrade() {
            work.finish();
        }
    }
}

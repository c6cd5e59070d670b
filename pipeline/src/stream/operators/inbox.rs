//! The receiving end of a task's edges, which merges them into input order.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::Poll;

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::edge::{Edge, EdgeMessage, JoinSide, Transfer};
use super::merger::Merger;
use super::schedule::Schedule;
use crate::stream::model::Segment;

/// After a message with this many segments, the sender lets the receiver work before it makes another.
const LARGE_MESSAGE: usize = 256;

/// Yields once. Unlike `tokio::task::yield_now`, this is woken at once, and not when the runtime next has time.
async fn let_receiver_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Creates the edges into one task's [`Inbox`].
pub struct Inlet<T> {
    pub task: usize,
    sender: mpsc::Sender<(usize, Transfer<T>)>,
    edge_count: AtomicUsize,
    queued: Arc<AtomicU64>,
}

impl<T: Segment> Inlet<T> {
    /// Creates both ends. `queued` counts the segments that wait for the task.
    pub fn new(task: usize, queued: Arc<AtomicU64>) -> (Self, Inbox<T>) {
        // One message for the sender's outbox, and one for the receiver's inbox.
        let (sender, receiver) = mpsc::channel(2);
        let inlet = Self { task, sender, edge_count: AtomicUsize::new(0), queued: queued.clone() };
        (inlet, Inbox { receiver, queued, merger: None })
    }

    /// Creates both ends for the same task, for segments of another type.
    pub fn of_other_type<S: Segment>(&self) -> (Inlet<S>, Inbox<S>) {
        Inlet::new(self.task, self.queued.clone())
    }

    /// Creates an edge with a lane of its own in the inbox.
    pub fn edge(&self) -> Edge<T> {
        let sender = self.sender.clone();
        let queued = self.queued.clone();
        let lane = self.edge_count.fetch_add(1, Relaxed);
        let deliver = move |message: Transfer<T>| -> BoxFuture<'static, ()> {
            let len = message.len();
            queued.fetch_add(len as u64, Relaxed);
            match sender.try_send((lane, message)) {
                Err(mpsc::error::TrySendError::Full(message)) => {
                    let sender = sender.clone();
                    Box::pin(async move { drop(sender.send(message).await) })
                }
                Ok(()) if len >= LARGE_MESSAGE => Box::pin(let_receiver_run()),
                // A task that has gone has failed, and the run is about to end.
                _ => Box::pin(tokio::task::coop::consume_budget()),
            }
        };
        Edge { target: self.task, deliver: Box::new(deliver) }
    }
}

/// Receives the messages of a task's edges, in input order.
pub struct Inbox<T> {
    receiver: mpsc::Receiver<(usize, Transfer<T>)>,
    pub queued: Arc<AtomicU64>,
    /// Orders the messages of several edges. A task with one edge needs none.
    merger: Option<Merger<T>>,
}

/// What the inbox of a task with several edges has to know of its run.
pub struct MergeSetup {
    pub schedule: Arc<Schedule>,
    /// The position at which the run starts.
    pub position: u64,
    /// The side of each edge, if the task has a join with two sides. The last entry also stands for all further edges.
    pub side_of_edge: Vec<JoinSide>,
}

impl<T> Inbox<T> {
    /// Makes the inbox merge several edges.
    pub fn merge_edges(&mut self, setup: MergeSetup) {
        let mut merger = Merger::new(setup.schedule, setup.position);
        merger.record_sides(&setup.side_of_edge);
        self.merger = Some(merger);
    }

    /// Takes the sides of the next `count` segments. There are none unless the edges have sides.
    pub fn take_sides(&mut self, count: usize) -> Vec<JoinSide> {
        match &mut self.merger {
            Some(Merger { released_sides, .. }) if !released_sides.is_empty() => {
                released_sides.drain(..count).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Waits for the next message in input order. Returns `None` if an earlier task has failed. It is cancel safe.
    pub async fn next(&mut self) -> Option<EdgeMessage<T>> {
        let Some(merger) = &mut self.merger else { return Some(self.receiver.recv().await?.1.open()) };
        loop {
            if let Some(message) = merger.release() {
                return Some(message);
            }
            let (edge, message) = self.receiver.recv().await?;
            merger.push(edge, message.open());
        }
    }
}

//! The edges between tasks, the messages that they carry, and their sending end.
//!
//! Each segment carries the position of the input segment that it came from, and each edge carries segments in that
//! order. So a task with several edges can restore input order, and a mark cuts the whole workflow at one position.

use std::sync::{Arc, Mutex};
use std::{iter, mem};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::core::lock;
use crate::stream::checkpoint::CheckpointPart;
use crate::stream::model::{Item, Segment, SegmentOrigin, WriterUpdate};

/// What one task sends to another.
pub enum EdgeMessage<T> {
    /// Segments and a frontier: everything from earlier positions has now been sent. A frontier of zero says nothing.
    Segments(Vec<Item<T>>, u64),
    Mark(Mark),
}

/// A control message, which travels in order with the segments. A mark that is about one input travels along the edges
/// that follow that input, and any other mark along every edge.
#[derive(Clone)]
pub enum Mark {
    /// An input has no more segments. The mark has a position of its own, which orders the firings that it causes.
    Drained(SegmentOrigin),
    /// Makes each task process the segments before the mark without waiting for a full batch.
    Flush,
    /// Announces a change in an input's writers, which applies to that input's later segments.
    Writers(SegmentOrigin, Arc<WriterUpdate>),
    Barrier(Barrier),
}

/// A mark at which each task reports, once everything before the mark is written.
#[derive(Clone)]
pub struct Barrier {
    /// Takes each task's report, which holds its saved state if the barrier is a checkpoint.
    pub reports: mpsc::UnboundedSender<Vec<CheckpointPart>>,
    pub is_checkpoint: bool,
    pub is_last: bool,
}

/// A message on its way to a task.
pub(super) enum Transfer<T> {
    Ready(EdgeMessage<T>),
    /// The receiver makes the message, of `len` segments, so that their memory is allocated on the core that uses it.
    Deferred {
        len: usize,
        make: Box<dyn FnOnce() -> EdgeMessage<T> + Send>,
    },
}

impl<T> Transfer<T> {
    /// Returns how many segments the message has.
    pub fn len(&self) -> usize {
        match self {
            Self::Ready(EdgeMessage::Segments(items, _)) => items.len(),
            Self::Ready(EdgeMessage::Mark(_)) => 0,
            Self::Deferred { len, .. } => *len,
        }
    }

    pub fn open(self) -> EdgeMessage<T> {
        match self {
            Self::Ready(message) => message,
            Self::Deferred { make, .. } => make(),
        }
    }
}

/// How a sender's messages come, which decides how many of them can wait for the receiver.
#[derive(Clone, Copy)]
pub enum Traffic {
    Steady,
    /// A window fires many groups at once. With room for those, it can go on while another thread writes them.
    Bursts,
}

/// Hands a message to the target task, and waits while that task has no room.
type Deliver<T> = dyn Fn(Transfer<T>, Traffic) -> BoxFuture<'static, ()> + Send + Sync;

/// Segments that a task has written, and that a converting edge can overwrite. It is `None` until such an edge asks.
pub(super) type SpareSegments<T> = Arc<Mutex<Option<Vec<T>>>>;

/// One connection into a task.
pub struct Edge<T> {
    /// The index of the task that the edge leads to.
    pub target: usize,
    pub(super) deliver: Box<Deliver<T>>,
    pub(super) spare: SpareSegments<T>,
}

impl<T: Segment> Edge<T> {
    fn send(&self, message: EdgeMessage<T>, traffic: Traffic) -> BoxFuture<'static, ()> {
        (self.deliver)(Transfer::Ready(message), traffic)
    }

    /// Returns an edge to the same task that first passes each segment through `convert`, with a spare segment if there
    /// is one.
    pub fn converting<S: Segment>(self, convert: fn(S, Option<T>) -> T) -> Edge<S> {
        let deliver = move |transfer: Transfer<S>, traffic| {
            let (len, spare) = (transfer.len(), self.spare.clone());
            let converted = move || match transfer.open() {
                EdgeMessage::Mark(mark) => EdgeMessage::Mark(mark),
                EdgeMessage::Segments(items, frontier) => {
                    let mut spare = lock(&spare).replace(Vec::new()).unwrap_or_default().into_iter();
                    let convert = |Item { origin, value }| Item { origin, value: convert(value, spare.next()) };
                    EdgeMessage::Segments(items.into_iter().map(convert).collect(), frontier)
                }
            };
            (self.deliver)(Transfer::Deferred { len, make: Box::new(converted) }, traffic)
        };
        Edge { target: self.target, deliver: Box::new(deliver), spare: Arc::default() }
    }
}

/// Collects the edges that leave from one place while a workflow is built. Its clones share the edges.
pub struct Port<T>(Arc<Mutex<Vec<Edge<T>>>>);

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Port<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Port<T> {
    pub fn add(&self, edge: Edge<T>) {
        lock(&self.0).push(edge);
    }

    /// Moves the edges into an outlet, which sends at most `message_size` segments in one message.
    pub fn open(&self, message_size: usize) -> Outlet<T> {
        Outlet { edges: mem::take(&mut *lock(&self.0)).into(), message_size, traffic: Traffic::Steady, frontier: 0 }
    }
}

/// The sending end of a [`Port`]'s edges in a running workflow.
pub struct Outlet<T> {
    pub edges: Arc<[Edge<T>]>,
    message_size: usize,
    traffic: Traffic,
    /// The greatest frontier that has been sent.
    frontier: u64,
}

impl<T: Segment> Outlet<T> {
    /// Makes it an outlet for [bursts](Traffic::Bursts).
    pub fn for_bursts(self) -> Self {
        Self { traffic: Traffic::Bursts, ..self }
    }

    /// Sends the segments along every edge.
    pub async fn send(&mut self, items: Vec<Item<T>>, frontier: u64) {
        self.send_each(iter::repeat_n(items, self.edges.len()), frontier).await;
    }

    /// Sends each edge its own segments, split into messages of at most `message_size`.
    pub async fn send_each(&mut self, parts: impl Iterator<Item = Vec<Item<T>>>, frontier: u64) {
        let has_advanced = frontier > self.frontier;
        self.frontier = self.frontier.max(frontier);
        for (edge, items) in self.edges.iter().zip(parts) {
            if items.len() <= self.message_size {
                if has_advanced || !items.is_empty() {
                    edge.send(EdgeMessage::Segments(items, frontier), self.traffic).await;
                }
                continue;
            }
            let mut items = items.into_iter();
            while let Some(next) = items.as_slice().get(self.message_size).map(|next| next.origin.position()) {
                edge.send(EdgeMessage::Segments(items.by_ref().take(self.message_size).collect(), next), self.traffic)
                    .await;
            }
            edge.send(EdgeMessage::Segments(items.collect(), frontier), self.traffic).await;
        }
    }

    /// Sends the mark along every edge.
    pub fn forward(&self, mark: Mark) -> BoxFuture<'static, ()> {
        let (edges, traffic) = (self.edges.clone(), self.traffic);
        Box::pin(async move {
            for edge in &*edges {
                edge.send(EdgeMessage::Mark(mark.clone()), traffic).await;
            }
        })
    }
}

/// One of a join's two sides. Those of a pair join are its predecessors, in the order in which they were linked to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum JoinSide {
    First,
    Second,
}

impl JoinSide {
    pub fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }
}

/// The names of a join's first and second predecessor.
pub type JoinSides = [String; 2];

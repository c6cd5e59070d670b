//! What passes between tasks.
//!
//! Each segment carries the position of the input segment that it came from, and each edge carries them in that order.
//! So a task with several edges can restore input order, and a mark cuts the whole workflow at one position.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::{iter, mem};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::core::lock;
use crate::stream::checkpoint::Part;
use crate::stream::model::{Item, Origin, Segment, WriterUpdate};

pub enum Message<T> {
    /// With a frontier: all that comes of earlier positions has now been sent. Zero says nothing new.
    Segments(Vec<Item<T>>, u64),
    Mark(Mark),
}

#[derive(Clone)]
pub enum Mark {
    /// This input has no more. The mark has a position of its own, which orders what it causes.
    Drained(Origin),
    /// Closes the batches before it.
    Flush,
    /// Holds for this input's segments from here on.
    Writers(Origin, Arc<WriterUpdate>),
    Barrier(Barrier),
}

/// Has each task report once all before it is written.
#[derive(Clone)]
pub struct Barrier {
    pub reports: mpsc::UnboundedSender<Vec<Part>>,
    pub is_checkpoint: bool,
    pub is_last: bool,
}

type Deliver<T> = dyn Fn(Message<T>) -> BoxFuture<'static, ()> + Send + Sync;

/// One way into a task.
pub struct Edge<T> {
    pub target: usize,
    deliver: Box<Deliver<T>>,
}

impl<T: Segment> Edge<T> {
    /// The same edge, for segments that have to be converted.
    pub fn converting<S: Segment>(self, convert: fn(S) -> T) -> Edge<S> {
        let deliver = move |message: Message<S>| match message {
            Message::Mark(mark) => (self.deliver)(Message::Mark(mark)),
            Message::Segments(items, frontier) => {
                let items = items.into_iter().map(|Item { origin, value }| Item { origin, value: convert(value) });
                (self.deliver)(Message::Segments(items.collect(), frontier))
            }
        };
        Edge { target: self.target, deliver: Box::new(deliver) }
    }
}

/// The edges that leave from one place, while a workflow is built.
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

    /// `parcel` is the most segments in one message.
    pub fn open(&self, parcel: usize) -> Outlet<T> {
        Outlet { edges: mem::take(&mut *lock(&self.0)).into(), parcel, frontier: 0 }
    }
}

/// Those edges, once it runs.
pub struct Outlet<T> {
    pub edges: Arc<[Edge<T>]>,
    parcel: usize,
    frontier: u64,
}

impl<T: Segment> Outlet<T> {
    /// Sends the segments along every edge.
    pub async fn send(&mut self, items: Vec<Item<T>>, frontier: u64) {
        self.send_each(iter::repeat_n(items, self.edges.len()), frontier).await;
    }

    /// Sends each edge its own.
    pub async fn send_each(&mut self, parts: impl Iterator<Item = Vec<Item<T>>>, frontier: u64) {
        let has_advanced = frontier > self.frontier;
        self.frontier = self.frontier.max(frontier);
        for (edge, items) in self.edges.iter().zip(parts) {
            if items.len() <= self.parcel {
                if has_advanced || !items.is_empty() {
                    (edge.deliver)(Message::Segments(items, frontier)).await;
                }
                continue;
            }
            let mut items = items.into_iter();
            while let Some(next) = items.as_slice().get(self.parcel).map(|next| next.origin.position()) {
                (edge.deliver)(Message::Segments(items.by_ref().take(self.parcel).collect(), next)).await;
            }
            (edge.deliver)(Message::Segments(items.collect(), frontier)).await;
        }
    }

    pub fn forward(&self, mark: Mark) -> BoxFuture<'static, ()> {
        let edges = self.edges.clone();
        Box::pin(async move {
            for edge in &*edges {
                (edge.deliver)(Message::Mark(mark.clone())).await;
            }
        })
    }
}

/// One of a join's two predecessors, in the order in which they were linked to it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Side {
    First,
    Second,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }
}

/// The names of a join's first and second predecessor.
pub type Sides = [String; 2];

/// Makes the edges into one task.
pub struct Inlet<T> {
    pub task: usize,
    sender: mpsc::Sender<(usize, Message<T>)>,
    lanes: Arc<AtomicUsize>,
    queued: Arc<AtomicU64>,
}

impl<T: Segment> Inlet<T> {
    pub fn new(task: usize, queued: Arc<AtomicU64>) -> (Self, Inbox<T>) {
        // One message for the sender's outbox, and one for the receiver's inbox.
        let ((sender, receiver), count) = (mpsc::channel(2), Arc::<AtomicUsize>::default());
        (
            Self { task, sender, lanes: count.clone(), queued: queued.clone() },
            Inbox { receiver, queued, count, lanes: Vec::new(), frontier: 0, sides: None },
        )
    }

    pub fn edge(&self) -> Edge<T> {
        let (sender, queued, lane) = (self.sender.clone(), self.queued.clone(), self.lanes.fetch_add(1, Relaxed));
        let deliver = move |message: Message<T>| -> BoxFuture<'static, ()> {
            if let Message::Segments(items, _) = &message {
                queued.fetch_add(items.len() as u64, Relaxed);
            }
            match sender.try_send((lane, message)) {
                Err(mpsc::error::TrySendError::Full(message)) => {
                    let sender = sender.clone();
                    Box::pin(async move { drop(sender.send(message).await) })
                }
                // A task that has gone has failed, and the run is about to end.
                _ => Box::pin(tokio::task::coop::consume_budget()),
            }
        };
        Edge { target: self.task, deliver: Box::new(deliver) }
    }
}

/// Merges a task's edges by position, and those of one position by edge.
///
/// While it waits for one edge it keeps what the others bring, so that no two paths from one task can block each other.
/// The inputs' `max-pending` bounds that.
pub struct Inbox<T> {
    receiver: mpsc::Receiver<(usize, Message<T>)>,
    pub queued: Arc<AtomicU64>,
    count: Arc<AtomicUsize>,
    lanes: Vec<Lane<T>>,
    frontier: u64,
    sides: Option<SideLog>,
}

/// Records which of a join's two predecessors each segment came from, so that segments need not carry that.
struct SideLog {
    /// The side of each edge. The last entry also stands for all further edges.
    of_edges: Vec<Side>,
    /// The sides of the segments that the inbox has released and the join has not taken, in order.
    released: VecDeque<Side>,
}

struct Lane<T> {
    items: VecDeque<Item<T>>,
    frontier: u64,
    /// From its first mark on.
    later: VecDeque<Message<T>>,
}

impl<T> Lane<T> {
    fn absorb(&mut self) {
        while let Some(Message::Segments(items, frontier)) = self.later.front_mut() {
            self.items.extend(mem::take(items));
            self.frontier = self.frontier.max(*frontier);
            self.later.pop_front();
        }
    }

    /// The least position that it can still give before a mark.
    fn least(&self) -> u64 {
        let when_empty = if self.later.is_empty() { self.frontier } else { u64::MAX };
        self.items.front().map_or(when_empty, |item| item.origin.position())
    }
}

impl<T> Inbox<T> {
    /// Starts to record the side of each segment, given the side of each edge.
    pub fn record_sides(&mut self, of_edges: Vec<Side>) {
        self.sides = Some(SideLog { of_edges, released: VecDeque::new() });
    }

    /// Takes the sides of the next `count` segments. There are none unless they are being recorded.
    pub fn take_sides(&mut self, count: usize) -> Vec<Side> {
        match &mut self.sides {
            Some(sides) => sides.released.drain(..count).collect(),
            None => Vec::new(),
        }
    }

    /// `None` if a task before it has failed. It loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Option<Message<T>> {
        let count = self.count.load(Relaxed);
        if count == 1 {
            return Some(self.receiver.recv().await?.1);
        }
        self.lanes.resize_with(count, || Lane { items: VecDeque::new(), frontier: 0, later: VecDeque::new() });
        loop {
            if let Some(message) = self.release() {
                return Some(message);
            }
            let (lane, message) = self.receiver.recv().await?;
            self.lanes[lane].later.push_back(message);
            self.lanes[lane].absorb();
        }
    }

    fn release(&mut self) -> Option<Message<T>> {
        let mut items = Vec::new();
        while let Some((edge, lane)) = self.lanes.iter_mut().enumerate().min_by_key(|(_, lane)| lane.least())
            && let Some(item) = lane.items.pop_front()
        {
            items.push(item);
            if let Some(SideLog { of_edges, released }) = &mut self.sides {
                released.push_back(of_edges[edge.min(of_edges.len() - 1)]);
            }
        }
        let furthest = self.lanes.iter().map(|lane| lane.frontier).max()?;
        let least = self.lanes.iter().map(Lane::least).min()?;
        if !items.is_empty() || least.min(furthest) > self.frontier {
            self.frontier = self.frontier.max(least.min(furthest));
            return Some(Message::Segments(items, self.frontier));
        }
        let marks = self.lanes.iter_mut().filter(|_| least == u64::MAX).filter_map(|lane| {
            let mark = lane.later.pop_front();
            lane.absorb();
            mark
        });
        marks.reduce(|first, _| first)
    }
}

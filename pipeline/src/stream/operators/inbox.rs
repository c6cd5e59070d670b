//! The receiving end of a task's edges, which merges them into input order.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::edge::{Edge, EdgeMessage, JoinSide};
use crate::stream::model::{Item, Segment};

/// Creates the edges into one task's [`Inbox`].
pub struct Inlet<T> {
    pub task: usize,
    sender: mpsc::Sender<(usize, EdgeMessage<T>)>,
    edge_count: Arc<AtomicUsize>,
    queued: Arc<AtomicU64>,
}

impl<T: Segment> Inlet<T> {
    /// Creates both ends. `queued` counts the segments that wait for the task.
    pub fn new(task: usize, queued: Arc<AtomicU64>) -> (Self, Inbox<T>) {
        // One message for the sender's outbox, and one for the receiver's inbox.
        let (sender, receiver) = mpsc::channel(2);
        let edge_count = Arc::new(AtomicUsize::new(0));
        let inlet = Self { task, sender, edge_count: edge_count.clone(), queued: queued.clone() };
        let inbox = Inbox { receiver, queued, edge_count, lanes: Vec::new(), frontier: 0, sides: None };
        (inlet, inbox)
    }

    /// Creates an edge with a lane of its own in the inbox.
    pub fn edge(&self) -> Edge<T> {
        let sender = self.sender.clone();
        let queued = self.queued.clone();
        let lane = self.edge_count.fetch_add(1, Relaxed);
        let deliver = move |message: EdgeMessage<T>| -> BoxFuture<'static, ()> {
            if let EdgeMessage::Segments(items, _) = &message {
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

/// Merges a task's edges by position. Segments of the same position are ordered by edge.
///
/// While the inbox waits for one edge, it buffers what the others bring, so that no two paths from one task can block
/// each other. The inputs' `max-pending` bounds that buffer.
pub struct Inbox<T> {
    receiver: mpsc::Receiver<(usize, EdgeMessage<T>)>,
    pub queued: Arc<AtomicU64>,
    edge_count: Arc<AtomicUsize>,
    lanes: Vec<Lane<T>>,
    frontier: u64,
    sides: Option<SideLog>,
}

/// Records which of a join's two predecessors each segment came from, so that segments need not carry that.
struct SideLog {
    /// The side of each edge. The last entry also stands for all further edges.
    side_of_edge: Vec<JoinSide>,
    /// The sides of the segments that the inbox has released and the join has not taken, in order.
    released: VecDeque<JoinSide>,
}

/// The messages of one edge that the inbox has not released.
struct Lane<T> {
    items: VecDeque<Item<T>>,
    frontier: u64,
    /// The edge's first pending mark, and every message after it.
    held_back: VecDeque<EdgeMessage<T>>,
}

impl<T> Lane<T> {
    /// Moves the held-back segments up to the next mark into `items`.
    fn accept_segments(&mut self) {
        while let Some(EdgeMessage::Segments(items, frontier)) = self.held_back.front_mut() {
            self.items.extend(mem::take(items));
            self.frontier = self.frontier.max(*frontier);
            self.held_back.pop_front();
        }
    }

    /// Returns the least position that the lane can still yield before a mark, or `u64::MAX` if a mark is next.
    fn next_position(&self) -> u64 {
        let when_empty = if self.held_back.is_empty() { self.frontier } else { u64::MAX };
        self.items.front().map_or(when_empty, |item| item.origin.position())
    }
}

impl<T> Inbox<T> {
    /// Starts to record the side of each segment, given the side of each edge.
    pub fn record_sides(&mut self, side_of_edge: Vec<JoinSide>) {
        self.sides = Some(SideLog { side_of_edge, released: VecDeque::new() });
    }

    /// Takes the sides of the next `count` segments. There are none unless they are being recorded.
    pub fn take_sides(&mut self, count: usize) -> Vec<JoinSide> {
        match &mut self.sides {
            Some(sides) => sides.released.drain(..count).collect(),
            None => Vec::new(),
        }
    }

    /// Waits for the next message in input order. Returns `None` if an earlier task has failed. It is cancel safe.
    pub async fn next(&mut self) -> Option<EdgeMessage<T>> {
        let count = self.edge_count.load(Relaxed);
        if count == 1 {
            return Some(self.receiver.recv().await?.1);
        }
        self.lanes.resize_with(count, || Lane { items: VecDeque::new(), frontier: 0, held_back: VecDeque::new() });
        loop {
            if let Some(message) = self.release() {
                return Some(message);
            }
            let (lane, message) = self.receiver.recv().await?;
            self.lanes[lane].held_back.push_back(message);
            self.lanes[lane].accept_segments();
        }
    }

    /// Returns the segments that no lane can precede any more, or else the mark that all lanes have reached.
    fn release(&mut self) -> Option<EdgeMessage<T>> {
        let mut items = Vec::new();
        while let Some((edge, lane)) = self.lanes.iter_mut().enumerate().min_by_key(|(_, lane)| lane.next_position())
            && let Some(item) = lane.items.pop_front()
        {
            items.push(item);
            if let Some(SideLog { side_of_edge, released }) = &mut self.sides {
                released.push_back(side_of_edge[edge.min(side_of_edge.len() - 1)]);
            }
        }
        let furthest = self.lanes.iter().map(|lane| lane.frontier).max()?;
        let next_position = self.lanes.iter().map(Lane::next_position).min()?;
        if !items.is_empty() || next_position.min(furthest) > self.frontier {
            self.frontier = self.frontier.max(next_position.min(furthest));
            return Some(EdgeMessage::Segments(items, self.frontier));
        }
        if next_position != u64::MAX {
            return None;
        }
        // Every lane has reached its copy of the same mark. One copy is passed on.
        let mut mark = None;
        for lane in &mut self.lanes {
            let copy = lane.held_back.pop_front();
            lane.accept_segments();
            mark = mark.or(copy);
        }
        mark
    }
}

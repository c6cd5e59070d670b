//! The receiving end of a task's edges, which merges them into input order.

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::affinity::{HomeThread, ThreadNumber, continue_on, current_thread, waking_on};
use super::edge::{Edge, EdgeMessage, JoinSide, SpareSegments, Traffic, Transfer};
use super::merger::Merger;
use super::schedule::Schedule;
use crate::core::lock;
use crate::stream::model::Segment;

/// A message with this many segments is worked on by the thread that has made it, before the sender makes another.
const LARGE_MESSAGE: usize = 256;

/// The permits of a task's channel. A message of a burst takes one. Any other takes half of them, so that there is room
/// for one message in the sender's outbox, and one in the receiver's inbox.
const PERMITS: u32 = 32;

/// A message in a task's channel.
struct Envelope<T> {
    /// The index of the edge among those into the task.
    lane: usize,
    /// The thread that should work on the message, if that matters.
    thread: Option<ThreadNumber>,
    message: Transfer<T>,
}

/// Creates the edges into one task's [`Inbox`].
pub struct Inlet<T> {
    pub task: usize,
    sender: mpsc::UnboundedSender<(Envelope<T>, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    edge_count: AtomicUsize,
    home: Arc<HomeThread>,
    queued: Arc<AtomicU64>,
    spare: SpareSegments<T>,
}

impl<T: Segment> Inlet<T> {
    /// Creates both ends. `queued` counts the segments that wait for the task.
    pub fn new(task: usize, queued: Arc<AtomicU64>) -> (Self, Inbox<T>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(PERMITS as usize));
        let home = Arc::<HomeThread>::default();
        let spare = SpareSegments::default();
        let inbox = Inbox {
            receiver,
            queued: queued.clone(),
            home: home.clone(),
            spare: spare.clone(),
            stays_on_one_thread: false,
            received: None,
            merger: None,
        };
        (Self { task, sender, room, edge_count: AtomicUsize::new(0), home, queued, spare }, inbox)
    }

    /// Creates both ends for the same task, for segments of another type.
    pub fn of_other_type<S: Segment>(&self) -> (Inlet<S>, Inbox<S>) {
        Inlet::new(self.task, self.queued.clone())
    }

    /// Creates an edge with a lane of its own in the inbox.
    pub fn edge(&self) -> Edge<T> {
        let (sender, room, queued) = (self.sender.clone(), self.room.clone(), self.queued.clone());
        let home = self.home.clone();
        let lane = self.edge_count.fetch_add(1, Relaxed);
        let deliver = move |message: Transfer<T>, traffic| -> BoxFuture<'static, ()> {
            let len = message.len();
            queued.fetch_add(len as u64, Relaxed);
            let (permits, thread) = match traffic {
                Traffic::Steady => (PERMITS / 2, home.get().or(current_thread()).filter(|_| len >= LARGE_MESSAGE)),
                Traffic::Bursts => (1, None),
            };
            let (sender, room) = (sender.clone(), room.clone());
            Box::pin(async move {
                let permit = room.acquire_many_owned(permits).await.expect("nothing closes the semaphore");
                // Sending fails only to a task that has failed, and then the run is about to end.
                waking_on(thread, || drop(sender.send((Envelope { lane, thread, message }, permit))));
                if thread.is_some() && thread == current_thread() {
                    continue_on(None).await;
                }
            })
        };
        Edge { target: self.task, deliver: Box::new(deliver), spare: self.spare.clone() }
    }
}

/// Receives the messages of a task's edges, in input order.
pub struct Inbox<T> {
    receiver: mpsc::UnboundedReceiver<(Envelope<T>, OwnedSemaphorePermit)>,
    pub queued: Arc<AtomicU64>,
    home: Arc<HomeThread>,
    spare: SpareSegments<T>,
    stays_on_one_thread: bool,
    /// The message for which the task is moving to another thread.
    received: Option<Envelope<T>>,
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

    /// Notes that the task has state. If its segments are plain data, those cost less to move to another core than the
    /// state does, so the task stays on one thread.
    pub fn note_state(&mut self) {
        self.stays_on_one_thread = !mem::needs_drop::<T>();
    }

    /// Keeps the segments that the task has written, for an edge that converts the next ones. Nothing is kept unless
    /// more segments are waiting, so that no memory stays in use between two bursts.
    pub fn offer_spare<O: Any>(&self, mut written: Vec<O>)
    where
        T: Any,
    {
        if let Some(written) = (&mut written as &mut dyn Any).downcast_mut::<Vec<T>>()
            && let Some(spare) = &mut *lock(&self.spare)
        {
            *spare = if self.queued.load(Relaxed) > 0 { mem::take(written) } else { Vec::new() };
        }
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
        loop {
            if let Some(message) = self.merger.as_mut().and_then(Merger::release) {
                return Some(message);
            }
            let Envelope { lane, message, .. } = self.receive().await?;
            match &mut self.merger {
                Some(merger) => merger.push(lane, message.open()),
                None => return Some(message.open()),
            }
        }
    }

    /// Waits for a message of any edge, and moves to the thread that should work on it. It is cancel safe.
    async fn receive(&mut self) -> Option<Envelope<T>> {
        if self.received.is_none() {
            let (envelope, permit) = self.receiver.recv().await?;
            drop(permit);
            let thread = self.received.insert(envelope).thread;
            if thread.is_some() && thread != current_thread() {
                continue_on(thread).await;
            }
        }
        if self.stays_on_one_thread && self.received.as_ref().is_some_and(|next| next.message.len() >= LARGE_MESSAGE) {
            self.home.settle();
        }
        self.received.take()
    }
}

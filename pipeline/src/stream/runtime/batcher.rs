//! Cuts what comes into a task into batches.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Halt;
use crate::core::later;
use crate::stream::model::Item;
use crate::stream::operators::{Inbox, Mark, Message, Side};

pub struct Batcher<T> {
    inbox: Inbox<T>,
    size: usize,
    /// `None` if nothing could tell that a batch is empty, or how large it is.
    timeout: Option<Duration>,
    /// Whether it waits for a batch that has segments to fill.
    waits: bool,
    closes_at: Option<Instant>,
    queue: VecDeque<Item<T>>,
    received: u64,
    given: u64,
    mark: Option<Mark>,
    was_deadline: bool,
}

pub enum Next<T> {
    /// With the frontier after it. It is empty if it timed out.
    Batch(Vec<Item<T>>, u64),
    /// Nothing has come of the positions before this one.
    Frontier(u64),
    Mark(Mark),
    /// The caller's own deadline has passed.
    Deadline,
}

impl<T> Batcher<T> {
    pub fn new(inbox: Inbox<T>, size: usize, timeout: Option<Duration>, waits: bool, position: u64) -> Self {
        Self {
            inbox,
            size,
            timeout,
            waits,
            closes_at: None,
            queue: VecDeque::new(),
            received: position,
            given: position,
            mark: None,
            was_deadline: false,
        }
    }

    pub fn waits(&self) -> bool {
        self.waits
    }

    /// Takes the sides of the batch that was just given, which has `len` segments. Only a join with two predecessors
    /// has any.
    pub fn take_sides(&mut self, len: usize) -> Vec<Side> {
        self.inbox.take_sides(len)
    }

    /// Its task has completed, so it has no more batches, even empty ones.
    pub fn close(&mut self) {
        (self.timeout, self.closes_at, self.waits) = (None, None, false);
    }

    /// Neither a steady input nor a deadline that has always passed keeps the other waiting.
    pub async fn next(&mut self, deadline: Option<Instant>) -> Result<Next<T>, Halt> {
        let is_overdue = || deadline.is_some_and(|deadline| deadline <= Instant::now());
        let next = if !self.was_deadline && is_overdue() { Next::Deadline } else { self.wait(deadline).await? };
        self.was_deadline = matches!(next, Next::Deadline);
        Ok(next)
    }

    async fn wait(&mut self, deadline: Option<Instant>) -> Result<Next<T>, Halt> {
        self.closes_at = self.closes_at.or_else(|| Some(later(Instant::now(), self.timeout?)));
        loop {
            let is_over = self.closes_at.is_some_and(|closes_at| closes_at <= Instant::now());
            if is_over
                || self.queue.len() >= self.size
                || !self.queue.is_empty() && (!self.waits || self.mark.is_some())
            {
                let batch: Vec<_> = if self.queue.len() > self.size {
                    self.queue.drain(..self.size).collect()
                } else {
                    mem::take(&mut self.queue).into()
                };
                (self.given, self.closes_at) = (self.frontier(), None);
                self.inbox.queued.fetch_sub(batch.len() as u64, Relaxed);
                return Ok(Next::Batch(batch, self.given));
            }
            if self.frontier() > self.given {
                self.given = self.frontier();
                return Ok(Next::Frontier(self.given));
            }
            if let Some(mark) = self.mark.take() {
                return Ok(Next::Mark(mark));
            }
            let message = match deadline.into_iter().chain(self.closes_at).min() {
                Some(until) => timeout_at(until, self.inbox.next()).await.ok(),
                None => Some(self.inbox.next().await),
            };
            match message {
                Some(Some(Message::Segments(items, frontier))) => {
                    self.received = self.received.max(frontier);
                    if self.queue.is_empty() { self.queue = items.into() } else { self.queue.extend(items) }
                }
                Some(Some(Message::Mark(mark))) => self.mark = Some(mark),
                Some(None) => return Err(Halt::Abandoned),
                None if deadline.is_some_and(|deadline| deadline <= Instant::now()) => return Ok(Next::Deadline),
                None => {}
            }
        }
    }

    fn frontier(&self) -> u64 {
        self.queue.front().map_or(self.received, |first| first.origin.position().min(self.received)).max(self.given)
    }
}

//! Waits on a task's inbox until its buffer has a batch, a frontier or a mark.

use std::sync::atomic::Ordering::Relaxed;

use tokio::time::{Instant, timeout_at};

use super::buffer::{BatchBuffer, BatchRules, TaskEvent};
use crate::stream::operators::{EdgeMessage, Inbox, JoinSide, JoinStage, RefusedSegment};
use crate::stream::runtime::context::EarlyExit;

/// Where a task's segments come from.
pub enum Intake<T> {
    Inbox(Inbox<T>),
    /// The segments are the results of a lookup join or an interval join.
    Join(Box<dyn JoinStage<T>>),
}

impl<T> Intake<T> {
    async fn next(&mut self) -> Option<EdgeMessage<T>> {
        match self {
            Self::Inbox(inbox) => inbox.next().await,
            Self::Join(join) => join.next().await,
        }
    }
}

/// Cuts what comes into a task into batches. The decisions are the [`BatchBuffer`]'s.
pub struct Batcher<T> {
    intake: Intake<T>,
    buffer: BatchBuffer<T>,
    /// Whether the last event was a deadline.
    was_deadline: bool,
}

impl<T> Batcher<T> {
    /// Creates the batcher of a run that starts at `position`.
    pub fn new(intake: Intake<T>, rules: BatchRules, position: u64) -> Self {
        Self { intake, buffer: BatchBuffer::new(rules, position), was_deadline: false }
    }

    pub fn waits_to_fill(&self) -> bool {
        self.buffer.waits_to_fill()
    }

    /// Takes the sides of the batch that was just returned, which has `len` segments. Only a join with two predecessors
    /// has any.
    pub fn take_sides(&mut self, len: usize) -> Vec<JoinSide> {
        match &mut self.intake {
            Intake::Inbox(inbox) => inbox.take_sides(len),
            Intake::Join(_) => Vec::new(),
        }
    }

    /// Returns the task's inbox, unless a join comes between that and the task.
    pub fn inbox(&self) -> Option<&Inbox<T>> {
        match &self.intake {
            Intake::Inbox(inbox) => Some(inbox),
            Intake::Join(_) => None,
        }
    }

    /// Returns the task's lookup join or interval join.
    pub fn join_stage(&mut self) -> Option<&mut dyn JoinStage<T>> {
        match &mut self.intake {
            Intake::Inbox(_) => None,
            Intake::Join(join) => Some(join.as_mut()),
        }
    }

    /// Takes what that join has rejected, as far as no queued segment comes before it. `frontier` is that of the last
    /// event.
    pub fn take_refused(&mut self, frontier: u64) -> Vec<RefusedSegment> {
        let end = if self.buffer.frontier_if_empty().is_some() { u64::MAX } else { frontier };
        self.join_stage().map_or(Vec::new(), |join| join.take_refused(end))
    }

    /// Notes that the task has completed, so that it gets no more batches, not even empty ones.
    pub fn close(&mut self) {
        self.buffer.close();
    }

    /// Waits for the next event, at most until the deadline. An overdue deadline takes turns with the other events, so
    /// that neither a steady input nor a deadline that has always passed starves the other.
    pub async fn next(&mut self, deadline: Option<Instant>) -> Result<TaskEvent<T>, EarlyExit> {
        let event =
            if !self.was_deadline && has_passed(deadline) { TaskEvent::Deadline } else { self.wait(deadline).await? };
        self.was_deadline = matches!(event, TaskEvent::Deadline);
        Ok(event)
    }

    /// Moves messages from the inbox to the buffer, until the buffer has an event or the deadline passes.
    async fn wait(&mut self, deadline: Option<Instant>) -> Result<TaskEvent<T>, EarlyExit> {
        loop {
            if let Some(event) = self.buffer.poll(Instant::now) {
                if let (TaskEvent::Batch { items, .. }, Intake::Inbox(inbox)) = (&event, &self.intake) {
                    inbox.queued.fetch_sub(items.len() as u64, Relaxed);
                }
                return Ok(event);
            }
            // The task sends the join's rejections with its next event, which must not be a mark.
            if let Some(frontier) = self.buffer.frontier_if_empty()
                && self.join_stage().is_some_and(|join| join.has_refused())
            {
                return Ok(TaskEvent::Frontier(frontier));
            }
            let message = match [deadline, self.buffer.closes_at()].into_iter().flatten().min() {
                None => self.intake.next().await,
                Some(wake_at) => match timeout_at(wake_at, self.intake.next()).await {
                    Ok(message) => message,
                    Err(_) if has_passed(deadline) => return Ok(TaskEvent::Deadline),
                    Err(_) => continue,
                },
            };
            self.buffer.push(message.ok_or(EarlyExit::Abandoned)?);
        }
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

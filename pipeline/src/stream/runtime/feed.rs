//! Reads the inputs, and puts their segments and the marks in one order.

use std::collections::VecDeque;
use std::mem;
use std::pin::pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout};

use super::crew::WorkerPool;
use super::idle::IdleInputs;
use super::ledger::{Chunk, Room};
use super::replay::{Rerun, RerunSlot};
use super::{Halt, InputInfo, Shared};
use crate::Error;
use crate::core::lock;
use crate::records::Value;
use crate::stream::connectors::{Batch, Callback, DynInput, Supply};
use crate::stream::model::{Item, Origin, Rejected, Segment, Writers};
use crate::stream::operators::{Barrier, Hook, Mark, Outlet};

/// How long in all a stop waits for an input that it drains to give more. An input that keeps it waiting has no backlog.
const DRAIN_PATIENCE: Duration = Duration::from_millis(250);

/// Whoever holds it sends, so that every edge has the same order.
pub struct Sequence {
    /// Of the next segment.
    pub position: u64,
    pub progress: Vec<Progress>,
    pub mouths: Vec<Box<dyn SourceOutput>>,
    /// What is called once the next checkpoint is saved, if there are checkpoints.
    pub on_saved: Option<Vec<Callback>>,
    pub idle: IdleInputs,
}

/// How far an input has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub read: u64,
    pub unreadable: u64,
    pub bookmark: Value,
    pub is_drained: bool,
}

/// The edges that leave an input's plugin.
pub trait SourceOutput: Send + std::any::Any {
    fn advance(&mut self, frontier: u64) -> BoxFuture<'_, ()>;
    fn mark(&mut self, mark: Mark) -> BoxFuture<'_, ()>;
}

pub struct Edges<T> {
    pub segments: Outlet<T>,
    pub rejects: Outlet<Rejected>,
}

impl<T: Segment> SourceOutput for Edges<T> {
    fn advance(&mut self, frontier: u64) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.segments.send(Vec::new(), frontier).await;
            self.rejects.send(Vec::new(), frontier).await;
        })
    }

    fn mark(&mut self, mark: Mark) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.segments.forward(mark.clone()).await;
            self.rejects.forward(mark).await;
        })
    }
}

impl Sequence {
    async fn mark(&mut self, mark: Mark) {
        for mouth in &mut self.mouths {
            mouth.mark(mark.clone()).await;
        }
    }

    /// Tells the windows of each input that has become idle, or is not idle any more.
    pub(super) async fn mark_idle_inputs(&mut self, inputs: &[InputInfo]) {
        for (input, change) in self.idle.changes(inputs, &self.progress, Instant::now()) {
            self.mark(Mark::Writers(Origin::new(self.position, input), change.into())).await;
        }
    }

    pub async fn cut(&mut self, barrier: Barrier) -> Vec<Callback> {
        self.mark(Mark::Barrier(barrier)).await;
        self.on_saved.as_mut().map(mem::take).unwrap_or_default()
    }
}

/// An input's pending segments, kept only if a task after it can ask for a replay.
pub struct Copies<T>(Mutex<VecDeque<Item<T>>>);

impl<T> Default for Copies<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Segment> Copies<T> {
    pub fn slot(self: Arc<Self>) -> RerunSlot<T> {
        Arc::new((self as Arc<dyn Rerun<T>>).into())
    }
}

impl<T: Segment> Rerun<T> for Copies<T> {
    fn rerun(&self, origin: Origin, _: usize) -> BoxFuture<'_, Result<Result<Vec<T>, Error>, Halt>> {
        let copies = lock(&self.0);
        let found = copies.binary_search_by_key(&origin, |item| item.origin).map(|index| copies[index].value.clone());
        Box::pin(async { Ok(Ok(Vec::from_iter(found))) })
    }
}

pub struct Feed<T> {
    pub input: usize,
    pub plugin: Box<dyn DynInput<T>>,
    pub copies: Option<Arc<Copies<T>>>,
    pub crew: Arc<WorkerPool>,
    pub shared: Arc<Shared>,
}

impl<T: Segment> Feed<T> {
    /// The first future ends when the input is drained or the run is stopped, and the second when all is acknowledged.
    pub fn start(mut self, progress: Progress) -> [BoxFuture<'static, Result<(), Halt>>; 2] {
        let acknowledging = acknowledge(self.input, self.copies.clone(), self.crew.clone(), self.shared.clone());
        let (hand_over, handed_over) = oneshot::channel::<Self>();
        let reading = async move { self.read(progress).await.map(|()| drop(hand_over.send(self))) };
        let closing = async {
            acknowledging.await?;
            let Ok(Self { mut plugin, crew, shared, .. }) = handed_over.await else { return Err(Halt::Abandoned) };
            shared.ledger.until_closed().await;
            plugin.close().await.map_err(|error| crew.failure(error, None))
        };
        [Box::pin(reading), Box::pin(closing)]
    }

    async fn read(&mut self, mut progress: Progress) -> Result<(), Halt> {
        let shared = self.shared.clone();
        let input = &shared.inputs[self.input];
        let mut is_paused = shared.is_paused.subscribe();
        let mut patience = DRAIN_PATIENCE;
        let mut end = 0;
        while !progress.is_drained {
            let room = match select(pin!(shared.stopping.wait()), pin!(room(&shared, self.input, &mut is_paused))).await
            {
                Either::Left((_, room)) if input.needs_draining => room.await,
                Either::Left(_) => break,
                Either::Right((room, _)) => room,
            };
            let Room::For(room) = room else {
                shared.sequence.lock().await.mark(Mark::Flush).await;
                continue;
            };

            let is_draining = shared.stopping.initialized();
            let mut batch = Batch::new(room);
            input.activity.begin_read(Instant::now());
            let read = match select(pin!(shared.stopping.wait()), self.plugin.read(&mut batch)).await {
                Either::Left((_, read)) if input.needs_draining => finish_read(read, &mut patience).await,
                Either::Left(_) => break,
                Either::Right((read, _)) => Some(read),
            };
            let has_segments = batch.len() > 0;
            input.activity.end_read(has_segments, Instant::now());
            let supply = read.transpose().map_err(|error| self.crew.failure(error, None))?;
            (progress.bookmark, progress.is_drained) = (self.plugin.bookmark(), supply == Some(Supply::Drained));
            let frontier = self.send(batch, &mut progress).await?;
            if has_segments {
                end = frontier;
            }
            if supply.is_none() || is_draining && !has_segments {
                break;
            }
        }
        input.activity.stop();
        input.end.store(end, Relaxed);
        Ok(())
    }

    /// Returns the position after the batch.
    async fn send(&mut self, batch: Batch<T>, progress: &mut Progress) -> Result<u64, Halt> {
        let Self { input, shared, crew, .. } = self;
        let (len, before) = (batch.len(), progress.read);
        let Batch { mut items, unreadable, lines, mut on_acknowledged, warnings, writers, .. } = batch;
        warnings
            .into_iter()
            .for_each(|warning| shared.monitor.warn(format!("{}: {warning}", shared.inputs[*input].label)));
        (progress.read, progress.unreadable) = (before + len as u64, progress.unreadable + unreadable.len() as u64);

        let mut sequence = shared.sequence.lock().await;
        let (start, frontier) = (sequence.position, sequence.position + len as u64);
        if len > 0 {
            sequence.mark_idle_inputs(&shared.inputs).await;
        }
        if let Some(writers) = writers {
            sequence.mark(Mark::Writers(Origin::new(start, *input), Writers::Several(writers.into()).into())).await;
        }
        sequence.on_saved.iter_mut().for_each(|on_saved| on_saved.append(&mut on_acknowledged));
        (sequence.position, sequence.progress[*input]) = (frontier, progress.clone());
        shared.ledger.enter(*input, Chunk { start, len, before, lines, on_acknowledged }, progress.is_drained);
        shared.monitor.note_read(crew.task, progress.read, progress.unreadable);

        let origin = |index: u64| Origin::new(start + index, *input);
        items.iter_mut().for_each(|item| item.origin = origin(item.origin.0));
        self.copies.iter().for_each(|copies| lock(&copies.0).extend(items.iter().cloned()));
        let rejects =
            unreadable.into_iter().map(|(index, record, reason)| crew.reject(Some(origin(index)), record, reason));
        let rejects = rejects.collect::<Result<_, _>>()?;
        let own: &mut dyn std::any::Any = &mut *sequence.mouths[*input];
        if let Some(Edges { segments, rejects: dead }) = own.downcast_mut::<Edges<T>>() {
            segments.send(items, frontier).await;
            dead.send(rejects, frontier).await;
        }
        for (_, mouth) in sequence.mouths.iter_mut().enumerate().filter(|(other, _)| other != input) {
            mouth.advance(frontier).await;
        }
        if progress.is_drained {
            sequence.position += 1;
            sequence.mark(Mark::Drained(Origin::new(frontier, *input))).await;
            for mouth in &mut sequence.mouths {
                mouth.advance(frontier + 1).await;
            }
        }
        Ok(frontier)
    }
}

/// Waits until the input may read.
async fn room(shared: &Shared, input: usize, is_paused: &mut watch::Receiver<bool>) -> Room {
    drop(is_paused.wait_for(|is_paused| !is_paused).await);
    shared.outbox.until_full_is(false).await;
    shared.ledger.room(input).await
}

/// Lets a read finish after a stop. Any time that it has to wait comes out of the patience.
async fn finish_read<T>(mut read: BoxFuture<'_, T>, patience: &mut Duration) -> Option<T> {
    if let Some(result) = unconstrained(&mut read).now_or_never() {
        return Some(result);
    }
    let began = Instant::now();
    let result = timeout(*patience, read).await.ok();
    *patience = patience.saturating_sub(began.elapsed());
    result
}

async fn acknowledge<T>(
    input: usize,
    copies: Option<Arc<Copies<T>>>,
    crew: Arc<WorkerPool>,
    shared: Arc<Shared>,
) -> Result<(), Halt> {
    while let Some(numbers) = shared.ledger.next_done(input).await {
        for number in numbers.take_while(|_| crew.has_hooks()) {
            crew.tell_one(Hook::AfterAckSegment(number)).await?;
        }
        let Some(Chunk { start, len, on_acknowledged, .. }) = shared.ledger.release(input) else { continue };
        on_acknowledged.into_iter().for_each(|callback| callback());
        if let Some(copies) = &copies {
            let mut copies = lock(&copies.0);
            let done = copies.partition_point(|item| item.origin.position() < start + len as u64);
            copies.drain(..done);
        }
    }
    Ok(())
}

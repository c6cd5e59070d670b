//! Reads one input's plugin, and acknowledges what has gone through the workflow.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use tokio::sync::{oneshot, watch};
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout};

use super::copies::PendingCopies;
use super::lookups::CatchUpWatch;
use super::progress::InputProgress;
use super::sequencer::SharedSequencer;
use crate::Error;
use crate::stream::connectors::{Batch, DynInput, Supply};
use crate::stream::model::{Segment, SegmentOrigin, WriterUpdate};
use crate::stream::operators::{Hook, Mark};
use crate::stream::runtime::acks::{PendingChunk, ReadPermit};
use crate::stream::runtime::context::{EarlyExit, SharedRunState};
use crate::stream::runtime::pool::WorkerPool;

/// When a run is stopped, an input that cannot be read again is read until it has nothing left. This is the total time
/// for which those reads may wait. An input that is silent for so long has no backlog.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);

/// Reads one input.
pub struct InputReader<T> {
    /// The input's index among the inputs.
    pub input: usize,
    pub plugin: Box<dyn DynInput<T>>,
    pub progress: InputProgress,
    pub copies: Option<Arc<PendingCopies<T>>>,
    /// The pool of the input's task.
    pub pool: Arc<WorkerPool>,
    pub sequencer: SharedSequencer,
}

/// The two halves of a reader that has started.
pub struct ReaderFutures {
    /// Ends when the input is drained or the run is stopped.
    pub reading: BoxFuture<'static, Result<(), EarlyExit>>,
    /// Ends when all that was read is acknowledged, and the plugin is closed.
    pub acknowledging: BoxFuture<'static, Result<(), EarlyExit>>,
}

impl<T: Segment> InputReader<T> {
    /// Has the plugin verify its bookmark, and opens the plugin unless it is drained.
    pub async fn open(&mut self) -> Result<(), Error> {
        let InputProgress { read, bookmark, is_drained, .. } = &self.progress;
        let bookmark = (*read > 0 || !bookmark.is_null()).then(|| bookmark.clone());
        if let Some(bookmark) = &bookmark {
            self.plugin.verify(bookmark).await?;
        }
        if *is_drained { Ok(()) } else { self.plugin.open(bookmark).await }
    }

    /// Splits the reader into its two futures. When `reading` ends, it hands the plugin to `acknowledging`, which
    /// closes it.
    pub fn start(mut self) -> ReaderFutures {
        let acknowledgements = acknowledge(self.input, self.copies.clone(), self.pool.clone());
        let (reader_sender, finished_reader) = oneshot::channel::<Self>();
        let reading = async move {
            self.read().await?;
            drop(reader_sender.send(self));
            Ok(())
        };
        let acknowledging = async {
            acknowledgements.await?;
            let Ok(Self { mut plugin, pool, input, .. }) = finished_reader.await else {
                return Err(EarlyExit::Abandoned);
            };
            pool.shared.acks.until_closed(input).await;
            plugin.close().await.map_err(|error| pool.failure(error, None))
        };
        ReaderFutures { reading: Box::pin(reading), acknowledging: Box::pin(acknowledging) }
    }

    /// Reads and sends batches until the input is drained or the run is stopped. After a stop, an input that cannot be
    /// read again is read until it has nothing more at hand.
    async fn read(&mut self) -> Result<(), EarlyExit> {
        let shared = self.pool.shared.clone();
        let input = &shared.inputs[self.input];
        let mut is_paused = shared.is_paused.subscribe();
        let mut drain_time_left = DRAIN_TIMEOUT;
        let mut end = 0;
        let mut catch_up = CatchUpWatch::new(&shared, self.input);
        while !self.progress.is_drained {
            // If the run is stopped first, this `select` returns the future that has not finished. An input that still
            // has to be read to its end then goes on awaiting that future.
            let next_permit = wait_for_permit(&shared, self.input, &mut is_paused);
            let permit = match select(pin!(until_stopped(&shared, self.input)), pin!(next_permit)).await {
                Either::Left((_, next_permit)) if input.needs_draining => next_permit.await,
                Either::Left(_) => break,
                Either::Right((permit, _)) => permit,
            };
            let ReadPermit::UpTo(room) = permit else {
                self.sequencer.lock().await.mark(Mark::Flush).await;
                continue;
            };

            let is_draining = shared.stopping.initialized()
                && unconstrained(until_stopped(&shared, self.input)).now_or_never().is_some();
            let mut batch = Batch::new(room, SegmentOrigin::new(end, self.input));
            input.activity.begin_read(Instant::now());
            let result = {
                let read = pin!(async {
                    tokio::select! {
                        biased;
                        result = self.plugin.read(&mut batch) => result,
                        never = catch_up.watch(&shared) => match never {},
                    }
                });
                match select(pin!(until_stopped(&shared, self.input)), read).await {
                    Either::Left((_, read)) if input.needs_draining => finish_read(read, &mut drain_time_left).await,
                    Either::Left(_) => break,
                    Either::Right((result, _)) => Some(result),
                }
            };
            let has_segments = batch.len() > 0;
            input.activity.end_read(has_segments, Instant::now());
            let supply = result.transpose().map_err(|error| self.pool.failure(error, None))?;
            self.progress.bookmark = self.plugin.bookmark();
            self.progress.is_drained = supply == Some(Supply::Drained);
            let frontier = self.send(batch).await?;
            if has_segments {
                end = frontier;
            }
            let has_timed_out = supply.is_none();
            if has_timed_out || (is_draining && !has_segments) {
                break;
            }
        }
        input.activity.stop();
        input.end.store(end, Relaxed);
        Ok(())
    }

    /// Gives a batch its positions, registers it as pending, and sends it. Returns the position after the batch.
    async fn send(&mut self, batch: Batch<T>) -> Result<u64, EarlyExit> {
        let input = self.input;
        let shared = &self.pool.shared;
        let progress = &mut self.progress;
        let len = batch.len();
        let Batch { first_origin, mut items, unreadable, lines, mut on_acknowledged, warnings, writers, .. } = batch;
        for warning in warnings {
            shared.monitor.warn(format!("{}: {warning}", shared.inputs[input].label));
        }
        let read_before = progress.read;
        progress.read += len as u64;
        progress.unreadable += unreadable.len() as u64;

        let mut sequencer = self.sequencer.lock().await;
        let start = sequencer.position;
        let frontier = start + len as u64;
        if len > 0 && sequencer.idle.has_idle() {
            sequencer.mark_idle_inputs(&shared.inputs).await;
        }
        if let Some(writers) = writers {
            let update = WriterUpdate::Several(Arc::new(writers));
            sequencer.mark(Mark::Writers(SegmentOrigin::new(start, input), Arc::new(update))).await;
        }
        if let Some(on_saved) = &mut sequencer.on_saved {
            on_saved.append(&mut on_acknowledged);
        }
        sequencer.position = frontier;
        sequencer.progress[input] = progress.clone();
        let chunk = PendingChunk { start, len, read_before, lines, on_acknowledged };
        shared.acks.add_chunk(input, chunk, progress.is_drained);
        shared.monitor.note_read(self.pool.task, progress.read, progress.unreadable);

        let origin_at = |index: u64| SegmentOrigin::new(start + index, input);
        if first_origin != origin_at(0) {
            for item in &mut items {
                item.origin = origin_at(item.origin.position() - first_origin.position());
            }
        }
        if let Some(copies) = &self.copies {
            copies.add(&items);
        }
        let mut rejects = Vec::with_capacity(unreadable.len());
        for (index, record, reason) in unreadable {
            rejects.push(self.pool.reject(Some(origin_at(index)), record, reason)?);
        }
        sequencer.send(input, start, items, rejects).await;
        if progress.is_drained {
            sequencer.mark_drained(input).await;
        }
        Ok(frontier)
    }
}

/// Waits until the run is stopped. A lookup input goes on until it is loaded if an input that has to be drained waits
/// for that.
async fn until_stopped(shared: &SharedRunState, input: usize) {
    shared.stopping.wait().await;
    if shared.inputs[input].is_loaded_before_stop {
        shared.acks.until_loaded(input).await;
    }
}

/// Waits until the run is not paused, the outbox has room, and the acknowledgement tracker lets the input go on.
async fn wait_for_permit(shared: &SharedRunState, input: usize, is_paused: &mut watch::Receiver<bool>) -> ReadPermit {
    drop(is_paused.wait_for(|is_paused| !is_paused).await);
    shared.outbox.until_full_is(false).await;
    shared.acks.read_permit(input).await
}

/// Lets a read finish after a stop, and takes any time that it waits from `time_left`. Returns `None` if that runs out.
async fn finish_read<T>(mut read: impl Future<Output = T> + Unpin, time_left: &mut Duration) -> Option<T> {
    if let Some(result) = unconstrained(&mut read).now_or_never() {
        return Some(result);
    }
    let began = Instant::now();
    let result = timeout(*time_left, read).await.ok();
    *time_left = time_left.saturating_sub(began.elapsed());
    result
}

/// Calls the hooks and callbacks of each chunk that all tasks have finished, until the input has no more.
async fn acknowledge<T: Segment>(
    input: usize,
    copies: Option<Arc<PendingCopies<T>>>,
    pool: Arc<WorkerPool>,
) -> Result<(), EarlyExit> {
    let acks = &pool.shared.acks;
    while let Some(numbers) = acks.next_finished(input).await {
        if pool.has_hooks() {
            for number in numbers {
                pool.call_hook_once(Hook::AfterAckSegment(number)).await?;
            }
        }
        let Some(chunk) = acks.release(input) else { continue };
        let end = chunk.end();
        for callback in chunk.on_acknowledged {
            callback();
        }
        if let Some(copies) = &copies {
            copies.drop_before(end);
        }
    }
    Ok(())
}

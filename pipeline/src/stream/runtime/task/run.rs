//! A task's loop, and what it does with timers and marks.

use std::sync::Arc;

use tokio::time::Instant;

use super::TaskRunner;
use super::buffer::TaskEvent;
use crate::core::later;
use crate::records::Time;
use crate::stream::model::{Item, Segment, SegmentOrigin, WriterUpdate};
use crate::stream::operators::{BatchOutput, Mark};
use crate::stream::runtime::context::EarlyExit;
use crate::stream::runtime::pool::{BatchPhase, dead_letter_json};

impl<I: Segment, O: Segment> TaskRunner<I, O> {
    /// Runs the task until the last barrier has passed it.
    pub async fn run(mut self) -> Result<(), EarlyExit> {
        let pool = self.pool();
        if self.live_inputs.is_empty() {
            self.batcher.close();
            pool.stop().await?;
        } else {
            pool.ready_peers().await?;
        }
        loop {
            if !self.live_inputs.is_empty() && pool.has_hooks() {
                pool.ready_peers().await?;
                pool.advance_peers(BatchPhase::BetweenBatches, BatchPhase::Reading).await?;
            }
            let deadline = self.next_deadline();
            match self.batcher.next(deadline).await? {
                TaskEvent::Batch { items, frontier } => self.process_batch(items, frontier).await?,
                TaskEvent::Frontier(frontier) => self.finish_batch(BatchOutput::default(), frontier, None).await?,
                TaskEvent::Deadline => self.handle_deadline().await?,
                TaskEvent::Mark(Mark::Flush) => self.forward(Mark::Flush).await,
                TaskEvent::Mark(Mark::Writers(origin, update)) => self.handle_writers(origin, update).await?,
                TaskEvent::Mark(Mark::Drained(origin)) => self.handle_drained(origin).await?,
                TaskEvent::Mark(Mark::Barrier(barrier)) => {
                    self.handle_barrier(&barrier).await.map_err(|error| pool.failure(error, None))?;
                    if barrier.is_last {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Returns when a window's timer next fires, or a segment in the join next expires.
    fn next_deadline(&self) -> Option<Instant> {
        let expiry = self.join.as_ref().and_then(|join| join.next_expiry());
        let expiry = expiry.map(|expiry| later(Instant::now(), expiry - Time::now()));
        let timer = self.windows.as_ref().and_then(|windows| windows.next_timer());
        [timer, expiry].into_iter().flatten().min()
    }

    /// Fires the timers that are due. No segment caused these firings, so their origin is the last position that the
    /// task has passed.
    async fn handle_deadline(&mut self) -> Result<(), EarlyExit> {
        let origin =
            SegmentOrigin::new(self.frontier.saturating_sub(1), self.live_inputs.first().copied().unwrap_or(0));
        if let Some(windows) = &mut self.windows {
            windows.fire_timers(Instant::now(), origin).map_err(|error| self.worker.pool.failure(error, None))?;
        }
        self.send_firings_and_unmatched(origin, false).await
    }

    /// Tells the windows which inputs and writers their watermarks have to wait for, and sends what they fire as a
    /// result.
    async fn handle_writers(&mut self, origin: SegmentOrigin, update: Arc<WriterUpdate>) -> Result<(), EarlyExit> {
        if let Some(windows) = &mut self.windows {
            let is_direct = self.direct_inputs.contains(&origin.input());
            windows
                .update_writers(origin, &update, is_direct)
                .map_err(|error| self.worker.pool.failure(error, None))?;
            self.finish_batch(BatchOutput::default(), self.frontier, None).await?;
        }
        self.forward(Mark::Writers(origin, update)).await;
        Ok(())
    }

    /// Records that an input has ended. The task completes when its last input ends.
    async fn handle_drained(&mut self, origin: SegmentOrigin) -> Result<(), EarlyExit> {
        let pool = self.pool();
        if self.live_inputs.contains(&origin.input()) {
            self.live_inputs.retain(|&input| input != origin.input());
            let is_last = self.live_inputs.is_empty();
            if is_last {
                self.batcher.close();
                pool.advance_peers(BatchPhase::Reading, BatchPhase::BetweenBatches).await?;
            }
            if let Some(windows) = &mut self.windows {
                windows.drain(origin, is_last).map_err(|error| pool.failure(error, None))?;
            }
            self.send_firings_and_unmatched(origin, is_last).await?;
            if is_last && !self.keeps_peers_after_completion {
                pool.stop().await?;
            }
        }
        self.forward(Mark::Drained(origin)).await;
        Ok(())
    }

    /// Sends the firings that no segment caused, and rejects the segments that the join has given up on.
    async fn send_firings_and_unmatched(&mut self, origin: SegmentOrigin, is_end: bool) -> Result<(), EarlyExit> {
        let reason =
            if is_end { "the input ended before its partner came" } else { "its partner did not come in time" };
        let mut output = BatchOutput::default();
        if let Some(join) = &mut self.join {
            for segment in join.unmatched(is_end) {
                let rejected = self.worker.pool.reject(None, dead_letter_json(&segment), reason.into())?;
                output.rejected.push(Item { origin, ..rejected });
            }
        }
        self.finish_batch(output, self.frontier, None).await
    }
}

//! Processes one batch in a task, and sends its outputs on.

use tokio::time::Instant;

use super::TaskRunner;
use crate::stream::model::{Item, Segment, SegmentError};
use crate::stream::operators::{BatchOutput, RefusedSegment};
use crate::stream::runtime::acks::BatchTiming;
use crate::stream::runtime::context::EarlyExit;
use crate::stream::runtime::pool::{BatchPhase, dead_letter_json};

impl<I: Segment, O: Segment> TaskRunner<I, O> {
    /// Takes a batch through the partition check, the join, the function, the windows and the plugin, and sends it on.
    pub(super) async fn process_batch(&mut self, mut batch: Vec<Item<I>>, frontier: u64) -> Result<(), EarlyExit> {
        let pool = self.pool();
        let failed = |(origin, error): SegmentError| pool.failure(error, origin);
        let started = Instant::now();
        let received = batch.len();
        pool.shared.acks.begin_batch(pool.task);
        pool.advance_peers(BatchPhase::BetweenBatches, BatchPhase::Working).await?;

        // A segment is refused if it belongs in another partition, or lacks the key of the join.
        let mut join_sides = self.batcher.take_sides(batch.len());
        let mut refused = match &self.placement {
            Some(placement) => placement.take_misplaced(&mut batch, &mut join_sides),
            None => Vec::new(),
        };
        if let Some(join) = &mut self.join {
            let (pairs, without_key) = join.pair(batch, &join_sides);
            batch = pairs;
            refused.extend(without_key);
        }
        if let Some(windows) = &mut self.windows {
            windows.read_groups(&batch).map_err(failed)?;
        }

        // Ordinals tell apart the segments that came of one input segment, so that a replay can find each again.
        let first_ordinal = self.ordinals.count(&batch);
        if self.writer.is_sink {
            self.writer.assign_ids(&self.worker.assignment, batch.len());
        }
        let (mut output, replayed_items) = self.worker.process(batch, first_ordinal).await?;
        if self.batcher.join_stage().is_none() {
            output.counts.received += received as u64;
        }
        for (item, reason) in refused {
            output.rejected.push(pool.reject(Some(item.origin), dead_letter_json(&item.value), reason)?);
        }

        if let Some(windows) = &mut self.windows {
            // A replay may have changed a segment, and with it the group that was read above.
            for (index, item) in &replayed_items {
                windows.read_group_again(*index, item).map_err(failed)?;
            }
            let context =
                if pool.has_hooks() { pool.lock_any_peer(0).await?.context.clone() } else { pool.context.clone() };
            let refused = windows.add_batch(&output, &context).await.map_err(failed)?;
            for (item, reason) in output.remove(refused) {
                output.rejected.push(pool.reject(Some(item.origin), dead_letter_json(&item.value), reason)?);
            }
        }
        output.counts.emitted += output.items.len() as u64;
        let written = self.writer.write(&mut output, &pool, &self.worker.assignment).await?;
        if let Some(inbox) = self.batcher.inbox().filter(|_| !written.is_empty()) {
            inbox.offer_spare(written);
        }

        // The inputs choose how much to read at once by how long the tasks take.
        let timing = (received > 0).then(|| {
            let positions = frontier - self.frontier;
            let timing = BatchTiming { positions, segments: received, peers: pool.size(), time: started.elapsed() };
            // A slow batch makes the inputs read smaller chunks. A task that waits until its batch is full would take
            // just as long with those, so its time is capped.
            if self.batcher.waits_to_fill() { timing.capped() } else { timing }
        });
        self.finish_batch(output, frontier, timing).await
    }

    /// Sends the firings, outputs and dead letters of a batch, and reports the new frontier.
    pub(super) async fn finish_batch(
        &mut self,
        mut output: BatchOutput<O>,
        frontier: u64,
        timing: Option<BatchTiming>,
    ) -> Result<(), EarlyExit> {
        let pool = self.pool();
        if let Some(windows) = &mut self.windows {
            windows.send(frontier).await.map_err(|error| pool.failure(error, None))?;
        }
        if self.worker.router.is_empty() && self.outputs.edges.is_empty() {
            pool.shared.spare_records.offer(output.items);
        } else if self.worker.router.is_empty() {
            self.outputs.send(output.items, frontier).await;
        } else {
            let by_edge = self.worker.router.distribute(output.items, &output.decisions, &mut output.counts);
            self.outputs.send_each(by_edge.into_iter(), frontier).await;
        }
        for RefusedSegment { origin, is_own_origin, segment, reason } in self.batcher.take_refused(frontier) {
            output.rejected.push(Item { origin, ..pool.reject(is_own_origin.then_some(origin), segment, reason)? });
        }
        output.counts.rejected += output.rejected.len() as u64;
        output.rejected.sort_by_key(|rejected| rejected.origin);
        self.rejects.send(output.rejected, frontier).await;
        self.publish_counts(&output.counts);
        pool.advance_peers(BatchPhase::Working, BatchPhase::BetweenBatches).await?;
        self.frontier = frontier;
        pool.shared.acks.advance(pool.task, frontier, timing);
        Ok(())
    }
}

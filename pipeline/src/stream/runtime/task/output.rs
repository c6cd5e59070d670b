//! Writes an output task's segments to its plugin, and numbers them.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use crate::Error;
use crate::core::{catch_async, lock};
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::connectors::{Assignment, DynOutput, Start};
use crate::stream::model::{Segment, SegmentOrigin};
use crate::stream::operators::BatchOutput;
use crate::stream::runtime::context::EarlyExit;
use crate::stream::runtime::pool::{WorkerPool, dead_letter_json};

/// The name of the saved part that holds [`OutputWriter::ids_assigned`].
const IDS_PART: &str = "output ids";
/// The name of the saved part that holds the plugin's bookmark.
const BOOKMARK_PART: &str = "output";

/// The last stage of a task. It does nothing unless the task has an output plugin or is a sink.
pub struct OutputWriter<O> {
    pub plugin: Option<Box<dyn DynOutput<O>>>,
    /// Whether the task's function is a sink. A call without outputs then counts as a write, and not as a filtered
    /// segment.
    pub is_sink: bool,
    /// Whether an input that leads here cannot be read again. The plugin must then keep what earlier runs wrote, even
    /// without a checkpoint.
    pub keeps_earlier_output: bool,
    /// How many segments the plugin or the sink has been given. Their ids are numbered by this count, which leaves out
    /// what the task has rejected or joined before that point, and so does not depend on where batches end.
    pub ids_assigned: u64,
}

impl<O: Segment> OutputWriter<O> {
    /// Restores the count of ids, and opens the plugin at its bookmark.
    pub async fn open(&mut self, restored: &mut CheckpointReader, pool: &WorkerPool) -> Result<(), Error> {
        // A checkpoint of version 1 has no count of ids. That version derived the ids from the task's counters, so the
        // count is worked out from those.
        let by_counts = pool.shared.monitor.with_counts(pool.task, |counts| {
            if self.is_sink { counts.received } else { counts.written + counts.rejected }
        });
        self.ids_assigned = restored.value(IDS_PART)?.unwrap_or(by_counts);
        let start = match restored.value(BOOKMARK_PART)? {
            Some(bookmark) => Start::Resume(bookmark),
            None if pool.shared.is_resumed || self.keeps_earlier_output => Start::Added,
            None => Start::Afresh,
        };
        match &mut self.plugin {
            Some(plugin) => plugin.open(start).await,
            None => Ok(()),
        }
    }

    /// Adds the count of ids and the plugin's bookmark to a checkpoint.
    pub async fn save(&mut self, saving: &mut CheckpointWriter) -> Result<(), Error> {
        if self.is_sink || self.plugin.is_some() {
            saving.value(IDS_PART, &self.ids_assigned)?;
        }
        if let Some(plugin) = &mut self.plugin {
            saving.value(BOOKMARK_PART, &plugin.checkpoint().await?)?;
        }
        Ok(())
    }

    /// Numbers the next `count` segments that the plugin or the sink gets.
    pub fn assign_ids(&mut self, assignment: &Assignment, count: usize) {
        assignment.segments_written.store(self.ids_assigned, Relaxed);
        self.ids_assigned += count as u64;
    }

    /// Takes a batch's outputs and writes them to the plugin. A failed write fails a peer and is replayed. After the
    /// last replay, the segments that still cannot be written are rejected. Returns the segments that it has taken.
    pub async fn write(
        &mut self,
        output: &mut BatchOutput<O>,
        pool: &WorkerPool,
        assignment: &Assignment,
    ) -> Result<Vec<O>, EarlyExit> {
        if self.is_sink {
            output.counts.written += mem::take(&mut output.counts.filtered);
        }
        if self.plugin.is_some() {
            self.assign_ids(assignment, output.items.len());
        }
        let (Some(plugin), Some(first)) = (&mut self.plugin, output.items.first()) else { return Ok(Vec::new()) };
        let max_replays = pool.shared.inputs[first.origin.input()].delivery.max_replays;
        let (origins, segments): (Vec<_>, Vec<_>) =
            output.items.drain(..).map(|item| (item.origin, item.value)).unzip();
        for _ in 0..max_replays.max(1) {
            lock(&assignment.left_out).clear();
            let Err(error) = catch_async(plugin.write(&segments)).await else {
                count_written(pool, assignment, &origins, &segments, output)?;
                return Ok(segments);
            };
            pool.fail_peer(&mut *pool.lock_any_peer(0).await?, error, None).await?;
            pool.ready_peers().await?;
            output.counts.replayed += segments.len() as u64;
        }
        // The last try writes one segment at a time, so that one that cannot be written takes no other with it.
        for (origin, segment) in origins.into_iter().zip(segments.chunks(1)) {
            lock(&assignment.left_out).clear();
            match catch_async(plugin.write(segment)).await {
                Ok(()) => count_written(pool, assignment, &[origin], segment, output)?,
                Err(error) => {
                    let reason = format!("it has had its {max_replays} replays, and {error}");
                    output.rejected.push(pool.reject(Some(origin), dead_letter_json(&segment[0]), reason)?);
                    output.counts.emitted -= 1;
                }
            }
            assignment.segments_written.fetch_add(1, Relaxed);
        }
        Ok(segments)
    }
}

/// Counts the segments of a write that has succeeded, and rejects those that the plugin has left out.
///
/// Without dead letters, such a segment gets a warning, since it would otherwise fail every later run too.
fn count_written<O: Segment>(
    pool: &WorkerPool,
    assignment: &Assignment,
    origins: &[SegmentOrigin],
    segments: &[O],
    output: &mut BatchOutput<O>,
) -> Result<(), EarlyExit> {
    let left_out = mem::take(&mut *lock(&assignment.left_out));
    output.counts.written += (segments.len() - left_out.len()) as u64;
    output.counts.emitted -= left_out.len() as u64;
    for (index, reason) in left_out {
        let segment = dead_letter_json(&segments[index]);
        if assignment.has_dead_letters {
            output.rejected.push(pool.reject(Some(origins[index]), segment, reason)?);
        } else {
            assignment.alert(format!("{reason}: {}", segment.excerpt()));
            output.counts.rejected += 1;
        }
    }
    Ok(())
}

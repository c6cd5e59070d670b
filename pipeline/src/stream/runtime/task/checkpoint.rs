//! Saves a task's state at a barrier, and restores it when a run resumes.

use super::TaskRunner;
use crate::Error;
use crate::stream::checkpoint::{CheckpointReader, CheckpointWriter};
use crate::stream::model::Segment;
use crate::stream::observe::Counts;
use crate::stream::operators::{Barrier, Mark};

impl<I: Segment, O: Segment> TaskRunner<I, O> {
    /// Restores the join and the windows, and opens the output plugin.
    pub async fn restore(&mut self, restored: &mut CheckpointReader) -> Result<(), Error> {
        if let Some(join) = &mut self.join {
            join.restore(restored)?;
        }
        if let Some(join) = self.batcher.join_stage() {
            join.restore(restored)?;
        }
        if let Some(windows) = &mut self.windows {
            windows.restore(restored)?;
        }
        self.publish_counts(&Counts::default());
        self.writer.open(restored, &self.worker.pool).await
    }

    /// Passes a barrier on, and reports to the supervisor, with the task's state if the barrier is for a checkpoint.
    pub(super) async fn handle_barrier(&mut self, barrier: &Barrier) -> Result<(), Error> {
        let pool = self.pool();
        self.forward(Mark::Barrier(barrier.clone())).await;
        let mut saving = CheckpointWriter::of(&pool.name);
        if barrier.is_checkpoint {
            if let Some(join) = &mut self.join {
                join.save(&mut saving)?;
            }
            if let Some(join) = self.batcher.join_stage() {
                join.save(&mut saving)?;
                self.publish_counts(&Counts::default());
            }
            if let Some(windows) = &mut self.windows {
                windows.save(&mut saving)?;
            }
            saving.value("counts", &pool.shared.monitor.with_counts(pool.task, |counts| counts.clone()))?;
            if let Some(rejection) = pool.shared.monitor.last_rejection_of(&pool.name) {
                saving.value("rejection", &rejection)?;
            }
            self.writer.save(&mut saving).await?;
        }
        drop(barrier.reports.send(saving.parts));
        Ok(())
    }
}

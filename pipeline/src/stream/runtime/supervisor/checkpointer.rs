//! Takes a checkpoint: sends a barrier through the workflow, and saves what the tasks report.

use std::future::pending;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::stream::checkpoint::{CheckpointPart, CheckpointStore, CheckpointWriter, InputState, PendingWrite};
use crate::stream::model::StreamError;
use crate::stream::observe::Monitor;
use crate::stream::operators::Barrier;
use crate::stream::runtime::context::{EarlyExit, SharedRunState};
use crate::stream::runtime::resume::{Manifest, OUTBOX_PART, state_error};
use crate::stream::runtime::sources::{InputProgress, SharedSequencer};

/// A checkpoint of fewer bytes than this is kept in memory, to be compared with the next.
const COMPARED_BYTES: usize = 1 << 16;

/// Takes the checkpoints of one run. Without a store it only sends the barriers.
pub struct Checkpointer {
    pub shared: Arc<SharedRunState>,
    pub sequencer: SharedSequencer,
    /// How many tasks report at each barrier.
    pub tasks: usize,
    pub store: Option<Box<dyn CheckpointStore>>,
    pub manifest: Manifest,
    /// The last checkpoint, if it was small. An equal one need not be saved.
    pub last_saved: Option<Vec<CheckpointPart>>,
    /// The names of the parts that the first checkpoint deletes or replaces.
    pub discarded_parts: Vec<String>,
}

impl Checkpointer {
    /// Takes a checkpoint, and then acknowledges what it covers. The tasks end after the barrier that `is_last`.
    pub async fn checkpoint(&mut self, is_last: bool) -> Result<(), EarlyExit> {
        let (reports, mut reported) = mpsc::unbounded_channel();
        let barrier = Barrier { reports, is_checkpoint: self.store.is_some(), is_last };

        let mut sequencer = self.sequencer.lock().await;
        let input_state = self.flow(&sequencer.progress);
        let names = self.shared.inputs.iter().map(|input| input.name.clone());
        self.manifest.position = sequencer.position;
        self.manifest.progress = names.zip(sequencer.progress.clone()).collect();
        let on_saved = sequencer.send_barrier(barrier).await;
        drop(sequencer);

        let mut saving = CheckpointWriter::default();
        self.manifest.save(&mut saving)?;
        for _ in 0..self.tasks {
            match reported.recv().await {
                Some(parts) => saving.parts.extend(parts),
                // A task has failed instead of reporting. The supervisor gets its error, and then drops this future.
                None => pending().await,
            }
        }
        self.save(saving).await?;
        self.shared.outbox.announce(input_state).await;
        for callback in on_saved {
            callback();
        }
        Ok(())
    }

    /// Returns whether the inputs are drained, caught up or busy. An output that feeds another workflow passes this on,
    /// so that the windows there know whether to wait for more.
    fn flow(&self, progress: &[InputProgress]) -> InputState {
        let mut undrained = self.shared.inputs.iter().zip(progress).filter(|(_, progress)| !progress.is_drained);
        if progress.iter().all(|progress| progress.is_drained) {
            InputState::Drained
        } else if undrained.all(|(input, _)| input.activity.caught_up_at(Instant::now()).is_some()) {
            InputState::Idle
        } else {
            InputState::Busy
        }
    }

    /// Commits a checkpoint. What outputs have held back is written in the same transaction where that is possible.
    /// Otherwise it is saved in the checkpoint, delivered, and then removed by a second commit.
    async fn save(&mut self, mut saving: CheckpointWriter) -> Result<(), EarlyExit> {
        let Some(store) = &mut self.store else { return Ok(()) };
        let SharedRunState { outbox, monitor, .. } = &*self.shared;
        let (atomic, deferred): (Vec<_>, Vec<_>) = outbox.take().into_iter().partition(|write| write.is_atomic);
        saving.value(OUTBOX_PART, &deferred).map_err(state_error)?;
        let mut parts = saving.parts;
        for name in self.discarded_parts.drain(..) {
            match parts.iter_mut().find(|part| part.name == name) {
                Some(part) => part.is_whole = true,
                None => parts.push(CheckpointPart { name, is_whole: true, blocks: Vec::new() }),
            }
        }
        parts.retain(|part| part.is_whole || !part.blocks.is_empty());
        parts.sort_by(|a, b| a.name.cmp(&b.name));
        if self.last_saved.as_ref() != Some(&parts) {
            let bytes: usize = parts.iter().flat_map(|part| &part.blocks).map(Vec::len).sum();
            self.last_saved = (bytes < COMPARED_BYTES).then(|| parts.clone());
            commit(store.as_mut(), parts, atomic, monitor).await?;
        }
        if !deferred.is_empty() {
            outbox.deliver(&deferred).await?;
            let mut emptied = CheckpointWriter::default();
            emptied.value(OUTBOX_PART, &Vec::<PendingWrite>::new()).map_err(state_error)?;
            commit(store.as_mut(), emptied.parts, Vec::new(), monitor).await?;
        }
        monitor.note_checkpoint();
        Ok(())
    }
}

/// Commits to the store, and stops the run if the partition has gone to another process.
async fn commit(
    store: &mut dyn CheckpointStore,
    parts: Vec<CheckpointPart>,
    writes: Vec<PendingWrite>,
    monitor: &Monitor,
) -> Result<(), EarlyExit> {
    let is_committed = store.commit(parts, writes).await.map_err(StreamError::Store)?;
    if !is_committed {
        monitor.alert("a partition has lost its lease, and starts again from its last checkpoint".into());
        return Err(EarlyExit::Stopped);
    }
    Ok(())
}

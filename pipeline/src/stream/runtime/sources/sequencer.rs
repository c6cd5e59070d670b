//! Sends the segments of all inputs, and the marks, in one order.

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::idle::IdleInputs;
use super::progress::InputProgress;
use crate::stream::connectors::Callback;
use crate::stream::model::{Item, Rejected, Segment, SegmentOrigin};
use crate::stream::operators::{Announcement, Barrier, Mark, Outlet, Schedule};
use crate::stream::runtime::context::{EarlyExit, InputInfo, SharedRunState};

const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// A run's sequencer. Only the holder of the lock sends, so every edge has the same order.
pub type SharedSequencer = Arc<Mutex<Sequencer>>;

/// The edges that leave all inputs, and how far the inputs have come.
pub struct Sequencer {
    /// The position of the next segment.
    pub position: u64,
    /// The progress of each input.
    pub progress: Vec<InputProgress>,
    /// The edges of each input.
    pub outputs: Vec<Box<dyn SourceOutput>>,
    /// The callbacks of the input plugins that wait for the next checkpoint to be saved. It is `None` if the run has no
    /// checkpoints.
    pub on_saved: Option<Vec<Callback>>,
    pub idle: IdleInputs,
    /// The schedule of each task that has several edges.
    pub schedules: Vec<Arc<Schedule>>,
}

/// [`InputEdges`] without the type of their segments.
pub trait SourceOutput: Send + Any {
    /// Tells the edges that nothing more will come of the positions before the frontier.
    fn advance(&mut self, frontier: u64) -> BoxFuture<'_, ()>;

    /// Sends a mark along every edge.
    fn mark(&mut self, mark: Mark) -> BoxFuture<'_, ()>;
}

/// The edges that leave an input's plugin.
pub struct InputEdges<T> {
    /// The edge into the input's own task.
    pub segments: Outlet<T>,
    /// The edges to the dead-letter tasks, for the records that could not be turned into segments.
    pub rejects: Outlet<Rejected>,
}

impl<T: Segment> SourceOutput for InputEdges<T> {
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

impl Sequencer {
    fn announce(&self, announcement: Announcement) {
        for schedule in &self.schedules {
            schedule.announce(announcement);
        }
    }

    /// Sends a mark along the edges of the input that it is about, or else along those of all inputs.
    pub async fn mark(&mut self, mark: Mark) {
        if let Mark::Drained(origin) | Mark::Writers(origin, _) = mark {
            let input = origin.input();
            self.announce(Announcement::InputMark { input });
            return self.outputs[input].mark(mark).await;
        }
        self.announce(Announcement::GlobalMark);
        for output in &mut self.outputs {
            output.mark(mark.clone()).await;
        }
    }

    /// Sends what one input has read, which has the positions from `start` up to the current one. The edges of the
    /// other inputs hear nothing of it, so its cost does not grow with their number.
    pub async fn send<T: Segment>(
        &mut self,
        input: usize,
        start: u64,
        items: Vec<Item<T>>,
        rejects: Vec<Item<Rejected>>,
    ) {
        let end = self.position;
        if start == end {
            return;
        }
        self.announce(Announcement::Positions { input, end });
        // The tasks first skip the positions of other inputs, which would distort the timing of their next batch.
        self.outputs[input].advance(start).await;
        let own: &mut dyn Any = &mut *self.outputs[input];
        if let Some(edges) = own.downcast_mut::<InputEdges<T>>() {
            edges.segments.send(items, end).await;
            edges.rejects.send(rejects, end).await;
        }
    }

    /// Tells the tasks that follow an input that it is drained. The mark takes a position of its own.
    pub async fn mark_drained(&mut self, input: usize) {
        let origin = SegmentOrigin::new(self.position, input);
        self.position += 1;
        self.mark(Mark::Drained(origin)).await;
        self.announce(Announcement::Positions { input, end: self.position });
        self.outputs[input].advance(self.position).await;
    }

    /// Tells the windows of each input that has become idle, or is not idle any more.
    pub async fn mark_idle_inputs(&mut self, inputs: &[InputInfo]) {
        for (input, change) in self.idle.changes(inputs, &self.progress, Instant::now()) {
            self.mark(Mark::Writers(SegmentOrigin::new(self.position, input), Arc::new(change))).await;
        }
    }

    /// Sends a barrier, and returns what has to be called once its checkpoint is saved.
    pub async fn send_barrier(&mut self, barrier: Barrier) -> Vec<Callback> {
        self.mark(Mark::Barrier(barrier)).await;
        self.on_saved.as_mut().map(mem::take).unwrap_or_default()
    }
}

/// Looks for idle inputs until the run is stopped.
pub async fn announce_idle_inputs(shared: Arc<SharedRunState>, sequencer: SharedSequencer) -> Result<(), EarlyExit> {
    if !sequencer.lock().await.idle.is_needed() {
        return Ok(());
    }
    loop {
        sleep(IDLE_CHECK_INTERVAL).await;
        let mut sequencer = sequencer.lock().await;
        if shared.stopping.initialized() {
            return Ok(());
        }
        sequencer.mark_idle_inputs(&shared.inputs).await;
    }
}

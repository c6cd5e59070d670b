//! Runs a workflow through many checkpoints and crashes, on a paused clock.

use std::path::Path;
use std::sync::{Arc, Mutex};

use pipeline::Error;
use pipeline::records::Value;
use pipeline::stream::plugin::{About, Batch, InputPlugin, Supply};
use pipeline::stream::{Segment, Workflow};
use tokio::sync::oneshot;

use crate::support::*;

const CRASH: &str = "the test crashes here";

/// Decides where a workflow's inputs wait for a checkpoint, and where they crash. Without a seed they do neither.
#[derive(Clone)]
pub struct Crashes(Option<Arc<Mutex<u64>>>);

impl Crashes {
    /// Returns an input of these segments. It reads them one at a time, and fails the run at random places.
    pub fn input<T: Segment>(&self, segments: Vec<T>) -> impl InputPlugin<Segment = T> + use<T> {
        CrashingInput { segments, read: 0, crashes: self.clone(), checkpoint: None }
    }

    fn one_in(&self, count: u64) -> bool {
        self.0.as_ref().is_some_and(|state| {
            let mut state = state.lock().unwrap();
            *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (*state >> 33).is_multiple_of(count)
        })
    }
}

struct CrashingInput<T> {
    segments: Vec<T>,
    read: usize,
    crashes: Crashes,
    /// Ends when a checkpoint covers the last segment, if the input is to wait for that.
    checkpoint: Option<oneshot::Receiver<()>>,
}

impl<T: Segment> InputPlugin for CrashingInput<T> {
    type Segment = T;

    fn about(&self) -> About {
        About::new("a list").stored().resumable()
    }

    async fn open(&mut self, bookmark: Option<Value>) -> Result<(), Error> {
        self.read = bookmark.map_or(Ok(0), |read| read.to())?;
        Ok(())
    }

    async fn read(&mut self, batch: &mut Batch<T>) -> Result<Supply, Error> {
        if let Some(checkpoint) = self.checkpoint.take() {
            checkpoint.await?;
        }
        if self.crashes.one_in(20) {
            // The segments since the last checkpoint get the time to change the state and the outputs.
            tokio::time::sleep(ms(10)).await;
            return Err(CRASH.into());
        }
        let Some(segment) = self.segments.get(self.read) else { return Ok(Supply::Drained) };
        batch.push(segment.clone());
        self.read += 1;
        if self.crashes.one_in(4) {
            let (saved, checkpoint) = oneshot::channel();
            batch.on_acknowledged(move || saved.send(()).unwrap_or_default());
            self.checkpoint = Some(checkpoint);
        }
        Ok(Supply::More)
    }

    fn bookmark(&self) -> Value {
        self.read.into()
    }
}

/// Builds and runs the workflow again after each crash, until it completes. A crash saves nothing, just as a kill.
pub fn run_through_crashes(state: &Path, seed: Option<u64>, build: impl Fn(&Workflow, &Crashes)) {
    let crashes = Crashes(seed.map(|seed| Arc::new(Mutex::new(seed))));
    loop {
        let flow = Workflow::new("crashing").checkpoints(state);
        build(&flow, &crashes);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        match runtime.block_on(flow.run()) {
            Ok(_) => return,
            Err(error) => assert_has(&error, &[CRASH]),
        }
    }
}

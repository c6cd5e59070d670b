//! Watches pipelines: their counts, and a bounded record of their runs.

mod record;
mod recorder;
mod tally;
mod view;

use std::sync::Arc;

pub(super) use record::{Revealed, word};
use recorder::Recorder;
pub(super) use tally::{STATUSES, Tally};
pub(super) use view::routes;

use super::live::Feed;
use crate::core::lock;
use crate::{Description, Pipeline};

/// A pipeline on the dashboard.
pub(super) struct Watched {
    recorder: Arc<Recorder>,
    describe: Box<dyn Fn() -> Description + Send + Sync>,
}

impl Watched {
    pub fn attach<I: 'static>(pipeline: &Pipeline<I>, feed: Feed, revealed: Arc<Revealed>) -> Self {
        let (recorder, pipeline) = (Recorder::new(&pipeline.describe(), feed, revealed), pipeline.clone());
        pipeline.attach(&recorder);
        Self { recorder, describe: Box::new(move || pipeline.describe()) }
    }

    pub fn describe(&self) -> Description {
        (self.describe)()
    }

    /// Of its runs, and of each component's calls.
    pub fn tallies(&self) -> (Tally, Vec<Tally>) {
        let books = lock(&self.recorder.books);
        (books.runs.clone(), books.calls.clone())
    }
}

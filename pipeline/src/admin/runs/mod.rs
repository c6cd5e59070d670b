//! Watches pipelines: their counts, and a bounded record of their runs.

mod record;
mod recorder;
mod tally;
mod view;

use std::sync::{Arc, Weak};

pub(super) use record::{Revealed, word};
use recorder::Recorder;
pub(super) use tally::{STATUSES, Tally};
pub(super) use view::routes;

use super::live::Feed;
use crate::core::{Plan, lock};
use crate::{Description, Pipeline};

/// A pipeline on the dashboard.
pub(super) struct Watched {
    recorder: Arc<Recorder>,
    /// The dashboard only looks on. A handle would keep the pipeline's owner from closing it.
    plan: Weak<Plan>,
    /// What the dashboard shows once the pipeline has been dropped.
    last_description: Description,
}

impl Watched {
    pub fn attach<I: 'static>(pipeline: &Pipeline<I>, feed: Feed, revealed: Arc<Revealed>) -> Self {
        let mut last_description = pipeline.describe();
        for component in &mut last_description.components {
            component.circuit = None;
        }
        let recorder = Recorder::new(&last_description, feed, revealed);
        pipeline.attach(&recorder);
        Self { recorder, plan: pipeline.weak_plan(), last_description }
    }

    pub fn describe(&self) -> Description {
        match self.plan.upgrade() {
            Some(plan) => Description::of(&plan),
            None => self.last_description.clone(),
        }
    }

    /// Of its runs, and of each component's calls.
    pub fn tallies(&self) -> (Tally, Vec<Tally>) {
        let books = lock(&self.recorder.books);
        (books.runs.clone(), books.calls.clone())
    }
}

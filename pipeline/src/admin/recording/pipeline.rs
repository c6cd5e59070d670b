//! A pipeline on the dashboard. It attaches a recorder to each shard, and merges what they know when it is read.

use std::cmp::Reverse;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use serde::Serialize;

use super::bus::EventBus;
use super::history::{ListedRun, SLOW_RUN_RETENTION};
use super::log::RunLog;
use super::record::{RunRecord, RunSummary};
use super::recorder::{RecorderSettings, ShardRecorder};
use super::stats::PipelineStats;
use super::values::RevealedTypes;
use crate::admin::limits::{RUNS, SLOW_RUNS};
use crate::core::Plan;
use crate::core::base::SHARDS;
use crate::{Description, Pipeline};

/// A pipeline that the dashboard shows.
pub(in crate::admin) struct RecordedPipeline {
    shards: [Arc<ShardRecorder>; SHARDS],
    settings: Arc<RecorderSettings>,
    /// The reference is weak, because a handle would keep the pipeline's owner from closing it.
    plan: Weak<Plan>,
    /// What the dashboard shows once the pipeline has been dropped.
    last_description: Description,
}

/// The runs of one pipeline whose records are kept. A run can be in several lists.
#[derive(Serialize)]
pub(in crate::admin) struct RetainedRuns {
    recent: Vec<RunSummary>,
    failed: Vec<RunSummary>,
    slowest: Vec<RunSummary>,
}

impl RecordedPipeline {
    /// Starts to record the pipeline's runs. The recording ends when this value is dropped.
    pub fn attach<I, R>(pipeline: &Pipeline<I, R>, event_bus: EventBus, revealed_types: Arc<RevealedTypes>) -> Self {
        let mut last_description = pipeline.describe();
        let mut product_counts = Vec::new();
        for component in &mut last_description.components {
            // This copy is shown only after the pipeline is gone, when its circuit breakers have no state.
            component.circuit = None;
            product_counts.push(component.signature.products.len());
        }
        let pipeline_name = last_description.name.clone();
        let settings = Arc::new(RecorderSettings { pipeline_name, product_counts, event_bus, revealed_types });
        let reserved_numbers = Arc::<AtomicU64>::default();
        let shards = std::array::from_fn(|_| ShardRecorder::new(settings.clone(), reserved_numbers.clone()));
        pipeline.attach_by_shard(|shard| Arc::downgrade(&shards[shard]) as _);
        Self { shards, settings, plan: pipeline.weak_plan(), last_description }
    }

    /// Describes the pipeline, with the present state of its circuit breakers if it still exists.
    pub fn describe(&self) -> Description {
        match self.plan.upgrade() {
            Some(plan) => Description::of(&plan),
            None => self.last_description.clone(),
        }
    }

    /// Returns the statistics of all shards together.
    pub fn stats(&self) -> PipelineStats {
        let mut merged = PipelineStats::new(&self.settings.product_counts);
        for shard in &self.shards {
            // The statistics are copied first, so that no run waits while they are merged.
            let stats = shard.state().stats.clone();
            merged.merge(stats);
        }
        merged
    }

    /// Returns the recent, failed and slowest runs of all shards together.
    pub fn retained_runs(&self) -> RetainedRuns {
        let (mut recent, mut failed, mut slowest) = (Vec::new(), Vec::new(), Vec::new());
        for shard in &self.shards {
            let history = &shard.state().history;
            let summarized = |run: &ListedRun| (*run, history[run.key].summary());
            recent.extend(history.recent.iter().map(summarized));
            failed.extend(history.failed.iter().map(summarized));
            slowest.extend(history.slowest.iter().map(summarized));
        }
        // A shard forgets its old slow runs only when it has a run itself.
        if let Some(latest) = recent.iter().map(|(run, _)| run.listed_at).max() {
            slowest.retain(|(run, _)| latest < run.listed_at + SLOW_RUN_RETENTION);
        }
        RetainedRuns {
            recent: highest(recent, RUNS, |run| run.listed_at),
            failed: highest(failed, RUNS, |run| run.listed_at),
            slowest: highest(slowest, SLOW_RUNS, |run| run.elapsed),
        }
    }

    /// Returns the timeline of the run with this uid, if it is kept. Of the attempts of a job, which share their uid,
    /// this chooses the newest that has the given number and start.
    pub fn run(&self, uid: &str, number: Option<u64>, started_at: Option<i64>) -> Option<RunRecord> {
        let is_wanted =
            |log: &&RunLog| number.is_none_or(|id| id == log.id) && started_at.is_none_or(|at| at == log.started_at());
        let mut candidates = Vec::new();
        for shard in &self.shards {
            candidates.extend(
                shard.state().history.listed().filter(is_wanted).map(|log| (shard, log.id, log.start.tag.clone())),
            );
        }
        // The user's generator of uids must not run under a shard's lock.
        candidates.retain(|(_, _, tag)| tag.uid() == uid);
        let (shard, id, _) = candidates.into_iter().max_by_key(|(_, _, tag)| tag.started_at())?;
        shard.state().history.listed().find(|log| log.id == id).map(RunLog::record)
    }
}

/// Returns the summaries of the `count` runs that rank highest, in that order.
fn highest<Rank: Ord>(
    mut runs: Vec<(ListedRun, RunSummary)>,
    count: usize,
    rank: impl Fn(&ListedRun) -> Rank,
) -> Vec<RunSummary> {
    runs.sort_by_key(|(run, _)| Reverse(rank(run)));
    runs.into_iter().take(count).map(|(_, summary)| summary).collect()
}

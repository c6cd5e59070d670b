//! Follows a run while it goes on.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::summary::{Counts, Ending, Partition, Summary};
use crate::core::lock;
use crate::records::Time;
use crate::stream::connectors::Lag;
use crate::stream::model::{Provenance, Rejected, StreamError};

/// A workflow as it is drawn.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Diagram {
    /// For each task, its role and some lines about it.
    pub tasks: Vec<(&'static str, Vec<String>)>,
    pub links: Vec<Arrow>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub label: String,
    pub is_for_errors: bool,
}

/// A live view of a run.
#[derive(Debug, Clone, Default)]
pub struct Monitor(Arc<Mutex<Watched>>);

#[derive(Debug, Default)]
struct Watched {
    summary: Summary,
    diagram: Diagram,
    queues: Vec<Arc<AtomicU64>>,
    lags: Vec<Arc<Lag>>,
    /// The runs of this process's partitions, if there are several.
    parts: BTreeMap<u32, Monitor>,
    warned_at: BTreeMap<String, Instant>,
    /// Whether the program prints the summary's warnings itself.
    is_displayed: bool,
    whole: Weak<Mutex<Watched>>,
}

impl Monitor {
    /// The counts so far.
    pub fn summary(&self) -> Summary {
        let (lags, watched) = (BTreeMap::from_iter(self.lags()), lock(&self.0));
        let mut summary = watched.summary.clone();
        summary
            .tasks
            .iter_mut()
            .zip(&watched.queues)
            .for_each(|((_, counts), queue)| counts.queued = queue.load(Relaxed));
        for part in watched.parts.values().map(Self::summary) {
            summary.tasks.iter_mut().zip(&part.tasks).for_each(|((_, counts), (_, more))| counts.merge(more));
            summary.checkpoint = summary.checkpoint.into_iter().chain(part.checkpoint).min();
        }
        for partition in summary.partitions.iter_mut().filter(|partition| partition.is_own) {
            partition.lag = lags.get(&partition.number).copied().flatten();
        }
        summary
    }

    pub(crate) fn add_part(&self, partition: u32) -> Self {
        let part = Self(Arc::new(Watched { whole: Arc::downgrade(&self.0), ..Watched::default() }.into()));
        lock(&self.0).parts.insert(partition, part.clone());
        part
    }

    #[cfg(feature = "redis")]
    pub(crate) fn remove_part(&self, partition: u32) {
        lock(&self.0).parts.remove(&partition);
    }

    pub(crate) fn note_owners(&self, partitions: Vec<Partition>) {
        lock(&self.0).summary.partitions = partitions;
    }

    pub(crate) fn watch_lag(&self, lag: Arc<Lag>) {
        lock(&self.0).lags.push(lag);
    }

    /// Of all its inputs.
    pub(crate) fn lag(&self) -> Option<u64> {
        lock(&self.0).lags.iter().map(|lag| lag.get()).reduce(|sum, lag| Some(sum? + lag?))?
    }

    /// Of each partition that runs here.
    pub(crate) fn lags(&self) -> Vec<(u32, Option<u64>)> {
        let (own, watched) = (self.lag(), lock(&self.0));
        let parts = watched.parts.iter().map(|(&partition, part)| (partition, part.lag()));
        parts.chain((!watched.lags.is_empty()).then_some((0, own))).collect()
    }

    #[cfg(feature = "admin")]
    pub(crate) fn diagram(&self) -> Diagram {
        lock(&self.0).diagram.clone()
    }

    pub(crate) fn begin(&self, tasks: impl Iterator<Item = (String, Arc<AtomicU64>)>, diagram: Diagram) {
        let watched = &mut *lock(&self.0);
        (watched.summary.tasks, watched.queues) = tasks.map(|(name, queue)| ((name, Counts::default()), queue)).unzip();
        watched.diagram = diagram;
    }

    pub(crate) fn end(&self, result: Result<Ending, StreamError>) -> Result<Summary, StreamError> {
        match &result {
            Ok(ending) => lock(&self.0).summary.ending = Some(*ending),
            Err(error) => lock(&self.0).summary.error = Some(error.to_string()),
        }
        result.map(|_| self.summary())
    }

    pub(crate) fn count<T>(&self, task: usize, change: impl FnOnce(&mut Counts) -> T) -> T {
        change(&mut lock(&self.0).summary.tasks[task].1)
    }

    pub(crate) fn note_read(&self, task: usize, read: u64, unreadable: u64) {
        self.count(task, |counts| (counts.read, counts.unreadable) = (read, unreadable));
    }

    pub(crate) fn note_checkpoint(&self) {
        lock(&self.0).summary.checkpoint = Some(Time::now());
    }

    pub(crate) fn note_rejection(&self, Rejected { task, reason, at, .. }: &Rejected) {
        let what = at.as_ref().map_or("a segment".into(), Provenance::to_string);
        lock(&self.whole()).summary.last_rejection = Some(format!("task `{task}` rejected {what}: {reason}"));
    }

    fn whole(&self) -> Arc<Mutex<Watched>> {
        lock(&self.0).whole.upgrade().unwrap_or(self.0.clone())
    }

    /// Adds a warning to the summary, and logs it if the program has a `tracing` subscriber.
    pub(crate) fn warn(&self, warning: String) {
        if self.add_warning(&warning) {
            tracing::warn!(target: "pipeline", "{warning}");
        }
    }

    /// Like [`Self::warn`], but it falls back on stderr, so that an outage or a lost lease is never silent.
    pub(crate) fn alert(&self, trouble: String) {
        if lock(&self.whole()).is_displayed {
            self.warn(trouble);
        } else if self.add_warning(&trouble) {
            crate::core::warn(format_args!("{trouble}"));
        }
    }

    /// Says that the caller prints the summary's warnings as they come, so that none needs to go to stderr.
    #[cfg(feature = "cli")]
    pub(crate) fn note_displayed(&self) {
        lock(&self.0).is_displayed = true;
    }

    /// Returns false for a warning that has just been given, since each partition's run may say the same.
    fn add_warning(&self, warning: &str) -> bool {
        let whole = self.whole();
        let Watched { summary, warned_at, .. } = &mut *lock(&whole);
        warned_at.retain(|_, at| at.elapsed() < Duration::from_secs(10));
        let is_new = warned_at.len() < 100 && !warned_at.contains_key(warning);
        if is_new {
            warned_at.insert(warning.into(), Instant::now());
            summary.warnings.drain(..summary.warnings.len() / 100);
            summary.warnings.push(warning.into());
            summary.warning_count += 1;
        }
        is_new
    }
}

//! Follows a run while it goes on.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::diagram::Diagram;
use super::lag::Lag;
use super::summary::{Counts, Ending, Partition, Summary};
use crate::core::lock;
use crate::records::Time;
use crate::stream::model::{Provenance, Rejected, StreamError};

/// A warning is not repeated within this time, since each partition's run may say the same.
const WARNING_PERIOD: Duration = Duration::from_secs(10);
/// The most warnings that a summary keeps, and the most that are taken in one period.
const MAX_WARNINGS: usize = 100;

/// A live view of a run, from [`Workflow::monitor`](crate::stream::Workflow::monitor). Clones show the same run.
#[derive(Debug, Clone, Default)]
pub struct Monitor(Arc<Mutex<MonitorState>>);

/// What is known of a whole workflow, or of the run of one of its partitions.
#[derive(Debug, Default)]
struct MonitorState {
    summary: Summary,
    diagram: Diagram,
    /// For each task, how many segments wait for it.
    queue_lengths: Vec<Arc<AtomicU64>>,
    /// The lag of each input.
    lags: Vec<Arc<Lag>>,
    /// The monitors of this process's partitions, if the workflow has several.
    partitions: BTreeMap<u32, Monitor>,
    /// For a partition, the state of the whole workflow, which takes its warnings and rejections.
    parent: Weak<Mutex<MonitorState>>,
    /// When each recent warning was given.
    warned_at: BTreeMap<String, Instant>,
    /// The last rejection of each task that has had one.
    rejections: BTreeMap<String, LastRejection>,
    /// Whether the program prints the summary's warnings itself.
    is_displayed: bool,
}

/// When a task last rejected a segment, and why. The task's checkpoints keep this.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LastRejection {
    /// The milliseconds since the epoch.
    at: i64,
    text: String,
}

/// Marks a run as failed if it is dropped before it has [ended](Self::end).
pub(crate) struct RunGuard(Monitor);

impl RunGuard {
    /// Records how the run has ended, and returns its last summary or its error.
    pub fn end(self, result: Result<Ending, StreamError>) -> Result<Summary, StreamError> {
        match &result {
            Ok(ending) => lock(&self.0.0).summary.ending = Some(*ending),
            Err(error) => lock(&self.0.0).summary.error = Some(error.to_string()),
        }
        result.map(|_| self.0.summary())
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        let summary = &mut lock(&self.0.0).summary;
        if summary.ending.is_none() {
            summary.error.get_or_insert_with(|| "its run panicked, or was dropped before it had ended".into());
        }
    }
}

impl Monitor {
    /// Returns the run's counts and warnings so far, summed over the partitions that this process runs.
    pub fn summary(&self) -> Summary {
        let lags: BTreeMap<_, _> = self.lags().into_iter().collect();
        let state = lock(&self.0);
        let mut summary = state.summary.clone();
        for ((_, counts), queue_length) in summary.tasks.iter_mut().zip(&state.queue_lengths) {
            counts.queued = queue_length.load(Relaxed);
        }
        for partition in state.partitions.values().map(Self::summary) {
            for ((_, total), (_, counts)) in summary.tasks.iter_mut().zip(&partition.tasks) {
                total.merge(counts);
            }
            summary.checkpoint = [summary.checkpoint, partition.checkpoint].into_iter().flatten().min();
        }
        for partition in summary.partitions.iter_mut().filter(|partition| partition.is_own) {
            partition.lag = lags.get(&partition.number).copied().flatten();
        }
        summary
    }

    /// Creates the monitor of one partition's run, whose counts are added to this one's.
    pub(crate) fn add_partition(&self, partition: u32) -> Self {
        let state = MonitorState { parent: Arc::downgrade(&self.0), ..MonitorState::default() };
        let monitor = Self(Arc::new(Mutex::new(state)));
        lock(&self.0).partitions.insert(partition, monitor.clone());
        monitor
    }

    /// Forgets the counts of a partition that this process no longer runs.
    #[cfg(feature = "redis")]
    pub(crate) fn remove_partition(&self, partition: u32) {
        lock(&self.0).partitions.remove(&partition);
    }

    /// Records which process runs each partition.
    pub(crate) fn note_owners(&self, partitions: Vec<Partition>) {
        lock(&self.0).summary.partitions = partitions;
    }

    /// Adds an input's lag to that of the run.
    pub(crate) fn watch_lag(&self, lag: Arc<Lag>) {
        lock(&self.0).lags.push(lag);
    }

    /// Returns the sum of the lags of the run's inputs, if it has any and all are known.
    fn total_lag(&self) -> Option<u64> {
        let state = lock(&self.0);
        if state.lags.is_empty() { None } else { state.lags.iter().map(|lag| lag.get()).sum() }
    }

    /// Returns the lag of each partition that runs in this process.
    pub(crate) fn lags(&self) -> Vec<(u32, Option<u64>)> {
        let own_lag = self.total_lag();
        let state = lock(&self.0);
        let mut lags: Vec<_> =
            state.partitions.iter().map(|(&number, monitor)| (number, monitor.total_lag())).collect();
        if !state.lags.is_empty() {
            lags.push((0, own_lag));
        }
        lags
    }

    #[cfg(feature = "admin")]
    pub(crate) fn diagram(&self) -> Diagram {
        lock(&self.0).diagram.clone()
    }

    /// Starts to follow a run, given the name and the queue length of each task.
    pub(crate) fn begin(&self, tasks: impl Iterator<Item = (String, Arc<AtomicU64>)>, diagram: Diagram) {
        let (counts, queue_lengths) = tasks.map(|(name, length)| ((name, Counts::default()), length)).unzip();
        let mut state = lock(&self.0);
        state.summary.tasks = counts;
        state.queue_lengths = queue_lengths;
        state.diagram = diagram;
    }

    /// Returns the guard through which the run of a whole workflow reports its end.
    pub(crate) fn guard_run(&self) -> RunGuard {
        RunGuard(self.clone())
    }

    /// Reads or changes the counts of the task at this index.
    pub(crate) fn with_counts<T>(&self, task: usize, access: impl FnOnce(&mut Counts) -> T) -> T {
        access(&mut lock(&self.0).summary.tasks[task].1)
    }

    /// Records how many records an input task has read in all, and how many of those were no segments.
    pub(crate) fn note_read(&self, task: usize, read: u64, unreadable: u64) {
        self.with_counts(task, |counts| {
            counts.read = read;
            counts.unreadable = unreadable;
        });
    }

    pub(crate) fn note_checkpoint(&self) {
        lock(&self.0).summary.checkpoint = Some(Time::now());
    }

    pub(crate) fn note_rejection(&self, Rejected { task, reason, at, .. }: &Rejected) {
        let what = at.as_ref().map_or("a segment".into(), Provenance::to_string);
        let text = format!("task `{task}` rejected {what}: {reason}");
        let root = self.root();
        let state = &mut *lock(&root);
        state.summary.last_rejection = Some(text.clone());
        state.rejections.insert(task.clone(), LastRejection { at: Time::now().millis(), text });
    }

    pub(crate) fn last_rejection_of(&self, task: &str) -> Option<LastRejection> {
        lock(&self.root()).rejections.get(task).cloned()
    }

    /// Takes a task's rejection from a checkpoint. The summary shows it unless a later one is known.
    pub(crate) fn restore_rejection(&self, task: &str, saved: LastRejection) {
        let root = self.root();
        let state = &mut *lock(&root);
        if state.rejections.values().all(|known| known.at < saved.at) {
            state.summary.last_rejection = Some(saved.text.clone());
        }
        if state.rejections.get(task).is_none_or(|known| known.at < saved.at) {
            state.rejections.insert(task.to_owned(), saved);
        }
    }

    /// Returns the state of the whole workflow.
    fn root(&self) -> Arc<Mutex<MonitorState>> {
        lock(&self.0).parent.upgrade().unwrap_or_else(|| self.0.clone())
    }

    /// Adds a warning to the summary, and logs it if the program has a `tracing` subscriber.
    pub(crate) fn warn(&self, warning: String) {
        if self.add_warning(&warning) {
            tracing::warn!(target: "pipeline", "{warning}");
        }
    }

    /// Like [`Self::warn`], but it falls back on stderr, so that an outage or a lost lease is never silent.
    pub(crate) fn alert(&self, warning: String) {
        if lock(&self.root()).is_displayed {
            self.warn(warning);
        } else if self.add_warning(&warning) {
            crate::core::warn(format_args!("{warning}"));
        }
    }

    /// Says that the caller prints the summary's warnings as they come, so that none needs to go to stderr.
    #[cfg(feature = "cli")]
    pub(crate) fn note_displayed(&self) {
        lock(&self.0).is_displayed = true;
    }

    /// Adds a warning to the summary. Returns false if it has just been given, or too many others have.
    fn add_warning(&self, warning: &str) -> bool {
        let root = self.root();
        let MonitorState { summary, warned_at, .. } = &mut *lock(&root);
        warned_at.retain(|_, at| at.elapsed() < WARNING_PERIOD);
        if warned_at.len() >= MAX_WARNINGS || warned_at.contains_key(warning) {
            return false;
        }
        warned_at.insert(warning.into(), Instant::now());
        if summary.warnings.len() >= MAX_WARNINGS {
            summary.warnings.remove(0);
        }
        summary.warnings.push(warning.into());
        summary.warning_count += 1;
        true
    }
}

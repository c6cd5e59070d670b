//! Keeps the logs of one shard's runs: those in progress, and the recent, failed and slowest ones.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::time::Duration;

use tokio::time::Instant;

use super::log::{CallLogs, RunLog, RunStart};
use crate::admin::limits::{RUNS, SLOW_RUNS};

/// A slow run is forgotten after this time, or else one bad minute would hide all later slow runs.
pub(super) const SLOW_RUN_RETENTION: Duration = Duration::from_secs(600);
/// The most logs whose buffers are kept for later runs.
const SPARE_LOGS: usize = 64;

/// The place of a log in a [`RunHistory`]. It is valid for as long as the log has a holder.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct LogKey(usize);

/// A run in one of the lists.
#[derive(Clone, Copy)]
pub(super) struct ListedRun {
    pub key: LogKey,
    /// When the run was put on the list.
    pub listed_at: Instant,
    pub elapsed: Duration,
}

/// The logs of one shard's runs. A run can be in several lists.
#[derive(Default)]
pub(super) struct RunHistory {
    logs: LogStore,
    /// The newest run comes first.
    pub recent: VecDeque<ListedRun>,
    /// Failed runs have a list of their own, so that good runs do not push them out. The newest comes first.
    pub failed: VecDeque<ListedRun>,
    /// The slowest run comes first.
    pub slowest: Vec<ListedRun>,
    /// No run in `slowest` is too old before this time.
    next_expiry: Option<Instant>,
}

impl RunHistory {
    /// Opens the log of a run. The caller holds the log until it calls [`Self::release`].
    pub fn open(&mut self, id: u64, start: RunStart) -> LogKey {
        self.logs.insert(id, start)
    }

    pub fn release(&mut self, key: LogKey) {
        self.logs.release(key);
    }

    pub fn keep_recent(&mut self, run: ListedRun) {
        push_bounded(&mut self.recent, &mut self.logs, run);
    }

    /// Lists the run as failed. It is listed once, even if both the run and a background sink fail.
    pub fn keep_failed(&mut self, run: ListedRun) {
        if !self.failed.iter().any(|kept| kept.key == run.key) {
            push_bounded(&mut self.failed, &mut self.logs, run);
        }
    }

    /// Forgets the slow runs that are too old, and lists this run if it is among the slowest that remain.
    pub fn keep_if_slow(&mut self, run: ListedRun) {
        if self.next_expiry.is_none_or(|expiry| run.listed_at >= expiry) {
            for old in self.slowest.extract_if(.., |kept| run.listed_at >= kept.listed_at + SLOW_RUN_RETENTION) {
                self.logs.release(old.key);
            }
            let oldest = self.slowest.iter().map(|kept| kept.listed_at).fold(run.listed_at, Instant::min);
            self.next_expiry = Some(oldest + SLOW_RUN_RETENTION);
        }
        if let Some(fastest) = self.slowest.get(SLOW_RUNS - 1) {
            if fastest.elapsed >= run.elapsed {
                return;
            }
            self.logs.release(fastest.key);
            self.slowest.pop();
        }
        self.logs.hold(run.key);
        self.slowest.insert(self.slowest.partition_point(|kept| kept.elapsed >= run.elapsed), run);
    }

    /// Returns the logs of the listed runs. A run comes once for each list that it is in.
    pub fn listed(&self) -> impl Iterator<Item = &RunLog> {
        self.recent.iter().chain(&self.failed).chain(&self.slowest).map(|run| &self[run.key])
    }
}

/// Puts the run at the front of the list, and drops the oldest run if the list is full.
fn push_bounded(list: &mut VecDeque<ListedRun>, logs: &mut LogStore, run: ListedRun) {
    if list.len() == RUNS
        && let Some(oldest) = list.pop_back()
    {
        logs.release(oldest.key);
    }
    logs.hold(run.key);
    list.push_front(run);
}

impl Index<LogKey> for RunHistory {
    type Output = RunLog;

    fn index(&self, key: LogKey) -> &RunLog {
        &self.logs.slots[key.0].as_ref().expect("a key is used only while its log is held").log
    }
}

impl IndexMut<LogKey> for RunHistory {
    fn index_mut(&mut self, key: LogKey) -> &mut RunLog {
        &mut self.logs.held(key).log
    }
}

/// Owns the logs, and counts the holders of each. That way one lock covers a shard's logs, lists and statistics.
#[derive(Default)]
struct LogStore {
    slots: Vec<Option<Box<HeldLog>>>,
    /// The slots whose logs have no holder, and wait to be used again.
    spare: Vec<LogKey>,
    /// The slots that are `None`.
    vacant: Vec<LogKey>,
}

struct HeldLog {
    log: RunLog,
    /// The number of lists that the run is in, and one more while the run or its background sinks are in progress.
    holders: u8,
}

impl LogStore {
    /// Starts a log that has one holder.
    fn insert(&mut self, id: u64, start: RunStart) -> LogKey {
        if let Some(key) = self.spare.pop() {
            let HeldLog { log, holders } = self.held(key);
            *holders = 1;
            log.id = id;
            log.start = start;
            log.span = None;
            log.calls.clear();
            return key;
        }
        let key = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(None);
            LogKey(self.slots.len() - 1)
        });
        let log = RunLog { id, start, span: None, calls: CallLogs::default() };
        self.slots[key.0] = Some(Box::new(HeldLog { log, holders: 1 }));
        key
    }

    fn hold(&mut self, key: LogKey) {
        self.held(key).holders += 1;
    }

    fn release(&mut self, key: LogKey) {
        let held = self.held(key);
        held.holders -= 1;
        if held.holders > 0 {
            return;
        }
        if self.spare.len() < SPARE_LOGS {
            self.spare.push(key);
        } else {
            self.slots[key.0] = None;
            self.vacant.push(key);
        }
    }

    fn held(&mut self, key: LogKey) -> &mut HeldLog {
        self.slots[key.0].as_mut().expect("a key is used only while its log is held")
    }
}

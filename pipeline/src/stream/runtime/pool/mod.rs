//! A task's peers: starting them, calling their hooks and ticks, and handling their failures.
//!
//! Each task has one [`WorkerPool`]. Whoever has work for the task asks the pool for its ready peers, and locks a
//! [`Peer`] for the length of that work. An error goes back to the pool, which schedules a restart or fails the run.
//! Those decisions are in `status`.
//!
//! Terms:
//! - A *peer* is one concurrent instance of a task's function. A *flux policy* says what a grouped task does when it
//!   loses a peer.
//! - A *lifecycle* is a set of *hooks* that each peer calls around its work. A *tick* is one periodic call of the
//!   task's interval function.
//! - A *segment* is one value that flows through a workflow. Its *origin* names the input segment that it came of. A
//!   *dead letter* is a segment that a task has rejected, with the reason.
//! - A *grouped* task sends all segments that have the same key to the same peer.
//! - A task's *restart test* is the user's `restart_if` function, which says whether a peer may start again after an
//!   error.

mod status;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use status::{PeerStatus, PeerStatuses, PoolReadiness};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};

use super::context::{EarlyExit, SharedRunState};
use crate::core::{catch, catch_async, later, lock};
use crate::records::Value;
use crate::stream::graph::{PeerPolicy, TaskSpec, Ticker};
use crate::stream::model::{Item, Rejected, Segment, SegmentOrigin, StreamError};
use crate::stream::operators::Hook;
use crate::{Context, Error};

/// The peers of one task.
pub struct WorkerPool {
    /// The task's index.
    pub task: usize,
    /// The task's name.
    pub name: Arc<str>,
    pub shared: Arc<SharedRunState>,
    pub policy: PeerPolicy,
    /// The context that each peer starts with.
    pub context: Context,
    peers: Box<[Mutex<Peer>]>,
    /// The statuses have a lock of their own, so that reading one does not wait for that peer's work.
    statuses: std::sync::Mutex<PeerStatuses>,
}

/// One of the places in which a task works on a segment.
pub struct Peer {
    index: usize,
    pub context: Context,
    /// The peer's next tick, while the peer is up.
    next_tick: Option<NextTick>,
    /// The indexes of the lifecycles whose `after_task_stop` has yet to be called.
    unstopped_lifecycles: Range<usize>,
    phase: BatchPhase,
}

/// When a peer next ticks, and with which context.
struct NextTick {
    /// The peer's context as it was when the peer had started.
    context: Context,
    due: Instant,
}

/// Where a peer is in the cycle of its batch hooks.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum BatchPhase {
    BetweenBatches,
    Reading,
    Working,
}

impl WorkerPool {
    /// Creates the pool of the task at this index. No peer is started yet.
    pub fn new(task: usize, spec: &TaskSpec, shared: Arc<SharedRunState>) -> Self {
        let new_peer = |index| {
            Mutex::new(Peer {
                index,
                context: Context::new(),
                next_tick: None,
                unstopped_lifecycles: 0..0,
                phase: BatchPhase::BetweenBatches,
            })
        };
        let flux = spec.group.is_some().then(|| spec.flux.unwrap_or_default());
        Self {
            task,
            name: spec.name.as_str().into(),
            shared,
            policy: spec.policy.clone(),
            context: Context::new().with("task", spec.name.clone()),
            peers: (0..spec.peers().max).map(new_peer).collect(),
            statuses: PeerStatuses::new(spec.peers(), flux, Instant::now()).into(),
        }
    }

    /// Returns the most peers that the task can have.
    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// Whether the task has any lifecycle.
    pub fn has_hooks(&self) -> bool {
        !self.policy.lifecycles.is_empty()
    }

    fn status(&self, index: usize) -> PeerStatus {
        lock(&self.statuses).peers[index]
    }

    fn set_status(&self, index: usize, status: PeerStatus) {
        lock(&self.statuses).peers[index] = status;
    }

    /// Locks a peer. Returns `None` if it has failed since [`Self::ready_peers`] listed it.
    pub async fn lock_peer(&self, index: usize) -> Option<MutexGuard<'_, Peer>> {
        let peer = self.peers[index].lock().await;
        (self.status(index) == PeerStatus::Up).then_some(peer)
    }

    /// Starts the peers that are due, waits until the task has those that it needs, and returns their indexes.
    pub async fn ready_peers(&self) -> Result<Vec<usize>, EarlyExit> {
        loop {
            for index in 0..self.size() {
                self.start_if_due(index).await?;
            }
            let next_start = match lock(&self.statuses).readiness() {
                PoolReadiness::Ready(peers) => return Ok(peers),
                PoolReadiness::WaitUntil(time) => time,
                PoolReadiness::Exhausted => return Err(EarlyExit::Abandoned),
            };
            tokio::select! {
                () = sleep_until(next_start) => {}
                _ = self.shared.stopping.wait() => {}
            }
            if self.shared.stopping.initialized() {
                return Err(EarlyExit::Stopped);
            }
        }
    }

    /// Locks the ready peer that `hash` selects, for work that is no part of a batch.
    pub async fn lock_any_peer(&self, hash: u64) -> Result<MutexGuard<'_, Peer>, EarlyExit> {
        loop {
            let ready = self.ready_peers().await?;
            if let Some(peer) = self.lock_peer(ready[hash as usize % ready.len()]).await {
                return Ok(peer);
            }
        }
    }

    /// Starts a peer that is down, if its pause has ended.
    async fn start_if_due(&self, index: usize) -> Result<(), EarlyExit> {
        let is_due = || matches!(self.status(index), PeerStatus::Down { until } if until <= Instant::now());
        if !is_due() {
            return Ok(());
        }
        let mut peer = self.peers[index].lock().await;
        // Another caller may have started the peer while this one waited for the lock.
        if !is_due() {
            return Ok(());
        }
        match self.start_peer(&mut peer).await {
            Ok(status) => self.set_status(index, status),
            Err(error) => self.fail_peer(&mut peer, error, None).await?,
        }
        Ok(())
    }

    /// Calls the start hooks, and returns the peer's new status.
    async fn start_peer(&self, peer: &mut Peer) -> Result<PeerStatus, Error> {
        peer.context = self.context.clone().with("peer", peer.index);
        if !self.call_hook(peer, Hook::StartTask).await? {
            return Ok(PeerStatus::Down { until: later(Instant::now(), self.shared.config.join_failure_back_off) });
        }
        peer.unstopped_lifecycles = 0..self.policy.lifecycles.len();
        self.call_hook(peer, Hook::BeforeTaskStart).await?;
        let pause = self.policy.tick.as_ref().map_or(Duration::ZERO, |ticker| ticker.pause);
        peer.next_tick = Some(NextTick { context: peer.context.clone(), due: later(Instant::now(), pause) });
        Ok(PeerStatus::Up)
    }

    /// Calls a hook of each lifecycle, and returns whether all agree. Only `start_task` can disagree.
    async fn call_hook(&self, peer: &mut Peer, hook: Hook) -> Result<bool, Error> {
        for lifecycle in &self.policy.lifecycles {
            if !catch_async(lifecycle.call(hook, &mut peer.context)).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Calls a hook on the first ready peer. An error fails that peer.
    pub async fn call_hook_once(&self, hook: Hook) -> Result<(), EarlyExit> {
        let mut peer = self.lock_any_peer(0).await?;
        match self.call_hook(&mut peer, hook).await {
            Ok(_) => Ok(()),
            Err(error) => self.fail_peer(&mut peer, error, None).await,
        }
    }

    /// Calls the batch hooks that lie between the peer's phase and `target`.
    pub async fn advance_peer(&self, peer: &mut Peer, target: BatchPhase) -> Result<(), Error> {
        while peer.phase != target {
            let (hook, next_phase) = match peer.phase {
                BatchPhase::BetweenBatches => (Hook::BeforeBatch, BatchPhase::Reading),
                BatchPhase::Reading => (Hook::AfterReadBatch, BatchPhase::Working),
                BatchPhase::Working => (Hook::AfterBatch, BatchPhase::BetweenBatches),
            };
            peer.phase = next_phase;
            self.call_hook(peer, hook).await?;
        }
        Ok(())
    }

    /// Calls [`Self::advance_peer`] for each peer that is up and has come at least as far as `from`.
    pub async fn advance_peers(&self, from: BatchPhase, target: BatchPhase) -> Result<(), EarlyExit> {
        if !self.has_hooks() {
            return Ok(());
        }
        for index in 0..self.size() {
            if let Some(mut peer) = self.lock_peer(index).await
                && peer.phase >= from
                && let Err(error) = self.advance_peer(&mut peer, target).await
            {
                self.fail_peer(&mut peer, error, None).await?;
            }
        }
        Ok(())
    }

    /// Stops a peer that has failed. That ends the run, unless the task's restart test and flux policy let it go on.
    pub async fn fail_peer(
        &self,
        peer: &mut Peer,
        error: Error,
        origin: Option<SegmentOrigin>,
    ) -> Result<(), EarlyExit> {
        let may_restart =
            self.policy.restarts_if.as_ref().is_some_and(|test| catch(|| Ok(test(&error))).unwrap_or(false));
        let restart_at = later(Instant::now(), self.shared.config.retry_start_interval);
        if !lock(&self.statuses).note_failure(peer.index, may_restart, restart_at) {
            // The supervisor stops the peers, where no other failure can cut their hooks short.
            return Err(self.failure(error, origin));
        }
        let stopped = self.stop_peer(peer).await;
        self.shared.monitor.with_counts(self.task, |counts| counts.lost_peers += 1);
        let warn = |error| self.shared.monitor.warn(format!("task `{}` lost a peer: {error}", self.name));
        warn(error);
        if let Err(error) = stopped {
            warn(error);
        }
        Ok(())
    }

    /// Calls `after_task_stop` on every lifecycle, even if some fail, and returns the first error.
    async fn stop_peer(&self, peer: &mut Peer) -> Result<(), Error> {
        peer.phase = BatchPhase::BetweenBatches;
        peer.next_tick = None;
        let mut result = Ok(());
        for index in peer.unstopped_lifecycles.by_ref() {
            let called = catch_async(self.policy.lifecycles[index].call(Hook::AfterTaskStop, &mut peer.context)).await;
            result = result.and(called.map(drop));
        }
        result
    }

    /// Stops all peers for good.
    pub async fn stop(&self) -> Result<(), EarlyExit> {
        let mut result = Ok(());
        for peer in &self.peers {
            let mut peer = peer.lock().await;
            self.set_status(peer.index, PeerStatus::Gone);
            result = result.and(self.stop_peer(&mut peer).await);
        }
        result.map_err(|error| self.failure(error, None))
    }

    /// Calls the task's interval function on each peer, until all peers are gone.
    pub async fn run_ticks(self: Arc<Self>) -> Result<(), EarlyExit> {
        if let Some(ticker) = &self.policy.tick {
            try_join_all((0..self.size()).map(|index| self.run_ticks_of_peer(index, ticker))).await?;
        }
        Ok(())
    }

    /// Runs one peer's ticks. A tick holds the peer's lock, so it never overlaps the task's function.
    async fn run_ticks_of_peer(&self, index: usize, ticker: &Ticker) -> Result<(), EarlyExit> {
        while self.status(index) != PeerStatus::Gone {
            self.start_if_due(index).await?;
            let mut wake_at = later(Instant::now(), ticker.pause);
            if let Some(mut peer) = self.lock_peer(index).await
                && let Some(tick) = &mut peer.next_tick
            {
                let mut result = Ok(());
                if tick.due <= Instant::now() {
                    result = catch_async((ticker.call)(tick.context.clone())).await;
                    tick.due = later(Instant::now(), ticker.pause);
                }
                wake_at = tick.due;
                if let Err(error) = result {
                    self.fail_peer(&mut peer, error, None).await?;
                }
            }
            sleep_until(wake_at).await;
        }
        Ok(())
    }

    /// Builds the error with which this task fails the run. `origin` is the segment that caused it, if that is known.
    pub fn failure(&self, error: Error, origin: Option<SegmentOrigin>) -> EarlyExit {
        let at = origin.and_then(|origin| self.shared.locate(origin));
        StreamError::Failed { task: self.name.to_string(), at, error }.into()
    }

    /// Builds the dead letter for a record that this task rejects. Fails if the task has nowhere to send it.
    pub fn reject(
        &self,
        origin: Option<SegmentOrigin>,
        segment: Value,
        reason: String,
    ) -> Result<Item<Rejected>, EarlyExit> {
        let at = origin.and_then(|origin| self.shared.locate(origin));
        let rejected = Rejected { task: self.name.to_string(), reason, at, segment };
        if !self.shared.has_dead_letters[self.task] {
            return Err(StreamError::Rejected(Box::new(rejected)).into());
        }
        self.shared.monitor.note_rejection(&rejected);
        Ok(Item { origin: origin.unwrap_or_default(), value: rejected })
    }
}

/// Converts a segment to the JSON that its dead letter holds.
pub fn dead_letter_json(segment: &impl Segment) -> Value {
    Value::of(segment).unwrap_or_else(|error| format!("a segment that cannot be written as JSON: {error}").into())
}

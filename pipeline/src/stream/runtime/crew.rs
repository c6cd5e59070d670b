//! A task's peers: starting them, their hooks and ticks, and what follows when one fails.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, select, try_join_all};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep_until};

use super::{Halt, Shared};
use crate::core::{catch, catch_async, later};
use crate::records::Value;
use crate::stream::model::{FluxPolicy, Item, Origin, Rejected, StreamError};
use crate::stream::operators::{DynLifecycle, Hook};
use crate::{Context, Error};

pub type RestartTest = Arc<dyn Fn(&Error) -> bool + Send + Sync>;
pub type Tick = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<(), Error>> + Send + Sync>;

/// What a workflow says of a task's peers.
#[derive(Clone, Default)]
pub struct Policy {
    pub lifecycles: Vec<Arc<dyn DynLifecycle>>,
    pub restarts_if: Option<RestartTest>,
    pub tick: Option<(Duration, Tick)>,
    /// `None` unless the task is grouped.
    pub flux: Option<FluxPolicy>,
}

pub struct WorkerPool {
    pub task: usize,
    pub name: Arc<str>,
    pub shared: Arc<Shared>,
    pub policy: Policy,
    /// What each peer's starts as.
    pub context: Context,
    least: usize,
    peers: Box<[Mutex<Peer>]>,
    /// Each peer's, apart from it, so that looking does not wait for its work.
    states: std::sync::Mutex<States>,
}

struct States {
    of_peers: Vec<State>,
    has_started: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Down { until: Instant },
    Up,
    Gone,
}

pub struct Peer {
    index: usize,
    pub context: Context,
    /// Its context as it started, and when it next ticks.
    started: Option<(Context, Instant)>,
    /// The lifecycles that owe it an `after_task_stop`.
    owed: Range<usize>,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    BetweenBatches,
    Reading,
    Working,
}

impl WorkerPool {
    pub fn new(task: usize, name: Arc<str>, [least, most]: [usize; 2], policy: Policy, shared: Arc<Shared>) -> Self {
        let peer = |index| {
            Peer { index, context: Context::new(), started: None, owed: 0..0, stage: Stage::BetweenBatches }.into()
        };
        let states = States { of_peers: vec![State::Down { until: Instant::now() }; most], has_started: false }.into();
        Self {
            context: Context::new().with("task", name.to_string()),
            task,
            name,
            shared,
            policy,
            least,
            peers: (0..most).map(peer).collect(),
            states,
        }
    }

    pub fn len(&self) -> usize {
        self.peers.len()
    }

    pub fn has_hooks(&self) -> bool {
        !self.policy.lifecycles.is_empty()
    }

    fn states(&self) -> std::sync::MutexGuard<'_, States> {
        crate::core::lock(&self.states)
    }

    /// The peer, unless it has failed since it was mustered.
    pub async fn peer(&self, index: usize) -> Option<MutexGuard<'_, Peer>> {
        let peer = self.peers[index].lock().await;
        (self.states().of_peers[index] == State::Up).then_some(peer)
    }

    /// Waits until the task has the peers that it needs, and gives them.
    pub async fn muster(&self) -> Result<Vec<usize>, Halt> {
        loop {
            for index in 0..self.len() {
                self.start_if_due(index).await?;
            }
            let next_start = {
                let States { of_peers, has_started } = &mut *self.states();
                let up = Vec::from_iter((0..of_peers.len()).filter(|&index| of_peers[index] == State::Up));
                let down = of_peers
                    .iter()
                    .filter_map(|state| if let State::Down { until } = state { Some(*until) } else { None });
                let (next_start, is_grouped) = (down.min(), self.policy.flux.is_some());
                let is_enough = if *has_started {
                    !(up.is_empty() || is_grouped && next_start.is_some())
                } else {
                    up.len() >= self.least
                };
                if is_enough {
                    of_peers
                        .iter_mut()
                        .filter(|state| is_grouped && **state != State::Up)
                        .for_each(|state| *state = State::Gone);
                    *has_started = true;
                    return Ok(up);
                }
                next_start
            };
            // None are left only if the task has been stopped, or has failed.
            let (pause, stop) = (sleep_until(next_start.ok_or(Halt::Abandoned)?), self.shared.stopping.wait());
            select(std::pin::pin!(pause), std::pin::pin!(stop)).await;
            if self.shared.stopping.initialized() {
                return Err(Halt::Stopped);
            }
        }
    }

    /// One peer, ready for work that is no part of a batch.
    pub async fn any(&self, hash: u64) -> Result<MutexGuard<'_, Peer>, Halt> {
        loop {
            let up = self.muster().await?;
            if let Some(peer) = self.peer(up[hash as usize % up.len()]).await {
                return Ok(peer);
            }
        }
    }

    async fn start_if_due(&self, index: usize) -> Result<(), Halt> {
        let is_due = || matches!(self.states().of_peers[index], State::Down { until } if until <= Instant::now());
        if !is_due() {
            return Ok(());
        }
        let peer = &mut *self.peers[index].lock().await;
        if !is_due() {
            return Ok(());
        }
        peer.context = self.context.clone().with("peer", index);
        let starting = async {
            if !self.call(peer, Hook::StartTask).await? {
                return Ok(State::Down { until: later(Instant::now(), self.shared.config.join_failure_back_off) });
            }
            peer.owed = 0..self.policy.lifecycles.len();
            self.call(peer, Hook::BeforeTaskStart).await?;
            peer.started = Some((peer.context.clone(), self.next_tick()));
            Ok(State::Up)
        };
        match starting.await {
            Ok(state) => self.states().of_peers[index] = state,
            Err(error) => self.lose(peer, error, None).await?,
        }
        Ok(())
    }

    /// Whether all lifecycles agree, which only `start_task` can deny.
    async fn call(&self, peer: &mut Peer, hook: Hook) -> Result<bool, Error> {
        for lifecycle in &self.policy.lifecycles {
            if !catch_async(lifecycle.call(hook, &mut peer.context)).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Calls the batch hooks that bring the peer to this stage.
    pub async fn bring(&self, peer: &mut Peer, stage: Stage) -> Result<(), Error> {
        while peer.stage != stage {
            let hook;
            (hook, peer.stage) = match peer.stage {
                Stage::BetweenBatches => (Hook::BeforeBatch, Stage::Reading),
                Stage::Reading => (Hook::AfterReadBatch, Stage::Working),
                Stage::Working => (Hook::AfterBatch, Stage::BetweenBatches),
            };
            self.call(peer, hook).await?;
        }
        Ok(())
    }

    /// Likewise for the peers that are up and have come as far as `from`.
    pub async fn bring_all(&self, from: Stage, stage: Stage) -> Result<(), Halt> {
        for index in (0..self.len()).take_while(|_| self.has_hooks()) {
            if let Some(mut peer) = self.peer(index).await
                && peer.stage >= from
                && let Err(error) = self.bring(&mut peer, stage).await
            {
                self.lose(&mut peer, error, None).await?;
            }
        }
        Ok(())
    }

    pub async fn tell_one(&self, hook: Hook) -> Result<(), Halt> {
        let mut peer = self.any(0).await?;
        match self.call(&mut peer, hook).await {
            Ok(_) => Ok(()),
            Err(error) => self.lose(&mut peer, error, None).await,
        }
    }

    /// Stops a peer that has failed. That ends the run, unless the task may go on.
    pub async fn lose(&self, peer: &mut Peer, error: Error, origin: Option<Origin>) -> Result<(), Halt> {
        let is_approved =
            self.policy.restarts_if.as_ref().is_some_and(|test| catch(|| Ok(test(&error))).unwrap_or(false));
        let goes_on = {
            let states = &mut self.states().of_peers;
            states[peer.index] = match self.policy.flux {
                None | Some(FluxPolicy::Recover) if is_approved => {
                    State::Down { until: later(Instant::now(), self.shared.config.retry_start_interval) }
                }
                _ => State::Gone,
            };
            is_approved
                && self.policy.flux != Some(FluxPolicy::Kill)
                && states.iter().any(|&state| state != State::Gone)
        };
        if !goes_on {
            // The supervisor stops the peers, where no other failure can cut their hooks short.
            return Err(self.failure(error, origin));
        }
        let stopped = self.stop_peer(peer).await;
        self.shared.monitor.count(self.task, |counts| counts.lost_peers += 1);
        for error in [error].into_iter().chain(stopped.err()) {
            self.shared.monitor.warn(format!("task `{}` lost a peer: {error}", self.name));
        }
        Ok(())
    }

    /// Every lifecycle gets its hook, whatever the others do.
    async fn stop_peer(&self, peer: &mut Peer) -> Result<(), Error> {
        let mut result = Ok(());
        (peer.stage, peer.started) = (Stage::BetweenBatches, None);
        while let Some(lifecycle) = peer.owed.next().map(|index| &self.policy.lifecycles[index]) {
            result = result.and(catch_async(lifecycle.call(Hook::AfterTaskStop, &mut peer.context)).await.map(drop));
        }
        result
    }

    pub async fn stop(&self) -> Result<(), Halt> {
        let mut result = Ok(());
        for peer in &self.peers {
            let peer = &mut *peer.lock().await;
            self.states().of_peers[peer.index] = State::Gone;
            result = result.and(self.stop_peer(peer).await);
        }
        result.map_err(|error| self.failure(error, None))
    }

    fn next_tick(&self) -> Instant {
        later(Instant::now(), self.policy.tick.as_ref().map_or(Duration::ZERO, |(period, _)| *period))
    }

    /// Ends when all peers are gone. A tick holds its peer, so it never overlaps the function.
    pub async fn tick(self: Arc<Self>) -> Result<(), Halt> {
        let Some((period, tick)) = &self.policy.tick else { return Ok(()) };
        let crew = &*self;
        let tick_one = |index: usize| async move {
            while crew.states().of_peers[index] != State::Gone {
                crew.start_if_due(index).await?;
                let mut next = later(Instant::now(), *period);
                if let Some(mut peer) = crew.peer(index).await
                    && let Some((context, due)) = &mut peer.started
                {
                    let ticked =
                        if *due <= Instant::now() { Some(catch_async(tick(context.clone())).await) } else { None };
                    *due = if ticked.is_some() { crew.next_tick() } else { *due };
                    next = *due;
                    if let Some(Err(error)) = ticked {
                        crew.lose(&mut peer, error, None).await?;
                    }
                }
                sleep_until(next).await;
            }
            Ok(())
        };
        try_join_all((0..self.len()).map(tick_one)).await.map(drop)
    }

    pub fn failure(&self, error: Error, origin: Option<Origin>) -> Halt {
        let at = origin.and_then(|origin| self.shared.locate(origin));
        StreamError::Failed { task: self.name.to_string(), at, error }.into()
    }

    /// Fails unless there is a dead-letter output for it.
    pub fn reject(&self, origin: Option<Origin>, segment: Value, reason: String) -> Result<Item<Rejected>, Halt> {
        let at = origin.and_then(|origin| self.shared.locate(origin));
        let rejected = Rejected { task: self.name.to_string(), reason, at, segment };
        if self.shared.has_dead_letters[self.task] {
            self.shared.monitor.note_rejection(&rejected);
            Ok(Item { origin: origin.unwrap_or_default(), value: rejected })
        } else {
            Err(StreamError::Rejected(rejected.into()).into())
        }
    }
}

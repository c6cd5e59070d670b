//! Counts the work in flight, so that `close` can wait for it.
//!
//! A single counter would have every thread write to one cache line on every run. So the count is split into shards,
//! and each thread uses its own. A shard also holds its own counted reference to the plan and its own list of attached
//! observers, for the same reason.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, PoisonError, RwLock, Weak};
use std::{fmt, iter};

use crate::core::base::{SHARDS, join_with_commas, thread_shard};
use crate::core::execute::plan::Plan;
use crate::core::execute::run::Observer;

/// What a run adds to a shard's count. Runs are counted in the low half of the word.
const RUN: u64 = 1;
/// What work that was split off a run adds to a shard's count. It is counted in the high half of the word.
const FORK: u64 = 1 << 32;

/// What all handles on one pipeline share: its plan, and the count of its work in flight.
pub(crate) struct SharedPipeline {
    pub plan: Arc<Plan>,
    /// How many [`Ownership`](super::Ownership)s keep the pipeline open.
    pub owners: AtomicUsize,
    shards: [Arc<CounterShard>; SHARDS],
}

/// One shard of the count. It is aligned so that no two shards share a cache line.
#[repr(align(128))]
struct CounterShard {
    plan: Arc<Plan>,
    /// The sum of the weights of this shard's guards.
    guards: AtomicU64,
    /// The number of outstanding calls of each component, by position. It only serves to say what is unfinished.
    calls: Box<[AtomicUsize]>,
    /// The observers that were attached after `build()`. Until there is one, a run only checks whether this is set, and
    /// takes no lock.
    attached: OnceLock<RwLock<Vec<Weak<dyn Observer>>>>,
}

/// Counts one run, or one piece of work that was split off a run, as in flight. It keeps `close` waiting until it is
/// dropped.
pub(crate) struct InFlightGuard {
    shard: Arc<CounterShard>,
    /// Either [`RUN`] or [`FORK`], or 0 for a guard that only borrows the count of another.
    weight: u64,
    position: Option<usize>,
    /// The guard on the pipeline in which this run is nested.
    outer: Option<Arc<InFlightGuard>>,
}

impl SharedPipeline {
    pub fn new(plan: Plan) -> Self {
        let plan = Arc::new(plan);
        let shard = |_| {
            let calls = plan.nodes.iter().map(|_| AtomicUsize::new(0)).collect();
            Arc::new(CounterShard { plan: plan.clone(), guards: AtomicU64::new(0), calls, attached: OnceLock::new() })
        };
        Self { shards: std::array::from_fn(shard), owners: AtomicUsize::new(0), plan }
    }

    /// Counts a new run. The caller must check afterwards whether the pipeline is closed: in that order, either the run
    /// sees the closing or `close` sees the run.
    #[inline]
    pub fn enter(&self) -> InFlightGuard {
        InFlightGuard::new(&self.shards[thread_shard()], RUN, None, None)
    }

    /// Attaches an observer to each shard. `observer_of` is given the shard's number.
    pub fn attach(&self, observer_of: impl Fn(usize) -> Weak<dyn Observer>) {
        for (number, shard) in self.shards.iter().enumerate() {
            let mut attached =
                shard.attached.get_or_init(RwLock::default).write().unwrap_or_else(PoisonError::into_inner);
            attached.retain(|observer| observer.strong_count() > 0);
            attached.push(observer_of(number));
        }
    }

    /// Returns whether no work is in flight.
    pub fn is_idle(&self) -> bool {
        self.shards.iter().all(|shard| shard.guards.load(SeqCst) == 0)
    }

    /// Describes the work that is still in flight.
    pub fn unfinished(&self) -> Unfinished {
        let runs = self.shards.iter().map(|shard| (shard.guards.load(SeqCst) % FORK) as usize).sum();
        let mut calls = Vec::new();
        for (position, component) in self.plan.layout.components.iter().enumerate() {
            let count: usize = self.shards.iter().map(|shard| shard.calls[position].load(Relaxed)).sum();
            if count > 0 {
                calls.push((component.id.to_string(), count));
            }
        }
        Unfinished { runs, calls, on_close: false }
    }
}

impl InFlightGuard {
    #[inline]
    fn new(shard: &Arc<CounterShard>, weight: u64, position: Option<usize>, outer: Option<Arc<InFlightGuard>>) -> Self {
        if weight > 0 {
            shard.guards.fetch_add(weight, SeqCst);
        }
        if let Some(position) = position {
            shard.calls[position].fetch_add(1, Relaxed);
        }
        Self { shard: shard.clone(), weight, position, outer }
    }

    /// Returns a guard for work that may outlast this one. If that work is one call, `position` names its component.
    pub fn fork(&self, position: Option<usize>) -> Self {
        Self::new(&self.shard, FORK, position, self.outer.clone())
    }

    /// Returns a guard that does not keep `close` waiting, for work that another guard already covers.
    #[inline]
    pub fn uncounted(&self) -> Self {
        Self::new(&self.shard, 0, None, self.outer.clone())
    }

    /// Returns a guard that only lets `close` name the component at `position` as unfinished.
    pub fn name_call(&self, position: usize) -> Self {
        Self::new(&self.shard, 0, Some(position), None)
    }

    /// Returns whether the run is that of a nested or recovery pipeline.
    pub fn is_nested(&self) -> bool {
        self.outer.is_some()
    }

    /// Returns whether the pipeline has an enabled observer, or a `tracing` subscriber wants its spans.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.plan().hooks.observers.iter().any(|observer| observer.is_enabled())
            || self.shard.attached.get().is_some()
            || tracing::span_enabled!(target: "pipeline", tracing::Level::INFO)
    }

    /// Returns the attached observers that still exist.
    pub fn attached_observers<List: Default + FromIterator<Arc<dyn Observer>>>(&self) -> List {
        let Some(attached) = self.shard.attached.get() else { return List::default() };
        attached.read().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect()
    }

    /// Makes the outer pipeline's `close` wait for this run and its forks too.
    pub fn set_outer(&mut self, outer: InFlightGuard) {
        self.outer = Some(Arc::new(outer));
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        &self.shard.plan
    }

    /// Returns the plan of this pipeline, and then those of the pipelines in which it is nested.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        iter::successors(Some(self), |in_flight| in_flight.outer.as_deref()).map(Self::plan)
    }
}

impl Drop for InFlightGuard {
    #[inline]
    fn drop(&mut self) {
        if let Some(position) = self.position {
            self.shard.calls[position].fetch_sub(1, Relaxed);
        }
        if self.weight > 0 {
            self.shard.guards.fetch_sub(self.weight, SeqCst);
            self.plan().shutdown.notify_progress();
        }
    }
}

/// The work that `close` gave up waiting for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unfinished {
    /// Runs whose callers are still waiting.
    pub runs: usize,
    /// The id of each sink, blocking step or nested pipeline that has calls outstanding, and their number.
    pub calls: Vec<(String, usize)>,
    /// Whether an on-close handler was running.
    pub on_close: bool,
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if self.runs > 0 {
            parts.push(format!("{} run(s)", self.runs));
        }
        for (id, count) in &self.calls {
            parts.push(format!("{count} call(s) of `{id}`"));
        }
        if self.on_close {
            parts.push("an on-close handler".to_owned());
        }
        f.write_str(&join_with_commas(parts))
    }
}

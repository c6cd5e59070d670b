//! Counts the work in flight, for `close`.
//!
//! One counter would have every thread write to one cache line on every run. So each thread enters through a lane of
//! its own, which also holds its own counted reference to the plan.

use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use futures_util::future::BoxFuture;

use super::{CloseError, Plan, Unfinished};

const LANES: usize = 32;
/// A lane counts runs in the low half of a word, and work that was split off them in the high half.
const RUN: u64 = 1;
const FORK: u64 = 1 << 32;

pub(crate) struct Gate {
    pub plan: Arc<Plan>,
    /// How many claims keep it open.
    pub owners: AtomicUsize,
    lanes: [Arc<Lane>; LANES],
}

#[repr(align(128))]
struct Lane {
    plan: Arc<Plan>,
    tickets: AtomicU64,
    /// By position; only to say what is unfinished.
    calls: Box<[AtomicUsize]>,
}

/// Keeps `close` waiting while it lives.
pub(crate) struct Ticket {
    lane: Arc<Lane>,
    weight: u64,
    position: Option<usize>,
    /// The ticket of the pipeline that this run is a step of.
    outer: Option<Arc<Ticket>>,
}

impl Gate {
    pub fn new(plan: Plan) -> Self {
        let plan = Arc::new(plan);
        let lane = |_| {
            let calls = plan.nodes.iter().map(|_| AtomicUsize::new(0)).collect();
            Arc::new(Lane { plan: plan.clone(), tickets: AtomicU64::new(0), calls })
        };
        Self { lanes: std::array::from_fn(lane), owners: AtomicUsize::new(0), plan }
    }

    /// The holder checks afterwards whether the pipeline is closed: then either it sees that, or `close` sees it.
    #[inline]
    pub fn enter(&self) -> Ticket {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static LANE: usize = THREADS.fetch_add(1, Relaxed) % LANES);
        Ticket::new(&self.lanes[LANE.with(|lane| *lane)], RUN, None, None)
    }

    pub fn close(&self) -> BoxFuture<'_, Result<(), CloseError>> {
        Box::pin(self.plan.shutdown.close(self))
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| lane.tickets.load(SeqCst) == 0)
    }

    pub fn unfinished(&self) -> Unfinished {
        let runs = self.lanes.iter().map(|lane| (lane.tickets.load(SeqCst) % FORK) as usize).sum();
        let calls = self.plan.layout.places.iter().enumerate().map(|(position, place)| {
            (place.id.to_string(), self.lanes.iter().map(|lane| lane.calls[position].load(Relaxed)).sum())
        });
        Unfinished { runs, calls: calls.filter(|&(_, count)| count > 0).collect(), on_close: false }
    }
}

impl Ticket {
    #[inline]
    fn new(lane: &Arc<Lane>, weight: u64, position: Option<usize>, outer: Option<Arc<Ticket>>) -> Self {
        lane.tickets.fetch_add(weight, SeqCst);
        if let Some(position) = position {
            lane.calls[position].fetch_add(1, Relaxed);
        }
        Self { lane: lane.clone(), weight, position, outer }
    }

    /// A ticket for work that may outlast this one: a call of the component at `position`, if it is just that.
    pub fn fork(&self, position: Option<usize>) -> Self {
        Self::new(&self.lane, FORK, position, self.outer.clone())
    }

    pub fn place_within(&mut self, outer: Ticket) {
        self.outer = Some(Arc::new(outer));
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        &self.lane.plan
    }

    /// This pipeline and those around it.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        iter::successors(Some(self), |ticket| ticket.outer.as_deref()).map(Self::plan)
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        if let Some(position) = self.position {
            self.lane.calls[position].fetch_sub(1, Relaxed);
        }
        self.lane.tickets.fetch_sub(self.weight, SeqCst);
        self.plan().shutdown.note_progress();
    }
}

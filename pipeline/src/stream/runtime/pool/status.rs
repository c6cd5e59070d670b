//! Decides which of a task's peers work, and whether the task survives the loss of one.

use tokio::time::Instant;

use crate::stream::graph::PeerRange;
use crate::stream::model::FluxPolicy;

/// Whether one peer can take work.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PeerStatus {
    /// The peer is to be started at this time.
    Down {
        until: Instant,
    },
    Up,
    /// The peer will never be started again.
    Gone,
}

/// Whether a task has the peers that it needs.
#[derive(Debug, PartialEq)]
pub enum PoolReadiness {
    /// The task can work with the peers of these indexes.
    Ready(Vec<usize>),
    /// The task has to wait for a peer that is due to start at this time.
    WaitUntil(Instant),
    /// No peer is left to wait for, because the task has been stopped or has failed.
    Exhausted,
}

/// The status of each peer of one task. Its methods are handed the time.
pub struct PeerStatuses {
    pub peers: Vec<PeerStatus>,
    /// How many peers the task needs to start.
    min_peers: usize,
    /// The flux policy, if the task is grouped.
    flux: Option<FluxPolicy>,
    has_started: bool,
}

impl PeerStatuses {
    pub fn new(range: PeerRange, flux: Option<FluxPolicy>, now: Instant) -> Self {
        Self { peers: vec![PeerStatus::Down { until: now }; range.max], min_peers: range.min, flux, has_started: false }
    }

    /// Decides whether the task can work. A grouped task waits for every peer that restarts, and gives up those that
    /// were not up when it started, so that its groups do not move between peers.
    pub fn readiness(&mut self) -> PoolReadiness {
        let up: Vec<_> = (0..self.peers.len()).filter(|&index| self.peers[index] == PeerStatus::Up).collect();
        let start_times = self.peers.iter().filter_map(|status| match status {
            PeerStatus::Down { until } => Some(*until),
            PeerStatus::Up | PeerStatus::Gone => None,
        });
        let next_start = start_times.min();
        let is_grouped = self.flux.is_some();
        let must_wait = if self.has_started {
            up.is_empty() || (is_grouped && next_start.is_some())
        } else {
            up.len() < self.min_peers
        };
        if must_wait {
            return next_start.map_or(PoolReadiness::Exhausted, PoolReadiness::WaitUntil);
        }
        if is_grouped {
            for status in self.peers.iter_mut().filter(|status| **status != PeerStatus::Up) {
                *status = PeerStatus::Gone;
            }
        }
        self.has_started = true;
        PoolReadiness::Ready(up)
    }

    /// Notes that a peer has failed, and returns whether the task goes on. `may_restart` is the answer of the task's
    /// restart test.
    pub fn note_failure(&mut self, peer: usize, may_restart: bool, restart_at: Instant) -> bool {
        self.peers[peer] = match self.flux {
            None | Some(FluxPolicy::Recover) if may_restart => PeerStatus::Down { until: restart_at },
            _ => PeerStatus::Gone,
        };
        may_restart && self.flux != Some(FluxPolicy::Kill) && self.peers.iter().any(|&peer| peer != PeerStatus::Gone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_started_peers(flux: Option<FluxPolicy>, now: Instant) -> PeerStatuses {
        let mut statuses = PeerStatuses::new(PeerRange { min: 2, max: 2 }, flux, now);
        statuses.peers[0] = PeerStatus::Up;
        assert_eq!(statuses.readiness(), PoolReadiness::WaitUntil(now));
        statuses.peers[1] = PeerStatus::Up;
        assert_eq!(statuses.readiness(), PoolReadiness::Ready(vec![0, 1]));
        statuses
    }

    #[test]
    fn only_a_grouped_task_waits_for_a_restart() {
        let now = Instant::now();
        for (flux, expected) in
            [(None, PoolReadiness::Ready(vec![1])), (Some(FluxPolicy::Recover), PoolReadiness::WaitUntil(now))]
        {
            let mut statuses = two_started_peers(flux, now);
            assert!(statuses.note_failure(0, true, now));
            assert_eq!(statuses.readiness(), expected);
        }
    }

    #[test]
    fn a_task_that_continues_fails_with_its_last_peer() {
        let now = Instant::now();
        let mut statuses = two_started_peers(Some(FluxPolicy::Continue), now);
        assert!(statuses.note_failure(0, true, now));
        assert_eq!(statuses.readiness(), PoolReadiness::Ready(vec![1]));
        assert!(!statuses.note_failure(1, true, now));
        assert_eq!(statuses.readiness(), PoolReadiness::Exhausted);
    }

    #[test]
    fn a_kill_policy_or_a_refused_restart_ends_the_task() {
        let now = Instant::now();
        assert!(!two_started_peers(Some(FluxPolicy::Kill), now).note_failure(0, true, now));
        assert!(!two_started_peers(None, now).note_failure(0, false, now));
    }
}

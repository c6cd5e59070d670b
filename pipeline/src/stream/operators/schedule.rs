//! Tells a task with several edges on which of them the next messages arrive.
//!
//! The segments and marks of one input travel only along the edges that follow that input. A task that merges edges
//! would not know whether a silent edge is slow or has nothing to bring. So each chunk and each mark is announced to
//! the task before it is sent, and the task waits only for the edges that an announcement concerns.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::core::lock;

/// Something that the inputs are about to send.
#[derive(Clone, Copy)]
pub enum Announcement {
    /// The positions from the previous announcement up to `end` belong to this input.
    Positions { input: usize, end: u64 },
    /// A mark travels along the edges that follow this input.
    InputMark { input: usize },
    /// A mark travels along all edges.
    GlobalMark,
}

/// The announcements that one task has not dealt with yet. The inputs' `max-pending` bounds their number.
pub struct Schedule {
    /// All edges into the task. Of two segments with the same position, the one on the earlier edge comes first.
    edges: Vec<usize>,
    /// For each input, those of the edges that follow it, in the same order.
    edges_of_input: Vec<Vec<usize>>,
    pending: Mutex<VecDeque<Announcement>>,
}

impl Schedule {
    /// Creates the schedule of these edges. `follows` takes an edge and an input, and says whether a path leads from
    /// the input to the edge.
    pub fn new(edges: Vec<usize>, inputs: usize, follows: impl Fn(usize, usize) -> bool) -> Self {
        let edges_of = |input| edges.iter().copied().filter(|&edge| follows(edge, input)).collect();
        let edges_of_input = (0..inputs).map(edges_of).collect();
        Self { edges, edges_of_input, pending: Mutex::default() }
    }

    pub fn edge_count(&self) -> usize {
        self.edges.len()
    }

    /// Returns the edges along which the announced messages arrive.
    pub fn edges_of(&self, announcement: Announcement) -> &[usize] {
        match announcement {
            Announcement::Positions { input, .. } | Announcement::InputMark { input } => &self.edges_of_input[input],
            Announcement::GlobalMark => &self.edges,
        }
    }

    /// Adds an announcement, unless it concerns none of the task's edges.
    pub fn announce(&self, announcement: Announcement) {
        if !self.edges_of(announcement).is_empty() {
            lock(&self.pending).push_back(announcement);
        }
    }

    pub fn oldest(&self) -> Option<Announcement> {
        lock(&self.pending).front().copied()
    }

    pub fn remove_oldest(&self) {
        lock(&self.pending).pop_front();
    }
}

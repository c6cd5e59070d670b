//! Merges the messages of several edges into input order. The merger never waits.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::edge::{EdgeMessage, JoinSide};
use super::schedule::{Announcement, Schedule};
use crate::stream::model::Item;

/// Merges a task's edges by position. Segments of the same position are ordered by edge.
///
/// While the merger waits for one edge, it buffers what the others bring, so that no two paths from one task can block
/// each other. The inputs' `max-pending` bounds that buffer.
pub(super) struct Merger<T> {
    schedule: Arc<Schedule>,
    /// One lane for each edge.
    lanes: Vec<Lane<T>>,
    /// The position before which everything has been released.
    frontier: u64,
    /// The lanes that have segments from before the frontier. A timer causes those, so nothing announces them.
    overdue: VecDeque<usize>,
    /// The sides of the segments that have been released and that a join has not taken, in order.
    pub released_sides: VecDeque<JoinSide>,
}

/// The messages of one edge that have not been released.
struct Lane<T> {
    items: VecDeque<Item<T>>,
    frontier: u64,
    /// The edge's first pending mark, and every message after it.
    held_back: VecDeque<EdgeMessage<T>>,
    /// The side of the join that the edge belongs to, if sides are recorded.
    side: Option<JoinSide>,
}

impl<T> Lane<T> {
    /// Returns the least position that the lane can still yield before a mark, or `u64::MAX` if a mark is next.
    fn next_position(&self) -> u64 {
        let when_empty = if self.held_back.is_empty() { self.frontier } else { u64::MAX };
        self.items.front().map_or(when_empty, |item| item.origin.position())
    }
}

impl<T> Merger<T> {
    /// Creates the merger of a run that starts at `position`.
    pub fn new(schedule: Arc<Schedule>, position: u64) -> Self {
        let new_lane = |_| Lane { items: VecDeque::new(), frontier: 0, held_back: VecDeque::new(), side: None };
        let lanes = (0..schedule.edge_count()).map(new_lane).collect();
        Self { schedule, lanes, frontier: position, overdue: VecDeque::new(), released_sides: VecDeque::new() }
    }

    /// Starts to record the side of each segment, given the side of each edge. The last entry also stands for all
    /// further edges.
    pub fn record_sides(&mut self, side_of_edge: &[JoinSide]) {
        for (edge, lane) in self.lanes.iter_mut().enumerate() {
            lane.side = side_of_edge.get(edge).or(side_of_edge.last()).copied();
        }
    }

    /// Adds a message that has arrived along an edge.
    pub fn push(&mut self, edge: usize, message: EdgeMessage<T>) {
        self.lanes[edge].held_back.push_back(message);
        self.accept_segments(edge);
    }

    /// Moves a lane's held-back segments up to its next mark into its `items`.
    fn accept_segments(&mut self, edge: usize) {
        let lane = &mut self.lanes[edge];
        while let Some(EdgeMessage::Segments(items, frontier)) = lane.held_back.front_mut() {
            if lane.items.is_empty() {
                // This takes over the allocation, without copying the segments.
                lane.items = mem::take(items).into();
            } else {
                lane.items.extend(mem::take(items));
            }
            lane.frontier = lane.frontier.max(*frontier);
            lane.held_back.pop_front();
        }
        if lane.items.front().is_some_and(|item| item.origin.position() < self.frontier) {
            self.overdue.push_back(edge);
        }
    }

    /// Returns the segments that no lane can precede any more, or else the mark that all its lanes have reached.
    pub fn release(&mut self) -> Option<EdgeMessage<T>> {
        let mut items = Vec::new();
        let frontier = self.frontier;
        while let Some(edge) = self.overdue.pop_front() {
            self.take_while(edge, &mut items, |position| position < frontier);
        }
        if !items.is_empty() {
            return Some(EdgeMessage::Segments(items, frontier));
        }

        let schedule = self.schedule.clone();
        let announcement = schedule.oldest()?;
        let edges = schedule.edges_of(announcement);
        if let Announcement::Positions { end, .. } = announcement {
            let reached = self.merge(edges, end, &mut items);
            if reached == end {
                schedule.remove_oldest();
            } else if items.is_empty() && reached <= frontier {
                return None;
            }
            self.frontier = frontier.max(reached);
            return Some(EdgeMessage::Segments(items, self.frontier));
        }

        let reached = self.merge(edges, u64::MAX, &mut items);
        if !items.is_empty() {
            return Some(EdgeMessage::Segments(items, frontier));
        }
        if reached != u64::MAX {
            return None;
        }
        // Each of the lanes has reached its copy of the mark. One copy is passed on.
        schedule.remove_oldest();
        let mut mark = None;
        for &edge in edges {
            mark = self.lanes[edge].held_back.pop_front();
            self.accept_segments(edge);
        }
        mark
    }

    /// Moves the segments of these edges into `items` in order, as far as that order is known, and at most up to `end`.
    /// Returns the position that it has reached.
    fn merge(&mut self, edges: &[usize], end: u64, items: &mut Vec<Item<T>>) -> u64 {
        loop {
            // Lanes are compared by their next position, and then by their rank in `edges`.
            let mut first = (end, 0);
            let mut second = first;
            for (rank, &edge) in edges.iter().enumerate() {
                let next = (self.lanes[edge].next_position(), rank);
                second = second.min(next.max(first));
                first = first.min(next);
            }
            let (position, rank) = first;
            if self.take_while(edges[rank], items, |position| (position, rank) < second) == 0 {
                return position;
            }
        }
    }

    /// Moves a lane's leading segments whose positions pass the test into `items`, and returns their number.
    fn take_while(&mut self, edge: usize, items: &mut Vec<Item<T>>, test: impl Fn(u64) -> bool) -> usize {
        let lane = &mut self.lanes[edge];
        let count = lane.items.iter().take_while(|item| test(item.origin.position())).count();
        if items.is_empty() && count == lane.items.len() {
            *items = mem::take(&mut lane.items).into();
        } else {
            items.extend(lane.items.drain(..count));
        }
        if let Some(side) = lane.side {
            self.released_sides.extend(std::iter::repeat_n(side, count));
        }
        count
    }
}

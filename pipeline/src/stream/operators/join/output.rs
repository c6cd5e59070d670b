//! Collects what a two-sided join makes of its segments.

use std::collections::VecDeque;

use serde::Serialize;

use super::definition::Unmatched;
use crate::records::Value;
use crate::stream::model::{Item, SegmentOrigin};
use crate::stream::observe::Counts;

/// A segment that a join rejects.
pub struct RefusedSegment {
    /// The origin of the segment or mark that led to the rejection.
    pub origin: SegmentOrigin,
    /// Whether `origin` is the rejected segment's own, which it is not for a segment that the join had held.
    pub is_own_origin: bool,
    pub segment: Value,
    pub reason: String,
}

/// The results, rejections and counts that the task has not taken yet.
pub(super) struct JoinOutput<O> {
    /// The origin of the segment or mark that the join is dealing with. All that comes of it gets this origin.
    pub origin: SegmentOrigin,
    pub items: Vec<Item<O>>,
    pub refused: VecDeque<RefusedSegment>,
    pub counts: Counts,
}

/// When a join finds that a segment has no match.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Found {
    OnArrival,
    AfterHolding,
}

impl<O> JoinOutput<O> {
    pub fn new() -> Self {
        Self {
            origin: SegmentOrigin::default(),
            items: Vec::new(),
            refused: VecDeque::new(),
            counts: Counts::default(),
        }
    }

    pub fn push_pair(&mut self, value: O) {
        self.counts.joined += 1;
        self.items.push(Item { origin: self.origin, value });
    }

    /// Rejects the segment that has just arrived.
    pub fn reject(&mut self, segment: &impl Serialize, reason: String) {
        self.refuse(segment, reason, Found::OnArrival);
    }

    /// Applies the user's choice to a segment that has no match.
    pub fn push_unmatched<T: Serialize>(
        &mut self,
        segment: T,
        choice: &Unmatched<T, O>,
        found: Found,
        reason: impl FnOnce() -> String,
    ) {
        self.counts.without_match += 1;
        match choice {
            Unmatched::Reject => {
                let reason = format!("{}; the join can also pass on or drop `unmatched` segments", reason());
                self.refuse(&segment, reason, found);
            }
            Unmatched::Drop => self.counts.dropped += 1,
            Unmatched::Pass(convert) => self.items.push(Item { origin: self.origin, value: convert(segment) }),
        }
    }

    fn refuse(&mut self, segment: &impl Serialize, reason: String, found: Found) {
        let is_own_origin = found == Found::OnArrival;
        self.refused.push_back(RefusedSegment {
            origin: self.origin,
            is_own_origin,
            segment: as_json(segment),
            reason,
        });
    }
}

/// Converts a segment or a key to JSON, for a dead letter or a message.
pub(super) fn as_json(value: &impl Serialize) -> Value {
    Value::of(value).unwrap_or_else(|error| format!("a value that cannot be written as JSON: {error}").into())
}

//! The names under which operators save their state in a checkpoint. They are part of the stored format.

/// The part with the oldest waiting segment of each key of a pair join, the records of a lookup join, or the segments
/// of the first side of an interval join. A join holds nothing exactly if this and [`JOIN_SECOND_PART`] are empty.
///
/// The names of the join's other parts start with this one, so that all can be discarded by that prefix.
pub const JOIN_PART: &str = "join";

/// The part with the segments that wait behind the oldest of their key.
pub const JOIN_QUEUE_PART: &str = "join queue";

/// The part with the names of a join's two predecessors.
pub const JOIN_SIDES_PART: &str = "join sides";

/// The part with the segments of the second side of an interval join.
pub const JOIN_SECOND_PART: &str = "join second side";

/// The part with the watermark of an interval join.
pub const JOIN_CLOCK_PART: &str = "join clock";

/// The part with the time up to which an interval join has sent its pairs.
pub const JOIN_PAIRED_PART: &str = "join paired";

/// The part with the ids that a task has seen.
pub const IDS_PART: &str = "ids";

/// Returns the name of the part with a window's watermark and firing history.
pub fn window_part(window_id: &str) -> String {
    format!("window {window_id}")
}

/// Returns the name of the part with the extents of a window that stores them by their bounds.
pub fn tables_part(window_id: &str) -> String {
    format!("tables {window_id}")
}

/// Returns the name of the part with the panes of a sliding window.
pub fn panes_part(window_id: &str) -> String {
    format!("panes {window_id}")
}

/// Returns the name of the part with the extents of a window that stores them by group, as all did in version 1.
pub fn groups_part(window_id: &str) -> String {
    format!("groups {window_id}")
}

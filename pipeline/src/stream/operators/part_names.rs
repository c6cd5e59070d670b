//! The names under which operators save their state in a checkpoint. They are part of the stored format.

/// The part with the oldest waiting segment of each key of a join. It is empty exactly if the join holds nothing.
///
/// The names of the join's other parts start with this one, so that all can be discarded by that prefix.
pub const JOIN_PART: &str = "join";

/// The part with the segments that wait behind the oldest of their key.
pub const JOIN_QUEUE_PART: &str = "join queue";

/// The part with the names of a join's two predecessors.
pub const JOIN_SIDES_PART: &str = "join sides";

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

//! The limits on the size of a workflow and of its file.

/// The most inputs of a workflow.
pub const INPUTS: usize = 256;
/// The most tasks of a workflow.
pub const TASKS: usize = 1000;
/// The most windows in a workflow file.
pub const WINDOWS: usize = 1000;
/// The most successors of a task, and the most flow conditions.
pub const BRANCHES: usize = 64;
/// The most peers of a task.
pub const PEERS: usize = 10_000;
/// The most triggers of a window.
pub const TRIGGERS: usize = 32;
/// The most extents of a sliding window that one segment may enter.
pub const OVERLAP: i128 = 100_000;
/// The most bytes of a workflow file.
pub const FILE_BYTES: u64 = 4 << 20;
/// How deep a workflow file's tables and arrays may nest.
pub const FILE_NESTING: usize = 64;
/// The most partitions of an input or a Redis output.
pub const PARTITIONS: u32 = 256;
/// The most runs that may ever write to one partition of a Redis stream that is read.
pub const WRITERS: usize = 4096;

//! A plugin's description of itself.

use std::path::PathBuf;

use super::partitioning::Partitioning;

/// What a workflow needs to know of a plugin.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct About {
    /// What the plugin reads or writes. If an input's description changes, its saved position no longer applies.
    pub description: String,
    /// The plugin's file, by which the workflow checks that no output overwrites an input.
    pub path: Option<PathBuf>,
    /// Whether [`path`](Self#structfield.path) is a SQLite file, which outputs can share.
    pub is_database: bool,
    /// Whether an input has all its segments ready, and so ends.
    pub is_stored: bool,
    /// Whether an input can go on from a bookmark. If not, the workflow cannot have checkpoints.
    pub can_resume: bool,
    /// Whether an input's segments are gone once they are acknowledged. Windows and joins after it then need checkpoints.
    pub is_consumed: bool,
    /// Whether an input calls [`note_caught_up`](super::Assignment::note_caught_up) at least once a second while it waits for segments. It is
    /// then idle only while it does so.
    pub is_polled: bool,
    /// How an input is divided. The workflow is run once for each partition.
    pub partitioning: Option<Partitioning>,
    /// Whether an input has had segments that a fresh run would not read, as a followed file has once it is rotated.
    pub(crate) has_skipped_history: bool,
    /// Whether an output needs its first bookmark saved before it gets any segment.
    pub(crate) needs_initial_checkpoint: bool,
    /// Whether an input reads stdin, which no other input may share.
    pub(crate) reads_stdin: bool,
}

impl About {
    /// Describes a plugin that has no file and no partitions, with every flag false. An input with this description is
    /// live, and cannot resume.
    pub fn new(description: impl Into<String>) -> Self {
        Self {
            description: description.into(),
            path: None,
            is_database: false,
            is_stored: false,
            can_resume: false,
            is_consumed: false,
            is_polled: false,
            partitioning: None,
            has_skipped_history: false,
            needs_initial_checkpoint: false,
            reads_stdin: false,
        }
    }

    /// Sets [`is_stored`](Self#structfield.is_stored).
    pub fn stored(self) -> Self {
        Self { is_stored: true, ..self }
    }

    /// Sets [`is_consumed`](Self#structfield.is_consumed).
    pub fn consumed(self) -> Self {
        Self { is_consumed: true, ..self }
    }

    /// Sets [`is_polled`](Self#structfield.is_polled).
    pub fn polled(self) -> Self {
        Self { is_polled: true, ..self }
    }

    /// Sets its [`partitioning`](Self#structfield.partitioning).
    pub fn partitioned(self, partitioning: Partitioning) -> Self {
        Self { partitioning: Some(partitioning), ..self }
    }

    /// Sets [`can_resume`](Self#structfield.can_resume).
    pub fn resumable(self) -> Self {
        Self { can_resume: true, ..self }
    }

    /// Returns whether the segments that an input has at hand are lost unless a run that stops reads them.
    pub(crate) fn needs_draining(&self) -> bool {
        !(self.can_resume || self.is_stored || self.is_consumed)
    }
}

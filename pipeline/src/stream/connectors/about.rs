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
    /// Whether an input reports for itself that it is caught up, by calling
    /// [`note_caught_up`](super::Assignment::note_caught_up) at least once a second while its source has nothing new.
    /// Windows stop waiting for such an input only while those calls keep coming, so an outage of the source is not
    /// mistaken for a quiet period. Any other input counts as caught up whenever its read is waiting.
    pub is_polled: bool,
    /// How an input is divided. The workflow is run once for each partition.
    pub partitioning: Option<Partitioning>,
    /// Whether an input's source has older segments that a run without a checkpoint would not read. That is so for a
    /// followed file that has been rotated, since such a run starts at the current file. The outputs then keep what
    /// earlier runs wrote, because it could not be written again.
    pub(crate) has_skipped_history: bool,
    /// Whether a checkpoint has to be taken before the output gets any segment, so that a run that resumes after an
    /// early crash has a bookmark of the output to go back to.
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

    /// Returns whether a run that is stopped has to read the segments that the input has at hand, as with a channel,
    /// because no later run could get them.
    pub(crate) fn needs_draining(&self) -> bool {
        !(self.can_resume || self.is_stored || self.is_consumed)
    }
}

//! What can be wrong with a workflow, a run or a segment.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::records::Value;
use crate::store::StoreError;
use crate::{BuildError, CloseError, Error};

/// Why a workflow did not run to its end.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The workflow has mistakes, so nothing was read.
    #[error(transparent)]
    Invalid(#[from] BuildError),
    /// A task failed, and could not go on.
    #[error("task `{task}` failed{}: {error}", at.as_ref().map(|at| format!(" on {at}")).unwrap_or_default())]
    Failed {
        /// The task's name.
        task: String,
        /// The input segment that the task was working on, if that is known.
        at: Option<Provenance>,
        /// The error of the task's function, hook or plugin.
        error: Error,
    },
    /// A segment was rejected, and there is no dead-letter output.
    #[error("{0}. To go on past such segments, add a dead-letter output, which must not reject them itself")]
    Rejected(Box<Rejected>),
    /// The saved state does not fit the workflow.
    #[error("the saved state cannot be used: {0}")]
    State(String),
    /// The run was stopped, and could not finish the segments of an input that cannot be read again.
    #[error(
        "the run was stopped before all segments of `{input}` were written, and that input cannot be read again; to \
         give them more time, end the input and wait for the run to complete"
    )]
    Undrained {
        /// The input's name.
        input: String,
    },
    /// The state's store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A pipeline of the workflow did not close cleanly.
    #[error(transparent)]
    Close(#[from] CloseError),
}

/// Where an input segment came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// The input's file, or else its name.
    pub input: String,
    /// The segment's number in that input, from 1.
    pub number: u64,
    /// The segment's line, if the input has lines.
    pub line: Option<u64>,
}

/// A dead letter: a segment that a task has rejected, with the reason.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    /// The name of the task that rejected the segment.
    pub task: String,
    /// Why the task rejected the segment.
    pub reason: String,
    /// The input segment that the rejected one came of. It is `None` for a segment that waited in a join.
    pub at: Option<Provenance>,
    /// The segment as JSON, or the text of a record that could not be read.
    pub segment: Value,
}

/// Words the setting that drops the saved state of these names, as the command and as a Rust program write it. A workflow
/// does not know which of the two runs it.
pub(crate) fn discard_setting<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let options: Vec<_> = names.into_iter().map(|name| format!("--discard-state {name}")).collect();
    format!("`{}` (in Rust, `Workflow::discard_state`)", options.join(" "))
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line} of {}", self.input),
            None => write!(f, "segment {} of {}", self.number, self.input),
        }
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.at.as_ref().map_or_else(|| self.segment.excerpt(), Provenance::to_string);
        write!(f, "task `{}` rejected {what}: {}", self.task, self.reason)
    }
}

/// Prints the same as `Display`, because `main` and `unwrap` show an error with `Debug`.
impl fmt::Debug for StreamError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

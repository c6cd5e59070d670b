//! Files, stdin and stdout as inputs and outputs.
//!
//! A [`FileInput`] reads records, and can follow a file through its rotations. A [`FileOutput`] writes JSON lines, and
//! cuts its file back to the checkpoint when a run resumes. `identity` tells whether two names stand for one file.

pub(crate) mod identity;
mod input;
mod output;

pub use input::{FileInput, from_file, from_stdin};
pub use output::{FileOutput, to_file, to_stdout};

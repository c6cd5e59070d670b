//! Files, stdin and stdout as inputs and outputs.
//!
//! A [`FileInput`] reads records, and can follow a file through its rotations. A [`FileOutput`] writes JSON lines, and
//! cuts its file back to the checkpoint when a run resumes. `identity` tells whether two names stand for one file.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow.
//! - A *bookmark* is what a plugin saves in a checkpoint, so that a resumed run can go on from there.
//! - An *assignment* tells a plugin its task and partition, and takes its reports to the run.
//! - A *followed* file is read as it grows. *Rotation* moves its contents to another name, and starts the file afresh.
//! - A *run* executes the workflow for one *partition*, which is one share of its inputs. An output's file is *shared*
//!   if several runs write to it.

pub(crate) mod identity;
mod input;
mod output;

pub use input::{FileInput, from_file, from_stdin};
pub use output::{FileOutput, to_file, to_stdout};

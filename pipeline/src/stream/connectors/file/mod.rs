//! Files, stdin and stdout as inputs and outputs.

pub(crate) mod identity;
mod input;
mod output;

pub(crate) use input::as_keys;
pub use input::{FileInput, from_file, from_stdin};
pub use output::{FileOutput, to_file, to_stdout};

//! Writes to the terminal: messages to stderr, and lines of JSON to stdout.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::Error;

pub(super) fn note(text: impl Display) {
    print_message("note", text);
}

pub(super) fn warn(text: impl Display) {
    print_message("warning", text);
}

/// Prints `LEVEL: TEXT` to stderr. Unlike `eprintln!`, this does not panic if stderr is closed.
pub(super) fn print_message(level: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "{level}: {text}");
}

/// Prints the value to stdout as one line of JSON.
pub(super) fn print_json(value: &impl Serialize) -> Result<(), Error> {
    Ok(writeln!(io::stdout(), "{}", json_on_one_line(&serde_json::to_string(value)?))?)
}

/// Replaces line breaks with spaces. In JSON a line break can only be white space, so the value stays the same.
pub(super) fn json_on_one_line(json: &str) -> String {
    json.replace(['\n', '\r'], " ")
}

/// Returns whether the error means that the reader of the output has left, as `head` does once it has seen enough.
pub(super) fn is_broken_pipe(error: &Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe)
}

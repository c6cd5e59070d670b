//! Why a value cannot be saved as JSON, and where in the value the cause is.

use std::fmt::{self, Display};

use super::serializer::MAX_DEPTH;

/// A message shows at most this many characters of a path or a key, both of which can be as long as the value.
const SHOWN_CHARACTERS: usize = 200;

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0} is not a number that JSON can hold")]
    NotFinite(f64),
    #[error("`Some` of a value that is written as null would arrive as `None`")]
    SomeOfNull,
    #[error("arrays and objects are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the key {0:.SHOWN_CHARACTERS$} occurs twice")]
    DuplicateKey(String),
    #[error("the key {0:.SHOWN_CHARACTERS$} is reserved by serde_json")]
    ReservedKey(String),
    /// The value's own `Serialize` failed, or `serde_json` refused a key.
    #[error("{0}")]
    Other(String),
}

/// One step of the path from a value to a part of it.
#[derive(Debug)]
pub(super) enum Segment {
    Index(usize),
    Key(String),
}

/// A problem and its place. The fields are boxed so that the serializer's results stay small.
#[derive(Debug)]
pub(super) struct EncodeError(Box<Details>);

#[derive(Debug)]
struct Details {
    problem: Problem,
    /// The innermost segment comes first, because each container adds its own as the error passes through it.
    path: Vec<Segment>,
}

impl EncodeError {
    pub fn inside(mut self, segment: Segment) -> Self {
        self.0.path.push(segment);
        self
    }
}

impl Display for EncodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut path = String::new();
        for segment in self.0.path.iter().rev() {
            match segment {
                Segment::Index(index) => path += &format!("[{index}]"),
                Segment::Key(key) if path.is_empty() => path += key,
                Segment::Key(key) => path += &format!(".{key}"),
            }
        }
        if !path.is_empty() {
            let ellipsis = if path.chars().count() > SHOWN_CHARACTERS { "…" } else { "" };
            write!(formatter, "{path:.SHOWN_CHARACTERS$}{ellipsis}: ")?;
        }
        self.0.problem.fmt(formatter)
    }
}

impl std::error::Error for EncodeError {}

impl serde::ser::Error for EncodeError {
    fn custom<T: Display>(message: T) -> Self {
        Problem::Other(message.to_string()).into()
    }
}

impl From<Problem> for EncodeError {
    fn from(problem: Problem) -> Self {
        Self(Box::new(Details { problem, path: Vec::new() }))
    }
}

impl From<serde_json::Error> for EncodeError {
    fn from(error: serde_json::Error) -> Self {
        Problem::Other(error.to_string()).into()
    }
}

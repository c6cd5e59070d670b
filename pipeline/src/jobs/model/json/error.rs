//! Why a value cannot be saved as JSON, and where in the value the cause is.

use std::fmt::{self, Display};

/// The deepest nesting of arrays and objects that `serde_json` reads.
pub(super) const MAX_DEPTH: usize = 127;

/// A message shows at most this many characters of a path or a key, both of which can be as long as the value.
const SHOWN_CHARACTERS: usize = 200;

/// The reason why a part of a value has no faithful JSON form.
#[derive(Debug, thiserror::Error)]
pub(super) enum EncodeProblem {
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
pub(super) enum PathSegment {
    Index(usize),
    Key(String),
}

/// A problem and its place. The fields are boxed so that the serializer's results stay small.
#[derive(Debug)]
pub(super) struct EncodeError(Box<ErrorDetails>);

/// The contents of an [`EncodeError`].
#[derive(Debug)]
struct ErrorDetails {
    problem: EncodeProblem,
    /// The innermost segment comes first, because each container adds its own as the error passes through it.
    path: Vec<PathSegment>,
}

impl EncodeError {
    /// Adds the step by which a container reaches the part that failed.
    pub fn inside(mut self, segment: PathSegment) -> Self {
        self.0.path.push(segment);
        self
    }
}

impl Display for EncodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut path = String::new();
        for segment in self.0.path.iter().rev() {
            match segment {
                PathSegment::Index(index) => path += &format!("[{index}]"),
                PathSegment::Key(key) if path.is_empty() => path += key,
                PathSegment::Key(key) => path += &format!(".{key}"),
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
        EncodeProblem::Other(message.to_string()).into()
    }
}

impl From<EncodeProblem> for EncodeError {
    fn from(problem: EncodeProblem) -> Self {
        Self(Box::new(ErrorDetails { problem, path: Vec::new() }))
    }
}

impl From<serde_json::Error> for EncodeError {
    fn from(error: serde_json::Error) -> Self {
        EncodeProblem::Other(error.to_string()).into()
    }
}

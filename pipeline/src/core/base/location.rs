//! Points at a line of source code or of a workflow file, for messages.

use std::fmt;

/// A line in the user's source, or in a workflow file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The file, as `file!()` spells it.
    pub file: &'static str,
    /// The line, from 1.
    pub line: u32,
}

impl Location {
    /// Returns the line from which the nearest function without `#[track_caller]` made its call.
    #[track_caller]
    pub(crate) fn caller() -> Self {
        let caller = std::panic::Location::caller();
        Self { file: caller.file(), line: caller.line() }
    }

    /// Returns the first line of a file that is read at run time. Each distinct path is kept until the process ends,
    /// so the number of the user's workflow files bounds the memory.
    #[cfg(feature = "stream")]
    pub(crate) fn start_of(path: &std::path::Path) -> Self {
        static PATHS: std::sync::Mutex<std::collections::BTreeSet<&str>> =
            std::sync::Mutex::new(std::collections::BTreeSet::new());
        let path = path.display().to_string();
        let mut paths = super::sync::lock(&PATHS);
        let file = paths.get(path.as_str()).copied().unwrap_or_else(|| path.leak());
        paths.insert(file);
        Self { file, line: 1 }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

//! Checks what a workflow's plugins read and write, so that no output destroys another of its files.

use std::path::{Component, Path, PathBuf, absolute};

use same_file::Handle;

use super::graph::{Graph, Outline, Role};
use crate::records::Format;

impl Graph {
    pub(super) fn mistake_in_plugin(&self, index: usize) -> Option<String> {
        if self.tasks[index].role == Role::Input { self.mistake_in_input(index) } else { self.mistake_in_output(index) }
    }

    fn mistake_in_input(&self, index: usize) -> Option<String> {
        let (task, about) = (&self.tasks[index], self.tasks[index].plugin.as_ref()?);
        Some(match (&about.path, &self.store) {
            (_, Some(_)) if !about.can_resume => format!(
                "{} cannot be read again after a crash, so the workflow cannot have checkpoints; a file, jobs, Redis and Kafka can",
                about.description
            ),
            (Some(path), Some(state)) if is_in_database(path, state) => "the state would overwrite its file".into(),
            _ if task.reads_stdin() && self.tasks[..index].iter().any(Outline::reads_stdin) => {
                "another input reads stdin too".into()
            }
            _ => return None,
        })
    }

    fn mistake_in_output(&self, index: usize) -> Option<String> {
        let about = self.tasks[index].plugin.as_ref()?;
        let path = about.path.as_deref()?;
        match path.metadata() {
            Ok(found) if found.is_dir() => return Some(format!("{} is a folder", path.display())),
            Ok(found) if !found.is_file() => return None,
            _ => {}
        }
        let clashes_with = |rival: &Outline| match rival.plugin.as_ref().map(|other| (&other.path, other.is_database)) {
            Some((Some(other), true)) => !about.is_database && is_in_database(path, other),
            Some((Some(other), false)) if about.is_database => is_in_database(other, path),
            Some((Some(other), false)) => is_same_file(path, other),
            _ => rival.reads_stdin() && Handle::stdin().is_ok_and(|stdin| Handle::from_path(path).ok() == Some(stdin)),
        };
        let mut rivals =
            self.tasks.iter().enumerate().filter(|&(other, rival)| rival.role == Role::Input || other < index);
        let is_no_json = matches!(Format::of(path), Some(Format::Csv | Format::Tsv))
            || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
        Some(match rivals.find(|(_, rival)| clashes_with(rival)) {
            Some((_, rival)) => format!("it would overwrite the file of `{}`", rival.name),
            _ if self.store.as_ref().is_some_and(|state| is_in_database(path, state)) => {
                "it would overwrite the state".into()
            }
            _ if self.source.as_ref().is_some_and(|source| is_same_file(path, source)) => {
                "it would overwrite the workflow's own file".into()
            }
            _ if is_no_json && !about.is_database => {
                format!("an output is plain JSON lines, which {} does not look like", path.display())
            }
            _ => return None,
        })
    }
}

impl Outline {
    fn reads_stdin(&self) -> bool {
        self.plugin.as_ref().is_some_and(|about| about.description == "stdin")
    }
}

/// SQLite keeps more files beside its own.
fn is_in_database(path: &Path, database: &Path) -> bool {
    ["", "-wal", "-shm", "-journal"].iter().any(|end| {
        let mut part = database.as_os_str().to_owned();
        part.push(end);
        is_same_file(path, part.as_ref())
    })
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let (a, b) = (resolved(a), resolved(b));
    // Comparing handles opens them, which would wait on a pipe.
    a == b || a.is_file() && b.is_file() && same_file::is_same_file(a, b).unwrap_or(false)
}

/// Where the path leads once its missing folders have been made.
fn resolved(path: &Path) -> PathBuf {
    absolute(path).unwrap_or(path.into()).components().fold(PathBuf::new(), |mut so_far, part| {
        if part == Component::ParentDir {
            so_far.pop();
        } else {
            so_far.push(part);
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}

//! Checks what a workflow's plugins read and write, so that no output destroys another of its files.

use std::path::{Component, Path, PathBuf, absolute};

use crate::records::Format;
use crate::records::file::{DATABASE_SUFFIXES, refuse_database, with_suffix};
use crate::stream::connectors::identity;
use crate::stream::graph::spec::{Graph, Role, TaskSpec};

/// The most symbolic links that are followed from one name, as on Linux.
const LINKS: usize = 40;

impl Graph {
    pub(crate) fn mistake_in_plugin(&self, index: usize) -> Option<String> {
        let is_input = self.tasks[index].role == Role::Input;
        let mistake = if is_input { self.mistake_in_input(index) } else { self.mistake_in_output(index) };
        mistake.or_else(|| self.database_taken_for_a_file(index))
    }

    /// Finds a plain file that is part of a database: one of the workflow's job stores, or any that is in use.
    fn database_taken_for_a_file(&self, index: usize) -> Option<String> {
        let about = self.tasks[index].plugin.as_ref().filter(|about| !about.is_database)?;
        let path = about.path.as_deref()?;
        for task in &self.tasks {
            let store = task.plugin.as_ref().filter(|other| other.is_database).and_then(|other| other.path.as_ref());
            if store.is_some_and(|store| is_in_database(path, store)) {
                return Some(format!("{} belongs to the store of `{}`", path.display(), task.name));
            }
        }
        refuse_database(path).err().map(|error| format!("{}: {error}", path.display()))
    }

    /// Whether any of these inputs, given by their numbers, cannot be read again. What an output has from such an input
    /// could not be written a second time.
    pub(crate) fn has_input_read_once(&self, inputs: &[usize]) -> bool {
        self.inputs()
            .enumerate()
            .filter(|(number, _)| inputs.contains(number))
            .filter_map(|(_, (_, input))| input.plugin.as_ref())
            .any(|about| about.is_consumed || about.has_skipped_history || !(about.can_resume || about.is_stored))
    }

    fn mistake_in_input(&self, index: usize) -> Option<String> {
        let (task, about) = (&self.tasks[index], self.tasks[index].plugin.as_ref()?);
        Some(match (&about.path, &self.store) {
            (_, Some(_)) if !about.can_resume => format!(
                "{} cannot be read again after a crash, so the workflow cannot have checkpoints; a file, jobs, Redis and Kafka can",
                about.description
            ),
            (Some(path), Some(state)) if is_in_database(path, state) => "the state would overwrite its file".into(),
            _ if task.reads_stdin() && self.tasks[..index].iter().any(TaskSpec::reads_stdin) => {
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
        let clashes_with = |rival: &TaskSpec| match rival.plugin.as_ref().map(|other| (&other.path, other.is_database))
        {
            Some((Some(other), true)) => !about.is_database && is_in_database(path, other),
            Some((Some(other), false)) if about.is_database => is_in_database(other, path),
            Some((Some(other), false)) => is_same_file(path, other),
            _ => rival.reads_stdin() && identity::is_stdin(path),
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

impl TaskSpec {
    fn reads_stdin(&self) -> bool {
        self.plugin.as_ref().is_some_and(|about| about.description == "stdin")
    }
}

/// SQLite keeps more files beside its own, after it has followed any links to that.
fn is_in_database(path: &Path, database: &Path) -> bool {
    let database = resolved(database);
    DATABASE_SUFFIXES.iter().any(|suffix| is_same_file(path, &with_suffix(&database, suffix)))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let (a, b) = (resolved(a), resolved(b));
    a == b || identity::is_same_file(&a, &b)
}

/// Finds where the path leads once the file and its missing folders have been made.
fn resolved(path: &Path) -> PathBuf {
    let mut path = resolved_as_far_as_it_exists(path);
    // A link that is still left leads to a file that does not exist yet.
    for _ in 0..LINKS {
        let Ok(target) = path.read_link() else { break };
        path.pop();
        path = resolved_as_far_as_it_exists(&path.join(target));
    }
    path
}

fn resolved_as_far_as_it_exists(path: &Path) -> PathBuf {
    absolute(path).unwrap_or(path.into()).components().fold(PathBuf::new(), |mut so_far, part| {
        if part == Component::ParentDir {
            so_far.pop();
        } else {
            so_far.push(part);
        }
        so_far.canonicalize().unwrap_or(so_far)
    })
}

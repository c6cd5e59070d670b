//! Checks what a workflow's plugins read and write, so that no output destroys another of its files.

use std::path::{Component, Path, PathBuf, absolute};

use crate::records::Format;
use crate::records::file::{DATABASE_SUFFIXES, refuse_database, with_suffix};
use crate::stream::connectors::{About, identity};
use crate::stream::graph::spec::Graph;
use crate::stream::graph::task::{TaskRole, TaskSpec};

/// The most symbolic links that are followed from one name, as on Linux.
const MAX_SYMLINKS: usize = 40;

/// Finds the first problem with what the task's plugin reads or writes.
pub fn plugin_problem(graph: &Graph, index: usize) -> Option<String> {
    let task = &graph.tasks[index];
    let about = task.plugin.as_ref()?;
    let problem = if task.role == TaskRole::Input {
        input_problem(graph, index, about)
    } else {
        output_problem(graph, index, about)
    };
    problem.or_else(|| database_taken_for_a_file(graph, about))
}

/// Finds a plain file that is part of a database: one of the workflow's job stores, or any that is in use.
fn database_taken_for_a_file(graph: &Graph, about: &About) -> Option<String> {
    if about.is_database {
        return None;
    }
    let path = about.path.as_deref()?;
    for task in &graph.tasks {
        if let Some(About { path: Some(store), is_database: true, .. }) = &task.plugin
            && is_in_database(path, store)
        {
            return Some(format!("{} belongs to the store of `{}`", path.display(), task.name));
        }
    }
    refuse_database(path).err().map(|error| format!("{}: {error}", path.display()))
}

/// Finds an input that cannot go with the checkpoints, or that reads stdin as an earlier input does.
fn input_problem(graph: &Graph, index: usize, about: &About) -> Option<String> {
    if let Some(state) = &graph.store {
        if !about.can_resume {
            return Some(format!(
                "{} cannot be read again after a crash, so the workflow cannot have checkpoints; a file, jobs, Redis \
                 and Kafka can",
                about.description
            ));
        }
        if about.path.as_ref().is_some_and(|path| is_in_database(path, state)) {
            return Some("the state would overwrite its file".into());
        }
    }
    let shares_stdin = reads_stdin(&graph.tasks[index]) && graph.tasks[..index].iter().any(reads_stdin);
    shares_stdin.then(|| "another input reads stdin too".into())
}

/// Finds an output whose path is a folder, is another of the workflow's files, or names a format other than JSON lines.
fn output_problem(graph: &Graph, index: usize, about: &About) -> Option<String> {
    let path = about.path.as_deref()?;
    match path.metadata() {
        Ok(found) if found.is_dir() => return Some(format!("{} is a folder", path.display())),
        Ok(found) if !found.is_file() => return None,
        _ => {}
    }
    // Of two outputs that clash, only the later one is reported.
    for (other_index, other) in graph.tasks.iter().enumerate() {
        if (other.role == TaskRole::Input || other_index < index) && overwrites(path, about.is_database, other) {
            return Some(format!("it would overwrite the file of `{}`", other.name));
        }
    }
    let is_not_json = matches!(Format::of(path), Some(Format::Csv | Format::Tsv))
        || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    if graph.store.as_ref().is_some_and(|state| is_in_database(path, state)) {
        Some("it would overwrite the state".into())
    } else if graph.source.as_ref().is_some_and(|source| is_same_file(path, source)) {
        Some("it would overwrite the workflow's own file".into())
    } else if is_not_json && !about.is_database {
        Some(format!("an output is plain JSON lines, which {} does not look like", path.display()))
    } else {
        None
    }
}

/// Whether writing to `path` would damage the file of another task. Two tasks can share a database.
fn overwrites(path: &Path, is_database: bool, other: &TaskSpec) -> bool {
    match &other.plugin {
        Some(About { path: Some(theirs), is_database: true, .. }) => !is_database && is_in_database(path, theirs),
        Some(About { path: Some(theirs), .. }) if is_database => is_in_database(theirs, path),
        Some(About { path: Some(theirs), .. }) => is_same_file(path, theirs),
        _ => reads_stdin(other) && identity::is_stdin(path),
    }
}

fn reads_stdin(task: &TaskSpec) -> bool {
    task.plugin.as_ref().is_some_and(|about| about.reads_stdin)
}

/// Whether `path` is a SQLite database's file, or one that SQLite keeps beside that after it has followed any links.
fn is_in_database(path: &Path, database: &Path) -> bool {
    let database = resolved(database);
    DATABASE_SUFFIXES.iter().any(|suffix| is_same_file(path, &with_suffix(&database, suffix)))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let a = resolved(a);
    let b = resolved(b);
    a == b || identity::is_same_file(&a, &b)
}

/// Finds where the path leads once the file and its missing folders have been made.
fn resolved(path: &Path) -> PathBuf {
    let mut path = resolved_as_far_as_it_exists(path);
    // A link that is still left leads to a file that does not exist yet.
    for _ in 0..MAX_SYMLINKS {
        let Ok(target) = path.read_link() else { break };
        path.pop();
        path = resolved_as_far_as_it_exists(&path.join(target));
    }
    path
}

/// Makes the path absolute, and follows the links in those of its components that exist.
fn resolved_as_far_as_it_exists(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in absolute(path).unwrap_or(path.into()).components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

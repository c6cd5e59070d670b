//! A workflow as the dashboard draws it.

use serde::Serialize;

/// The boxes and arrows of a workflow.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Diagram {
    /// For each task, its role and some lines about it.
    pub tasks: Vec<(&'static str, Vec<String>)>,
    pub links: Vec<Arrow>,
}

/// A link between the tasks of two indexes.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub label: String,
    pub is_for_errors: bool,
}

//! Adds a window to a task, and triggers to the window.

use std::sync::{Arc, Mutex};

use super::segments::Segments;
use super::task::Task;
use crate::core::lock;
use crate::stream::graph::EdgeKind;
use crate::stream::model::{Key, Segment};
use crate::stream::operators::{Aggregation, Firing, Port, Trigger, Window, WindowParts};
use crate::stream::runtime::WorkflowParts;

/// A window that has been added to a task with [`Task::window`]. It needs at least one trigger.
#[must_use = "a window needs a trigger"]
pub struct Windowed<T, K, A: Aggregation<T>> {
    workflow: Arc<Mutex<WorkflowParts>>,
    task: usize,
    /// The window's index among those of its task.
    window: usize,
    /// The window's typed parts, until the workflow is run.
    parts: Arc<Mutex<Option<WindowParts<T, K, A>>>>,
}

impl<I: Segment, O: Segment, K: Key> Task<I, O, K> {
    /// Adds a window over the task's outputs, which still go on to its successors.
    pub fn window<A: Aggregation<O>>(&self, window: Window<O>, aggregation: A) -> Windowed<O, K, A> {
        let mut spec = window.spec.clone();
        spec.can_merge = aggregation.can_merge();
        if spec.purpose.is_empty() {
            spec.purpose = aggregation.name();
        }
        let parts = Arc::new(Mutex::new(Some(WindowParts::new(window, aggregation))));
        if let Some(grouping) = &mut *lock(&self.grouping) {
            grouping.add(parts.clone());
        } else {
            let problem = format!(
                "window `{}`: its task has been grouped through a clone; add the window to what `group_by` returned, or \
                 to a task of its own",
                spec.id
            );
            lock(&self.workflow).graph.add_mistake(spec.location, problem);
        }
        let mut index = 0;
        self.clone().change(|task, _| {
            index = task.windows.len();
            task.windows.push(spec);
        });
        Windowed { workflow: self.workflow.clone(), task: self.index, window: index, parts }
    }
}

impl<T: Segment, K: Key, A: Aggregation<T>> Windowed<T, K, A> {
    /// Adds a trigger, and returns its firings. Several triggers share the window's state, and run in the order in which
    /// they are added.
    pub fn trigger(&self, trigger: Trigger<T>) -> Segments<Firing<K, A::Output>> {
        let port = Port::default();
        let mut index = 0;
        if let Some(task) = lock(&self.workflow).graph.tasks.get_mut(self.task)
            && let Some(parts) = &mut *lock(&self.parts)
        {
            index = parts.triggers.len();
            task.windows[self.window].triggers.push(trigger.spec.clone());
            parts.triggers.push(trigger);
            parts.ports.push(port.clone());
        }
        let kind = EdgeKind::Firings { window: self.window, trigger: index };
        Segments::from_port(&self.workflow, self.task, kind, port, None)
    }
}

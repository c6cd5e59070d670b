//! A typed stream of segments, and how it is linked to a task.

use std::sync::{Arc, Mutex};

use crate::Location;
use crate::core::lock;
use crate::stream::graph::{EdgeKind, TaskLink};
use crate::stream::model::{Rejected, Segment};
use crate::stream::operators::{Inlet, Port};
use crate::stream::runtime::{NewEdge, RerunSlot, WorkflowParts};

/// Links one source of segments to the task of this index, given a way to make edges into that task.
type ConnectFn<T> = Arc<dyn Fn(&mut WorkflowParts, usize, NewEdge<T>) + Send + Sync>;

/// A task's outputs, a trigger's firings or the dead letters. Each task that is added to them gets them all.
///
/// Closures run on the runtime's threads, so they must not block.
pub struct Segments<T> {
    pub(super) workflow: Arc<Mutex<WorkflowParts>>,
    /// One function for each source. Merged segments have several.
    connectors: Vec<ConnectFn<T>>,
    /// The sources that a replay can run again.
    pub(super) reruns: Vec<RerunSlot<T>>,
}

impl<T> Clone for Segments<T> {
    fn clone(&self) -> Self {
        Self { workflow: self.workflow.clone(), connectors: self.connectors.clone(), reruns: self.reruns.clone() }
    }
}

impl Segments<Rejected> {
    pub(super) fn dead_letters(workflow: &Arc<Mutex<WorkflowParts>>) -> Self {
        let connect = |workflow: &mut WorkflowParts, task, new_edge| {
            workflow.graph.dead_letter_tasks.push(task);
            workflow.dead_letter_edges.push(new_edge);
        };
        Self { workflow: workflow.clone(), connectors: vec![Arc::new(connect)], reruns: Vec::new() }
    }
}

impl<T: Segment> Segments<T> {
    /// Creates the segments that the task `from` sends through `port`.
    pub(super) fn from_port(
        workflow: &Arc<Mutex<WorkflowParts>>,
        from: usize,
        kind: EdgeKind,
        port: Port<T>,
        rerun: Option<RerunSlot<T>>,
    ) -> Self {
        let connect = move |workflow: &mut WorkflowParts, to, new_edge: NewEdge<T>| {
            workflow.graph.links.push(TaskLink::new(from, to, kind));
            port.add(new_edge());
        };
        Self { workflow: workflow.clone(), connectors: vec![Arc::new(connect)], reruns: rerun.into_iter().collect() }
    }

    /// Returns these segments and the others together, in the order of the input segments that they came of.
    #[track_caller]
    pub fn merge(&self, others: &Self) -> Self {
        let mut merged = self.clone();
        if Arc::ptr_eq(&self.workflow, &others.workflow) {
            merged.connectors.extend_from_slice(&others.connectors);
            merged.reruns.extend_from_slice(&others.reruns);
        } else {
            lock(&self.workflow).graph.add_mistake(Location::caller(), "these segments are another workflow's");
        }
        merged
    }

    /// Links each source of these segments to the inlet's task.
    pub(super) fn connect_to(&self, inlet: &Arc<Inlet<T>>) {
        for connect in &self.connectors {
            let inlet = inlet.clone();
            connect(&mut lock(&self.workflow), inlet.task, Box::new(move || inlet.edge()));
        }
    }

    /// Returns the same segments in another type, with no task between. `convert` may also get a segment that the next
    /// task has finished with, whose memory it can use again.
    pub(crate) fn converted<S: Segment>(&self, convert: fn(T, Option<S>) -> S) -> Segments<S> {
        let converting = |connect: ConnectFn<T>| -> ConnectFn<S> {
            Arc::new(move |workflow, task, new_edge| {
                connect(workflow, task, Box::new(move || new_edge().converting(convert)));
            })
        };
        let connectors = self.connectors.iter().cloned().map(converting).collect();
        Segments { workflow: self.workflow.clone(), connectors, reruns: Vec::new() }
    }
}

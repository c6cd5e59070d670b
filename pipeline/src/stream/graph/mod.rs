//! A workflow as plain data, with the functions that check, draw and describe it.
//!
//! The builder fills a [`Graph`] with a [`TaskSpec`] for each task and a [`TaskLink`] for each edge. Nothing here knows
//! the types of segments, or runs anything. [`check()`] finds a graph's mistakes, [`mermaid`] and [`diagram`] draw it,
//! and [`WorkflowShape`] records what its saved state depends on.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *peer* is one concurrent instance of a task's function. A *flux policy* says what a grouped task does when it
//!   loses a peer.
//! - A *flow condition*, or *route*, chooses which successors of a task get an output.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent.
//! - A *bulk* function takes each whole batch. A join's *sides* are the two sets of predecessors that it combines.
//! - A *mistake* is a fault in the definition of a workflow, with the line that it is on.

mod check;
mod draw;
mod joins;
mod read_order;
mod shape;
mod spec;
mod task;

pub(crate) use check::{KeyPlacement, check, check_to_run, key_placement, missing_files, warnings};
pub(crate) use draw::{diagram, mermaid};
pub(crate) use joins::{JoinKind, JoinSpec, pair_sides, second_side_names, set_delays_after_joins};
pub(crate) use read_order::{ReadOrder, inputs_of_side};
pub(crate) use shape::{InputShape, WindowShape, WorkflowShape};
pub(crate) use spec::{EdgeKind, Graph, TaskLink};
pub(crate) use task::{PeerPolicy, PeerRange, TaskRole, TaskSpec, Ticker};

//! A workflow as plain data, with the functions that check, draw and describe it.
//!
//! The builder fills a [`Graph`] with a [`TaskSpec`] for each task and a [`TaskLink`] for each edge. Nothing here knows
//! the types of segments, or runs anything. [`check()`] finds a graph's mistakes, [`mermaid`] and [`diagram`] draw it,
//! and [`WorkflowShape`] records what its saved state depends on.

mod check;
mod draw;
mod joins;
mod shape;
mod spec;
mod task;

pub(crate) use check::{check, check_to_run, missing_files, warnings};
pub(crate) use draw::{diagram, mermaid};
pub(crate) use joins::join_sides;
pub(crate) use shape::{InputShape, WindowShape, WorkflowShape};
pub(crate) use spec::{EdgeKind, Graph, TaskLink};
pub(crate) use task::{PeerPolicy, PeerRange, TaskRole, TaskSpec, Ticker};

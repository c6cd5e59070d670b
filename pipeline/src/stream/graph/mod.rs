//! A workflow as data, with its checks and its drawing.

mod check;
mod draw;
mod shape;
mod spec;

pub(crate) use shape::{InputShape, Shape, WindowEdit, WindowShape};
pub(crate) use spec::{Blueprint, EdgeKind, Graph, Link, NewEdge, Role, TaskSpec};

//! Builds the workflow that a file describes.
//!
//! [`mod@file`] holds `Workflow::load`, which takes a [`Loader`](context::Loader) through the file: first the [`tasks`]
//! and edges, then the [`conditions`], then the [`windows`] with their [`triggers`], and last the [`plugins`]. The
//! loader goes on past each mistake, to find them all. So a method that returns `None` has reported why, or has met a
//! missing or mistyped key, which [`keys`](super::keys) reports.
//!
//! Terms:
//! - A *segment* is one value that flows through a workflow. A *dead letter* is a segment that a task has rejected,
//!   with the reason.
//! - A *node* is a value in the file with its line, and an *entry* is the node of one table in a list.
//! - A *projection* is the set of a segment's fields that something reads. An input may skip the other fields.
//! - A *flow condition*, or *route*, chooses which successors of a task get an output.
//! - An *extent* is a window's aggregate of one range of keys, for one group. A *firing* is the value that a trigger
//!   sends for an extent. A trigger's `sync` names the task or sink that takes its firings.
//! - A *point* is a window key as an exact number. A time's *spelling* is its format or unit.
//! - A *peer* is one concurrent instance of a task's function. A *lifecycle* is a set of hooks that peers call. A *flux
//!   policy* says what a grouped task does when it loses a peer.

mod aggregation;
mod conditions;
mod context;
mod file;
mod joins;
mod plugins;
mod predicate;
mod result_watch;
mod tasks;
mod triggers;
mod window_key;
mod windows;

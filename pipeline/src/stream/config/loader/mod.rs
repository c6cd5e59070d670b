//! Builds the workflow that a file describes.
//!
//! [`mod@file`] holds `Workflow::load`, which takes a [`Loader`](context::Loader) through the file: first the [`tasks`]
//! and edges, then the [`conditions`], then the [`windows`] with their [`triggers`], and last the [`plugins`]. The
//! loader goes on past each mistake, to find them all. So a method that returns `None` has reported why, or has met a
//! missing or mistyped key, which [`keys`](super::keys) reports.

mod conditions;
mod context;
mod file;
mod plugins;
mod predicate;
mod tasks;
mod triggers;
mod window_key;
mod windows;

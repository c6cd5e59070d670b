//! A dashboard and a REST API over pipelines, jobs and streams.
//!
//! Build an [`Admin`] with the pipelines, the job queue and the workflows that it should show. Then mount its router in
//! your own axum application, or let it listen as a [`Server`]. [`Access`] says who may use it, and [`limits`] lists
//! how much it accepts and keeps.
//!
//! ```
//! use pipeline::admin::{Access, Admin};
//! use pipeline::prelude::*;
//!
//! let orders = Pipeline::<u32>::builder("orders").build()?;
//! let admin = Admin::new(Access::token("a-long-random-secret")).pipeline(&orders);
//! let app = axum::Router::<()>::new().nest_service("/admin", admin.router());
//! # Ok::<(), pipeline::Error>(())
//! ```

// `Admin` (in `builder`) fills an `AppState`, which all requests share. `routes` turns that state into an axum router,
// which either the application or `server` serves. A request passes the checks of `access`, reaches a handler in
// `routes`, and leaves through `transfer`. The handlers read jobs from the queue, workflows from their monitors, and
// pipelines from what `recording` has collected in the background.
//
// Terms:
// - The *page* is the dashboard's web application, in `assets`. The *token* is the secret that its clients send.
// - A *run* is one execution of a pipeline, a *call* is one use of a component (a step or a sink) in a run, and an
//   *attempt* is one try of a call or of a job.
// - A *workflow* processes a stream, and its *monitor* reports on it while it runs.
// - A *live query* is a user's query over the events of runs, calls and jobs as they happen.
// - A *range* is a list of jobs that a client selects by position.
// - A *budget* is the memory that large bodies may take together, and *room* is what is free of it.

mod access;
mod builder;
mod error;
pub mod limits;
mod recording;
mod routes;
mod server;
mod state;
mod transfer;

pub use access::Access;
pub use builder::Admin;
pub use server::{ListenError, Server};

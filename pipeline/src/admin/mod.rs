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

//! A dashboard and a REST API over pipelines, jobs and streams.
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

mod access;
mod builder;
mod events;
mod hub;
mod jobs;
pub mod limits;
mod live;
mod openapi;
mod page;
mod prometheus;
mod refusal;
mod runs;
mod server;
mod streams;
mod transfer;

pub use access::Access;
pub use builder::Admin;
pub use server::{ListenError, Server};

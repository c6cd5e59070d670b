use std::any::Any;
use std::fmt;
use std::sync::Arc;

use axum::Router;
use futures_util::FutureExt;
use tokio::net::ToSocketAddrs;

use super::hub::Hub;
use super::runs::Watched;
use super::{Access, ListenError, Server};
use crate::Pipeline;
use crate::jobs::Queue;
use crate::query::Operators;
use crate::stream::Workflow;

/// A dashboard with its API. Add what it shows, and then [mount](Self::router) it or let it [listen](Self::listen).
#[must_use = "a dashboard does nothing until it is mounted or listens"]
pub struct Admin(Hub);

impl Admin {
    /// One that shows nothing yet.
    pub fn new(access: Access) -> Self {
        Self(Hub::new(access))
    }

    /// Shows the pipeline, and records its runs from now on.
    ///
    /// The dashboard keeps no handle on the pipeline, so a worker or workflow that owns the pipeline still closes it.
    pub fn pipeline<I: 'static>(mut self, pipeline: &Pipeline<I>) -> Self {
        self.0.pipelines.push(Watched::attach(pipeline, self.0.feed.clone(), self.0.revealed.clone()));
        self
    }

    /// Shows and steers the jobs of this store. A dashboard has one.
    pub fn queue(mut self, queue: &Queue) -> Self {
        self.0.queue = Some(queue.clone());
        self
    }

    /// Shows the workflow, once it runs.
    pub fn workflow(mut self, workflow: &Workflow) -> Self {
        self.0.workflows.push((workflow.name(), workflow.monitor()));
        self
    }

    /// Keeps the inputs and results of this type in the runs' records, as `Debug` prints them. No others are kept.
    pub fn reveal<T: Any + fmt::Debug>(self) -> Self {
        self.0.revealed.add::<T>();
        self
    }

    /// Refuses all changes.
    pub fn read_only(mut self) -> Self {
        self.0.is_read_only = true;
        self
    }

    /// The operators that live queries can use.
    pub fn operators(mut self, operators: Operators) -> Self {
        self.0.operators = operators;
        self
    }

    /// When `stop` ends, so do live queries and subscriptions, which would hold up a graceful shutdown, and a [`Server`].
    pub fn until(mut self, stop: impl Future + Send + 'static) -> Self {
        self.0.stop = stop.map(drop).boxed().shared();
        self
    }

    /// Its routes, for any prefix. Unlike `nest`, axum's `nest_service` also serves the prefix with a slash after it.
    ///
    /// The routes bound the memory of uploads and responses, and drop those whose clients stall. Only the application's
    /// server can close an idle connection, and `axum::serve` never does; the server of [`listen`](Self::listen) does.
    pub fn router(self) -> Router {
        super::server::router(Arc::new(self.0))
    }

    /// Binds a server of its own. Any address but loopback needs a token.
    pub async fn listen(self, address: impl ToSocketAddrs) -> Result<Server, ListenError> {
        Server::bind(self.0, address).await
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("access", &self.0.access).finish_non_exhaustive()
    }
}

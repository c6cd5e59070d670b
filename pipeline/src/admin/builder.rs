//! The builder of a dashboard.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use axum::Router;
use futures_util::FutureExt;
use tokio::net::ToSocketAddrs;

use super::access::Access;
use super::recording::RecordedPipeline;
use super::routes;
use super::server::{ListenError, Server};
use super::state::AppState;
use crate::Pipeline;
use crate::jobs::Queue;
use crate::query::Operators;
use crate::stream::Workflow;

/// A dashboard with its API. Add what it shows, and then [mount](Self::router) it or let it [listen](Self::listen).
#[must_use = "a dashboard does nothing until it is mounted or listens"]
pub struct Admin {
    state: AppState,
}

impl Admin {
    /// Creates a dashboard that shows nothing yet. `access` says who may use it.
    pub fn new(access: Access) -> Self {
        Self { state: AppState::new(access) }
    }

    /// Shows the pipeline, and records its runs from now on.
    ///
    /// The dashboard keeps no handle on the pipeline, so a worker or workflow that owns the pipeline still closes it.
    pub fn pipeline<I: 'static>(mut self, pipeline: &Pipeline<I, impl Sized>) -> Self {
        let recorded =
            RecordedPipeline::attach(pipeline, self.state.event_bus.clone(), self.state.revealed_types.clone());
        self.state.pipelines.push(recorded);
        self
    }

    /// Shows and manages the jobs of this queue. A dashboard has one queue, so a second call replaces the first.
    pub fn queue(mut self, queue: &Queue) -> Self {
        self.state.queue = Some(queue.clone());
        self
    }

    /// Shows the workflow, once it runs.
    pub fn workflow(mut self, workflow: &Workflow) -> Self {
        self.state.workflows.push((workflow.name(), workflow.monitor()));
        self
    }

    /// Keeps inputs and results of type `T` in the records of runs, as `Debug` prints them. By default no value is kept.
    pub fn reveal<T: Any + fmt::Debug>(self) -> Self {
        self.state.revealed_types.add::<T>();
        self
    }

    /// Refuses every request that would change a job or the queue. By default such requests are allowed.
    pub fn read_only(mut self) -> Self {
        self.state.is_read_only = true;
        self
    }

    /// Sets the operators that live queries can use. The default is the built-in operators.
    pub fn operators(mut self, operators: Operators) -> Self {
        self.state.operators = operators;
        self
    }

    /// Shuts the dashboard down when `stop` completes. By default it never shuts down.
    ///
    /// Shutting down stops a [`Server`], and ends live queries and subscriptions, which would hold up a graceful shutdown.
    pub fn until(mut self, stop: impl Future + Send + 'static) -> Self {
        self.state.shutdown = stop.map(drop).boxed().shared();
        self
    }

    /// Returns the dashboard's routes, which can be mounted under any prefix.
    ///
    /// Unlike `nest`, axum's `nest_service` also serves the prefix with a slash after it.
    ///
    /// The routes bound the memory of uploads and responses, and drop those whose clients stall. Only the application's
    /// server can close an idle connection, and `axum::serve` never does; the server of [`listen`](Self::listen) does.
    pub fn router(self) -> Router {
        routes::router(Arc::new(self.state))
    }

    /// Binds a server for the dashboard alone. Call [`Server::run`] to answer requests.
    ///
    /// # Errors
    ///
    /// Fails if the address is not a loopback address and there is no token, if the token is too short or is not
    /// printable ASCII, or if the address cannot be resolved or bound.
    pub async fn listen(self, address: impl ToSocketAddrs) -> Result<Server, ListenError> {
        Server::bind(self.state, address).await
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("access", &self.state.access).finish_non_exhaustive()
    }
}

//! Runs a workflow, in the caller's task or beside the rest of a program.

use std::future::pending;

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::workflow::Workflow;
use crate::core::report;
use crate::stream::cluster;
use crate::stream::graph::check_to_run;
use crate::stream::model::StreamError;
use crate::stream::observe::Summary;

/// A workflow that has been [spawned](Workflow::spawn). Dropping this handle closes the workflow in the background.
#[derive(Debug)]
#[must_use = "a workflow stops when this is dropped"]
pub struct Running {
    /// Dropping this sender stops the run.
    stop: oneshot::Sender<()>,
    run: JoinHandle<Result<Summary, StreamError>>,
    /// Closes when the run ends.
    is_running: watch::Receiver<()>,
}

impl Workflow {
    /// Runs the workflow until its inputs are drained and all is written. Dropping the future is like a crash.
    ///
    /// # Errors
    ///
    /// Returns [`StreamError::Invalid`] if the workflow has mistakes. The other variants of [`StreamError`] report a
    /// task that failed, a rejection without a dead-letter output, and saved state that cannot be used.
    pub async fn run(self) -> Result<Summary, StreamError> {
        self.run_until(pending::<()>()).await
    }

    /// Runs the workflow until its inputs are drained, or until `stop` ends. After a stop it reads no more, deals with
    /// what it has read, takes a checkpoint, and fires nothing early.
    ///
    /// An input that cannot be read again, such as a channel, is drained first.
    ///
    /// # Errors
    ///
    /// Fails as [`run`](Self::run) does, and with [`StreamError::Undrained`] if the segments of an input that cannot be
    /// read again are not written within 5 seconds of the stop.
    pub async fn run_until(self, stop: impl Future) -> Result<Summary, StreamError> {
        cluster::run_workflow(self.into_parts(), async { drop(stop.await) }).await
    }

    /// Checks the workflow, and runs it in the background. If it fails there, that is logged at once.
    ///
    /// # Errors
    ///
    /// Returns [`StreamError::Invalid`] if the workflow has mistakes.
    ///
    /// # Panics
    ///
    /// Panics outside a tokio runtime.
    pub fn spawn(self) -> Result<Running, StreamError> {
        check_to_run(&self.lock().graph)?;
        let name = self.name();
        let (stop, stopped) = oneshot::channel();
        let (running_guard, is_running) = watch::channel(());
        let run = tokio::spawn(async move {
            let _running_guard = running_guard;
            let result = self.run_until(stopped).await;
            result.inspect_err(|error| report(format_args!("workflow `{name}` has failed: {error}")))
        });
        Ok(Running { stop, run, is_running })
    }
}

impl Running {
    /// Waits until the workflow has completed or failed. [`close`](Self::close) then says which.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut is_running = self.is_running.clone();
        async move {
            let _ = is_running.changed().await;
        }
    }

    /// Stops the workflow as [`run_until`](Workflow::run_until) does, and returns its summary. What is still in an
    /// input's channel is written first.
    ///
    /// # Errors
    ///
    /// Returns the error with which the run failed, or [`StreamError::Undrained`] if such a channel's segments could
    /// not be written in time.
    pub async fn close(self) -> Result<Summary, StreamError> {
        drop(self.stop);
        match self.run.await {
            Ok(result) => result,
            Err(error) => Err(StreamError::Failed { task: "run".into(), at: None, error: error.into() }),
        }
    }
}

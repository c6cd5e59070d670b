//! A workflow that runs beside the rest of a program.

use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use super::workflow::Workflow;
use crate::core::report;
use crate::stream::model::StreamError;
use crate::stream::observe::Summary;

/// A workflow that has been [spawned](Workflow::spawn). Dropping it closes it in the background.
#[derive(Debug)]
#[must_use = "a workflow stops when this is dropped"]
pub struct Running {
    stop: oneshot::Sender<()>,
    run: JoinHandle<Result<Summary, StreamError>>,
    /// Closes when the run ends.
    is_running: watch::Receiver<()>,
}

impl Workflow {
    /// Checks it, and runs it in the background. If it fails there, that is logged at once.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn spawn(self) -> Result<Running, StreamError> {
        self.lock().check_to_run()?;
        let (name, (stop, stopped)) = (self.name(), oneshot::channel());
        let (alive, is_running) = watch::channel(());
        let run = async move {
            let (result, _alive) = (self.run_until(stopped).await, alive);
            result.inspect_err(|error| report(format_args!("workflow `{name}` has failed: {error}")))
        };
        Ok(Running { stop, run: tokio::spawn(run), is_running })
    }
}

impl Running {
    /// Waits until it has completed or failed. [`close`](Self::close) then says which.
    pub fn ended(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut is_running = self.is_running.clone();
        async move { _ = is_running.changed().await }
    }

    /// Stops it as [`run_until`](Workflow::run_until) does, and says how it has ended. What is still in an input's
    /// channel is written first, or else this fails.
    pub async fn close(self) -> Result<Summary, StreamError> {
        drop(self.stop);
        self.run
            .await
            .unwrap_or_else(|error| Err(StreamError::Failed { task: "run".into(), at: None, error: error.into() }))
    }
}

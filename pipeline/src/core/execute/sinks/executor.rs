//! The trait through which a user chooses where background sinks run.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};

use tokio::runtime::Handle;

/// A background sink's call, for a [`SinkExecutor`] to run.
pub type SinkTask = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Where background sinks run. A tokio [`Handle`] is one.
///
/// Neither method may wait for the work, and one task may wait for another or for a job. Work that is dropped
/// unfinished counts as a failure of its sink.
pub trait SinkExecutor: Send + Sync + 'static {
    /// Polls a call to its end: its wrappers, its function if that is async, and its handlers.
    fn spawn(&self, task: SinkTask);

    /// Calls a sync sink's function where it may block.
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>);
}

impl SinkExecutor for Handle {
    fn spawn(&self, task: SinkTask) {
        Handle::spawn(self, task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        Handle::spawn_blocking(self, job);
    }
}

impl<E: SinkExecutor + ?Sized> SinkExecutor for Arc<E> {
    fn spawn(&self, task: SinkTask) {
        E::spawn(self, task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        E::spawn_blocking(self, job);
    }
}

/// The user's executor, made on first use.
pub(crate) type LazyExecutor = LazyLock<Box<dyn SinkExecutor>, Box<dyn FnOnce() -> Box<dyn SinkExecutor> + Send>>;

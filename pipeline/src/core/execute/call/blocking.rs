//! Runs sync functions on blocking threads, and provides a runtime for callers that have none.

use std::sync::{Arc, LazyLock, OnceLock};
use std::{future, thread};

use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};
use tracing::{Dispatch, Span, dispatcher};

use super::{Answer, Call};
use crate::core::execute::sinks::SinkExecutor;
use crate::core::results::catch;

/// Returns the caller's tokio runtime. Where there is none, it returns one that all pipelines share, on a thread of its
/// own.
pub(crate) fn runtime() -> Handle {
    static SHARED: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("the system has the resources for a runtime");
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(future::pending::<()>()));
        handle
    });
    Handle::try_current().unwrap_or_else(|_| SHARED.clone())
}

/// Keeps the attempts of one blocking call from overlapping.
///
/// A thread cannot be cancelled, so an attempt that timed out may still be running. Each attempt holds the lock until
/// its function has returned. The lock is made on first use, because most calls never block.
#[derive(Default)]
pub(crate) struct BlockingThread(OnceLock<Arc<Mutex<()>>>);

impl BlockingThread {
    /// Starts `function` for `call` on a blocking thread, after any earlier attempt has ended. The answer comes through
    /// the receiver. If that is dropped before a thread is free, the function is not called.
    pub async fn start(
        &self,
        call: &Call<'_>,
        function: impl FnOnce() -> Answer + Send + 'static,
    ) -> oneshot::Receiver<Answer> {
        let busy = self.0.get_or_init(Arc::default).clone().lock_owned().await;
        let span = Span::current();
        let dispatch = dispatcher::get_default(Dispatch::clone);
        let (sender, receiver) = oneshot::channel();
        let job: Box<dyn FnOnce() + Send> = Box::new(move || {
            if sender.is_closed() {
                return;
            }
            let result = dispatcher::with_default(&dispatch, || span.in_scope(|| catch(function)));
            // The function has dropped its handles on runs by now. So the caller finds the results unshared, and the
            // thread idle.
            drop((span, busy));
            let _ = sender.send(result);
        });
        if call.node.is_background() {
            call.run.plan().background.spawn_blocking(job);
        } else {
            runtime().spawn_blocking(job);
        }
        receiver
    }

    /// Returns whether any attempt has been started on a thread.
    #[inline]
    pub fn has_been_used(&self) -> bool {
        self.0.get().is_some()
    }

    /// Waits until no attempt is on the thread.
    pub async fn wait_until_idle(&self) {
        if let Some(busy) = self.0.get() {
            drop(busy.lock().await);
        }
    }

    /// Drops `permit` once no attempt is on the thread.
    pub fn release_when_idle(&self, permit: impl Send + 'static) {
        if let Some(busy) = self.0.get()
            && busy.try_lock().is_err()
        {
            let busy = busy.clone();
            let release = async move {
                drop(busy.lock().await);
                drop(permit);
            };
            SinkExecutor::spawn(&runtime(), Box::pin(release));
        }
    }
}

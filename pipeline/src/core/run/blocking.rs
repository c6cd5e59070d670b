//! Where sync and async meet: sync functions on blocking threads, and a runtime for callers who have none.

use std::sync::{Arc, LazyLock, OnceLock};
use std::{future, thread};

use tokio::runtime::Handle;
use tokio::sync::{Mutex, oneshot};
use tracing::{Dispatch, Span, dispatcher};

use crate::core::component::SyncBody;
use crate::core::error::catch;
use crate::{Call, Error, Fault, Outcome, SinkExecutor};

/// The caller's runtime, or else one that all pipelines share.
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

/// The blocking thread of one call, over all its attempts.
///
/// A thread cannot be cancelled, so an attempt that timed out may still be on it.
#[derive(Default)]
pub(crate) struct Thread(OnceLock<Arc<Mutex<()>>>);

impl Thread {
    pub async fn invoke(&self, call: &Call<'_>, body: SyncBody) -> Result<Outcome, Error> {
        let occupied = self.0.get_or_init(Arc::default).clone().lock_owned().await;
        let (position, index) = (call.node.position, call.index);
        // A background call is already counted under its sink.
        let fork = call.run.fork((!call.node.is_background()).then_some(position));
        let (span, dispatch) = (Span::current(), dispatcher::get_default(Dispatch::clone));
        let (sender, receiver) = oneshot::channel();
        let job: Box<dyn FnOnce() + Send> = Box::new(move || {
            if sender.is_closed() {
                return;
            }
            let call = fork.call(&fork.plan().nodes[position], index);
            let result = dispatcher::with_default(&dispatch, || span.in_scope(|| catch(|| body.invoke(&call))));
            drop((span, fork, occupied));
            let _ = sender.send(result);
        });
        if call.node.is_background() {
            call.run.plan().background.spawn_blocking(job);
        } else {
            runtime().spawn_blocking(job);
        }
        receiver.await.unwrap_or_else(|_| Err(Fault::Abandoned.into()))
    }

    /// Waits until no attempt is on the thread.
    pub async fn vacated(&self) {
        if let Some(occupied) = self.0.get() {
            drop(occupied.lock().await);
        }
    }

    /// Drops `permit` once no attempt is on the thread.
    pub fn release_when_vacated(&self, permit: impl Send + 'static) {
        if let Some(occupied) = self.0.get().filter(|occupied| occupied.try_lock().is_err()).cloned() {
            SinkExecutor::spawn(
                &runtime(),
                Box::pin(async move {
                    drop(occupied.lock().await);
                    drop(permit);
                }),
            );
        }
    }
}

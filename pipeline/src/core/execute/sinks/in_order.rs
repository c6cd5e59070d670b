//! Lines up the calls of a sink that runs in order: each waits for the one before it.

use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::core::base::lock;

/// The end of the line, which is the signal that the last call has ended.
#[derive(Default)]
pub(crate) struct InOrderQueue(Mutex<Option<oneshot::Receiver<()>>>);

/// One call's position in an [`InOrderQueue`].
pub(crate) struct QueuedCall {
    /// Resolves when the call before this one has ended.
    previous: Option<oneshot::Receiver<()>>,
    /// Lets the next call start when it is dropped.
    _ended: oneshot::Sender<()>,
}

impl InOrderQueue {
    /// Adds a call at the end of the queue.
    pub fn push(&self) -> QueuedCall {
        let (sender, receiver) = oneshot::channel();
        QueuedCall { previous: lock(&self.0).replace(receiver), _ended: sender }
    }
}

impl QueuedCall {
    /// Waits until it is this call's turn.
    pub async fn wait(&mut self) {
        if let Some(previous) = self.previous.take() {
            let _ = previous.await;
        }
    }
}

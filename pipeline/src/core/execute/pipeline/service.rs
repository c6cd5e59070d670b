//! Makes a pipeline a `tower` service.

use std::any::Any;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use super::Pipeline;
use crate::core::results::{Output, RunError};

/// A pipeline is always ready: a run itself waits when the background sinks are behind.
impl<I: Any + Send + Sync, R: 'static> tower_service::Service<I> for Pipeline<I, R> {
    type Response = Output;
    type Error = RunError;
    type Future = BoxFuture<'static, Result<Output, RunError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), RunError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, input: I) -> Self::Future {
        Box::pin(self.run_detached(input))
    }
}

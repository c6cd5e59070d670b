//! Runs one pipeline on many inputs, several at a time.

use std::any::Any;
use std::pin::Pin;
use std::task::Poll;
use std::{fmt, task};

use futures_util::stream;
use futures_util::stream::{BoxStream, Stream, StreamExt};
use tokio::task::JoinHandle;
use tracing::Instrument;
use tracing::instrument::WithSubscriber;

use super::Pipeline;
use crate::core::execute::call::runtime;
use crate::core::results::{Output, RunError};

impl<I: Any + Send + Sync, R: 'static> Pipeline<I, R> {
    /// Runs the pipeline on each input, up to `limit` at a time (0 counts as 1), and yields the results in the inputs'
    /// order.
    ///
    /// ```
    /// # use pipeline::prelude::*;
    /// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
    /// # let pipeline = Pipeline::<u32>::builder("demo").build().unwrap();
    /// let mut runs = pipeline.run_all(1..=100, 8);
    /// while let Some(result) = runs.next().await {
    ///     println!("{:?}", result.map(|output| output.ending()));
    /// }
    /// # });
    /// ```
    pub fn run_all<'a>(&'a self, inputs: impl IntoIterator<Item = I, IntoIter: Send + 'a>, limit: usize) -> Runs<'a> {
        self.run_stream(stream::iter(inputs), limit)
    }

    /// Like [`run_all`](Self::run_all), but for a `Stream` of inputs.
    pub fn run_stream<'a>(&'a self, inputs: impl Stream<Item = I> + Send + 'a, limit: usize) -> Runs<'a> {
        Runs(inputs.map(|input| self.spawn(input)).buffered(limit.max(1)).boxed())
    }

    /// Starts a run as a task, which is aborted if the returned future is dropped. It has to be a task, because a run
    /// that stood still until the caller polled it could hold a permit that the caller is waiting for.
    fn spawn(&self, input: I) -> impl Future<Output = Result<Output, RunError>> + use<I, R> {
        let run = self.run_detached(input).in_current_span().with_current_subscriber();
        let task = AbortOnDrop(runtime().spawn(run));
        async move {
            // The block must own the whole guard, and not only its field.
            let mut task = task;
            (&mut task.0).await.expect("the runtime outlives the stream that is polled on it")
        }
    }
}

struct AbortOnDrop<T>(JoinHandle<T>);

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The results of [`Pipeline::run_all`], as a `Stream`. Each run is a task, and dropping the stream drops them.
#[must_use = "nothing runs until the results are asked for"]
pub struct Runs<'a>(BoxStream<'a, Result<Output, RunError>>);

impl Runs<'_> {
    /// Returns the next result, or `None` after the last. A failed run does not end the others.
    pub async fn next(&mut self) -> Option<Result<Output, RunError>> {
        self.0.next().await
    }
}

impl Stream for Runs<'_> {
    type Item = Result<Output, RunError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for Runs<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runs").finish_non_exhaustive()
    }
}

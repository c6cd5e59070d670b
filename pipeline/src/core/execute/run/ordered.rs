//! Runs numbered tasks concurrently, with the same outcome as if they ran one after another.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

/// Runs tasks `0..count`, up to `limit` at a time, and ends as a loop over them would: with the first error in that
/// order, and its task's number.
///
/// An error cancels the later tasks at once. The earlier ones go on, since one of them may still fail.
pub(crate) async fn run_ordered<E, F: Future<Output = Result<(), E>>>(
    count: usize,
    limit: usize,
    start: impl Fn(usize) -> F,
) -> Result<(), (usize, E)> {
    if count.min(limit) <= 1 {
        for number in 0..count {
            start(number).await.map_err(|error| (number, error))?;
        }
        return Ok(());
    }
    let mut waiting = 0..count;
    let mut spare = SpareBox::default();
    let mut running = FuturesUnordered::new();
    let mut result = Ok(());
    loop {
        let ended = match if running.len() < limit { waiting.next() } else { None } {
            Some(number) => match poll_fn(|context| Poll::Ready(spare.start(|| start(number), context))).await {
                FirstPoll::Ended(output) => (number, output),
                FirstPoll::Waits(task) => {
                    running.push(Numbered { number, task });
                    continue;
                }
            },
            None => match running.next().await {
                Some(ended) => ended,
                None => return result,
            },
        };
        if let (number, Err(error)) = ended {
            waiting = 0..0;
            running = mem::take(&mut running).into_iter().filter(|other| other.number < number).collect();
            result = Err((number, error));
        }
    }
}

/// A box that serves one task after another, until a task has to wait and keeps it.
pub(super) struct SpareBox<F>(Option<Pin<Box<F>>>);

/// What became of a task that was polled once.
pub(super) enum FirstPoll<F: Future> {
    Ended(F::Output),
    Waits(Pin<Box<F>>),
}

impl<F> Default for SpareBox<F> {
    fn default() -> Self {
        Self(None)
    }
}

impl<F: Future> SpareBox<F> {
    /// Makes a task, and polls it once.
    #[inline]
    pub fn start(&mut self, new_task: impl FnOnce() -> F, context: &mut Context<'_>) -> FirstPoll<F> {
        let mut task = match self.0.take() {
            Some(mut spare) => {
                spare.set(new_task());
                spare
            }
            None => Box::pin(new_task()),
        };
        match task.as_mut().poll(context) {
            Poll::Ready(output) => {
                self.0 = Some(task);
                FirstPoll::Ended(output)
            }
            Poll::Pending => FirstPoll::Waits(task),
        }
    }

    /// Keeps the box of a task that has ended.
    #[inline]
    pub fn keep(&mut self, ended: Pin<Box<F>>) {
        self.0 = Some(ended);
    }
}

/// A task whose number can be read while it runs, so that later tasks can be picked out and cancelled.
struct Numbered<F> {
    number: usize,
    task: Pin<Box<F>>,
}

impl<F: Future> Future for Numbered<F> {
    type Output = (usize, F::Output);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.task.as_mut().poll(context).map(|output| (self.number, output))
    }
}

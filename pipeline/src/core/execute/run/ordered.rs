//! Runs numbered tasks concurrently, with the same outcome as if they ran one after another.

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
    let mut running = FuturesUnordered::new();
    let mut result = Ok(());
    loop {
        for number in waiting.by_ref().take(limit - running.len()) {
            running.push(Numbered { number, task: Box::pin(start(number)) });
        }
        match running.next().await {
            None => return result,
            Some((_, Ok(()))) => {}
            Some((number, Err(error))) => {
                waiting = 0..0;
                running = mem::take(&mut running).into_iter().filter(|other| other.number < number).collect();
                result = Err((number, error));
            }
        }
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

//! Ends the overlapping calls of a resumable run after one of them has failed.
//!
//! Any other run cancels the later calls, and waits for the earlier ones. A resumable run must do neither: a cancelled
//! call would be made again, and an earlier call may wait for days. So the failure is held back until each running
//! call has ended or can only wait.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;

use super::resumer::Resumer;
use crate::core::base::lock;
use crate::core::execute::call::EarlyEnd;

/// The first failure among numbered tasks, such as the steps of a group or the calls for a step's objects.
#[derive(Default)]
pub(super) struct HeldFailure(Mutex<TaskState>);

#[derive(Default)]
struct TaskState {
    running: usize,
    /// The failure of the task with the lowest number.
    failure: Option<(usize, EarlyEnd)>,
}

impl TaskState {
    fn has_failed_before(&self, number: usize) -> bool {
        self.failure.as_ref().is_some_and(|&(failed, _)| failed < number)
    }
}

impl HeldFailure {
    /// Runs one task, unless an earlier one has failed. A task that fails or does not start never returns, so that
    /// nothing starts that depends on it.
    pub async fn task(&self, number: usize, task: impl Future<Output = Result<(), EarlyEnd>>) -> Result<(), EarlyEnd> {
        if lock(&self.0).has_failed_before(number) {
            return pending().await;
        }
        lock(&self.0).running += 1;
        let result = task.await;
        {
            let mut state = lock(&self.0);
            state.running -= 1;
            let Err(failure @ EarlyEnd::Failed(_)) = result else { return result };
            if !state.has_failed_before(number) {
                state.failure = Some((number, failure));
            }
        }
        pending().await
    }

    /// Polls the future that runs all tasks, and returns its result or else the failure.
    pub async fn finish(
        &self,
        resumer: &dyn Resumer,
        tasks: impl Future<Output = Result<(), (usize, EarlyEnd)>>,
    ) -> Result<(), (usize, EarlyEnd)> {
        let mut tasks = pin!(tasks);
        let mut idle = None;
        poll_fn(|context| {
            if let Poll::Ready(result) = tasks.as_mut().poll(context) {
                return Poll::Ready(result);
            }
            let mut state = lock(&self.0);
            if state.failure.is_none() {
                return Poll::Pending;
            }
            let idle = idle.get_or_insert_with(|| resumer.hold_failure());
            if state.running > 0 && idle.as_mut().poll(context).is_pending() {
                return Poll::Pending;
            }
            Poll::Ready(state.failure.take().map_or(Ok(()), Err))
        })
        .await
    }
}

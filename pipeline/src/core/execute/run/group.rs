//! Overlaps the steps of a `concurrently` group, with the same outcome as if they ran in written order.
//!
//! A step depends only on earlier ones. So one pass over the steps in order starts every step that can start, and the
//! steps need no way to wake each other.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::task::Poll;

use tokio::sync::SetOnce;

use super::Run;
use super::ordered::{FirstPoll, SpareBox};
use super::steps::run_step;
use crate::core::execute::call::{Call, EarlyEnd};
use crate::core::execute::plan::PlanNode;

/// How far one step of a group has come.
enum StepProgress<F> {
    NotStarted,
    Running(Pin<Box<F>>),
    Ended,
}

/// Runs the steps of a group. If one ends the run, the later ones are cancelled and their calls are retracted, while
/// the earlier ones go on.
pub(super) async fn run_group(run: &Run, nodes: &[PlanNode]) -> Result<(), EarlyEnd> {
    // Only an evaluator or a handler that reads the run waits for earlier steps after its own has started.
    let signal_count = if nodes[0].group_reads_run { nodes.len() } else { 0 };
    let signals: Vec<SetOnce<()>> = (0..signal_count).map(|_| SetOnce::new()).collect();
    let start = |index: usize| run_step(run, &nodes[index], signals.get(..index).unwrap_or(&[]));
    let retract_later = |(last, early_end): (usize, EarlyEnd)| {
        nodes[last + 1..].iter().flat_map(|node| run.calls(node)).for_each(Call::retract);
        early_end
    };
    #[cfg(feature = "__queue")]
    if let Some(resumer) = run.resumer() {
        let held = super::held_failure::HeldFailure::default();
        let steps = overlap(nodes, &signals, |index| held.task(index, start(index)));
        return Box::pin(held.finish(resumer, steps)).await.map_err(retract_later);
    }
    overlap(nodes, &signals, start).await.map_err(retract_later)
}

/// Polls the steps that `start` makes, each once those that it waits for have ended, and sets their `signals`. It
/// returns the first early end in written order, with its step's index.
fn overlap<F: Future<Output = Result<(), EarlyEnd>>>(
    nodes: &[PlanNode],
    signals: &[SetOnce<()>],
    start: impl Fn(usize) -> F,
) -> impl Future<Output = Result<(), (usize, EarlyEnd)>> {
    let mut steps: Vec<StepProgress<F>> = nodes.iter().map(|_| StepProgress::NotStarted).collect();
    let mut spare = SpareBox::default();
    let mut early_end = None;
    poll_fn(move |context| {
        let mut is_waiting = false;
        for index in 0..steps.len() {
            let has_ended = |&earlier: &usize| matches!(steps[earlier], StepProgress::Ended);
            let poll = match &steps[index] {
                StepProgress::Ended => continue,
                StepProgress::NotStarted if !nodes[index].waits_for.iter().all(has_ended) => continue,
                _ => match mem::replace(&mut steps[index], StepProgress::Ended) {
                    StepProgress::Running(mut step) => match step.as_mut().poll(context) {
                        Poll::Ready(result) => {
                            spare.keep(step);
                            FirstPoll::Ended(result)
                        }
                        Poll::Pending => FirstPoll::Waits(step),
                    },
                    _ => spare.start(|| start(index), context),
                },
            };
            match poll {
                FirstPoll::Waits(step) => {
                    steps[index] = StepProgress::Running(step);
                    is_waiting = true;
                }
                FirstPoll::Ended(Ok(())) => {
                    if let Some(signal) = signals.get(index) {
                        let _ = signal.set(());
                    }
                }
                FirstPoll::Ended(Err(end)) => {
                    early_end = Some((index, end));
                    steps.truncate(index);
                    break;
                }
            }
        }
        if is_waiting { Poll::Pending } else { Poll::Ready(early_end.take().map_or(Ok(()), Err)) }
    })
}

//! Workflows with many inputs, each of which reaches only some of the edges into a task.

use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Segments, Trigger, Window, Workflow, limits};

use crate::support::*;

#[tokio::test]
async fn the_most_inputs_keep_their_turns_and_one_watermark() {
    let flow = Workflow::new("many");
    // Most inputs are short or empty, and every 64th needs a second turn.
    let length = |input: usize| if input.is_multiple_of(64) { 1500 } else { input % 7 };
    let inputs = (0..limits::INPUTS).map(|input| {
        let segments = (0..length(input)).map(move |time| (input, time));
        Segments::clone(&flow.input(&format!("in {input}"), from_iter(segments)))
    });
    let all = inputs.reduce(|all, more| all.merge(&more)).unwrap().task("merged");
    let out = collect("out", &all);
    let window = all.window(Window::fixed("w", |segment: &(usize, usize)| segment.1, 500), count());
    let firings = collect("firings", &window.trigger(Trigger::watermark().discarding()));
    let dead = collect("dead", &flow.dead_letters());
    flow.run().await.unwrap();

    let mut expected: Vec<_> =
        (0..limits::INPUTS).flat_map(|input| (0..length(input)).map(move |time| (input, time))).collect();
    expected.sort_by_key(|&(_, time)| time / 1024);
    assert!(out.all() == expected && dead.all().is_empty());
    assert_eq!(lowers(&firings), [(0, expected.len() as u64 - 4000), (500, 2000), (1000, 2000)]);
}

#[tokio::test]
async fn a_timer_of_a_quiet_input_gets_through_a_task_that_another_input_keeps_busy() {
    let flow = Workflow::new("timer");
    let ((quiet, rarely), (busy, often)) = (live::<u64>(&flow, "quiet"), live::<u64>(&flow, "busy"));
    let firings = rarely.window(Window::global("w"), count()).trigger(Trigger::timer(ms(10)));
    let out = collect("out", &firings.map("value", |firing| firing.value).merge(&often));
    let script = async {
        quiet.send(0).await.unwrap();
        for round in 2..5 {
            busy.send(round).await.unwrap();
            until(|| out.all().ends_with(&[1, 1]) && out.all().contains(&round)).await;
        }
    };
    assert_eq!(flow.run_until(script).await.unwrap()["busy"].read, 3);
}

//! How much is read at a time, when batches close, and the order of what has no input segment.

use pipeline::prelude::*;
use pipeline::stream::aggregation::{conj, count};
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Firing, Trigger, Window, Workflow};
use tokio::time::{Instant, sleep};

use crate::support::*;

#[step]
async fn dawdle(#[input] number: &u32) -> u32 {
    sleep(ms(100)).await;
    *number
}

#[tokio::test(start_paused = true)]
async fn one_slow_batch_on_a_side_branch_does_not_keep_the_reads_small() {
    let (flow, batches) = (Workflow::new("side"), Log::default());
    let (input, noted) = (flow.input("in", from_iter(0..100_000u32)), batches.clone());
    input.filter("first", |&number| number == 0).step(dawdle).output("slow", discard());
    input.output("every", Batches(noted));
    flow.run().await.unwrap();
    assert!(batches.all().len() < 200, "{} batches", batches.all().len());
}

struct Batches(Log<usize>);

impl pipeline::stream::plugin::OutputPlugin<u32> for Batches {
    fn about(&self) -> pipeline::stream::plugin::About {
        pipeline::stream::plugin::About::new("batch sizes")
    }

    async fn write(&mut self, segments: &[u32]) -> Result<(), pipeline::Error> {
        self.0.push(segments.len());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn batches_that_cannot_fill_do_not_wait_for_their_timeout() {
    let (flow, start) = (Workflow::new("stall"), Instant::now());
    let rare = flow.input("in", from_iter(0..60_000u32)).filter("rare", |number| number % 100 == 0).batch_size(700);
    let out = collect("out", &rare.task("second").batch_size(1000));
    flow.run().await.unwrap();
    assert_eq!((out.all().len(), start.elapsed()), (600, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn completion_firings_fan_in_by_branch_and_not_by_timing() {
    for slow in 0..2 {
        let flow = Workflow::new("order");
        let input = flow.input("in", from_iter([1u32]));
        let branches = [0, 1].map(|branch| {
            let firings = input.window(Window::global(&format!("w{branch}")), count()).trigger(Trigger::watermark());
            let numbers = firings.map(&format!("number {branch}"), move |_| branch);
            (*if branch == slow { numbers.step(dawdle) } else { numbers.task("quick") }).clone()
        });
        let out = collect("out", &branches[0].merge(&branches[1]));
        flow.run().await.unwrap();
        assert_eq!(out.all(), [0, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_firings_of_a_window_over_two_inputs_advance_the_next_for_both() {
    let flow = Workflow::new("stages");
    let ((ahead, first), (behind, second)) = (live::<i64>(&flow, "ahead"), live::<i64>(&flow, "behind"));
    let tens = first.merge(&second).task("tens").window(Window::fixed("tens", |key: &i64| *key, 10), count());
    let lowers = tens
        .trigger(Trigger::watermark())
        .map("lower", |firing: Firing<(), u64>| firing.lower.unwrap().time().millis());
    let out = collect(
        "out",
        &lowers.window(Window::fixed("twenties", |key: &i64| *key, 20), conj()).trigger(Trigger::watermark()),
    );
    let feeding = async {
        ahead.send(1000).await.unwrap();
        sleep(ms(10)).await;
        for key in [1, 11, 21, 31] {
            behind.send(key).await.unwrap();
        }
        sleep(ms(10)).await;
    };
    flow.run_until(feeding).await.unwrap();
    assert_eq!(crate::support::lowers(&out), [(0, vec![0, 10])]);
}

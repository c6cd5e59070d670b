//! The runs that a task makes of its pipeline, one for each segment.

use std::collections::HashSet;
use std::thread;
use std::time::UNIX_EPOCH;

use pipeline::prelude::*;
use pipeline::stream::Workflow;
use pipeline::stream::plugin::from_iter;
use pipeline::{Builder, PipelineTag};

use crate::support::*;

struct Receipt(u32);

#[step]
fn charge(#[input] number: &u32, #[state] log: &Log<String>) -> Receipt {
    log.push(format!("charge {number}"));
    Receipt(*number)
}

#[sink]
fn refund(#[current] receipt: &Receipt, #[state] log: &Log<String>) {
    log.push(format!("refund {}", receipt.0));
}

fn is_first_try_of_two(number: u32, log: &Log<String>) -> bool {
    number == 2 && log.all().iter().filter(|line| *line == "charge 2").count() == 1
}

/// Fails the first time that it gets the number 2.
#[step]
fn double(#[input] number: &u32, #[state] log: &Log<String>) -> Result<u32, &'static str> {
    if is_first_try_of_two(*number, log) { Err("down") } else { Ok(number * 2) }
}

/// Fails the first time that it gets the number 2.
#[sink(background)]
async fn ship(#[input] number: &u32, #[state] log: &Log<String>) -> Result<(), &'static str> {
    tokio::time::sleep(ms(5)).await;
    if is_first_try_of_two(*number, log) { Err("down") } else { Ok(()) }
}

fn logged() -> (Builder<u32>, Log<String>) {
    let log = Log::default();
    (Pipeline::builder("order").state(log.clone()), log)
}

#[tokio::test(start_paused = true)]
async fn an_output_hook_can_take_results() {
    for (peers, can_undo) in [(1, false), (1, true), (2, false), (2, true)] {
        let (builder, _) = logged();
        let builder = if can_undo { builder.step(charge.undo_with(refund)) } else { builder.step(charge) };
        let taken = Log::default();
        let log = taken.clone();
        let builder = builder.step(double).on_output(move |output| {
            log.push(output.try_take::<Receipt>().map(|receipt| receipt.0).map_err(|error| error.to_string()));
        });
        let flow = Workflow::new("hook");
        let task = flow.input("in", from_iter([1u32, 2, 3])).pipeline(builder.returning::<u32>().build().unwrap());
        let out = collect("out", &task.peers(peers).requeue(1));
        assert_eq!(flow.run().await.unwrap()["order"].requeued, 1);
        let mut taken = taken.all();
        taken.sort();
        assert_eq!(taken, [Ok(1), Ok(2), Ok(3)], "{peers} peer(s), undo: {can_undo}");
        assert_eq!(out.all(), [2, 4, 6]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_background_sink_fails_is_undone_before_its_segment_is_repeated() {
    for peers in [1, 2] {
        let (builder, log) = logged();
        let pipeline = builder.step(charge.undo_with(refund)).sink(ship).build().unwrap();
        let flow = Workflow::new("undo");
        flow.input("in", from_iter([1u32, 2, 3])).pipeline::<()>(pipeline).peers(peers).requeue(1);
        // The workflow closes the pipeline at its end, and `close` reports every background sink that has ever failed.
        assert_has(flow.run().await.unwrap_err().to_string(), &["sink `ship` of `order` failed 1 time(s)"]);
        let (repeated, mut others): (Vec<_>, Vec<_>) = log.all().into_iter().partition(|line| line.ends_with('2'));
        others.sort();
        assert_eq!(repeated, ["charge 2", "refund 2", "charge 2"], "{peers} peer(s)");
        assert_eq!(others, ["charge 1", "charge 3"], "{peers} peer(s)");
    }
}

#[step]
fn receipts(#[input] number: &u32) -> Many<Receipt> {
    (0..*number).map(|_| Receipt(*number)).collect()
}

#[step]
fn total(#[current] receipts: All<'_, Receipt>) -> u32 {
    receipts.into_iter().map(|receipt| receipt.0).sum()
}

#[tokio::test(start_paused = true)]
async fn a_run_sees_no_results_of_the_segment_before_it() {
    let pipeline = Pipeline::builder("total").step(receipts).step(total).returning::<u32>().build().unwrap();
    let flow = Workflow::new("reuse");
    let out = collect("out", &flow.input("in", from_iter([3u32, 0, 1, 2, 0])).pipeline(pipeline).batch_size(5));
    flow.run().await.unwrap();
    assert_eq!(out.all(), [9, 0, 1, 4, 0]);
}

/// Returns its run's uid and start time, and takes long enough for the clock to move.
#[step]
fn identify(#[input] _number: &u32, run: &PipelineTag) -> (String, u128) {
    thread::sleep(ms(2));
    (run.uid().to_owned(), run.started_at().duration_since(UNIX_EPOCH).unwrap().as_micros())
}

#[tokio::test]
async fn each_run_of_a_batch_has_its_own_uid_and_start_time() {
    let flow = Workflow::new("tags");
    let input = flow.input("in", from_iter(0..20u32));
    let pipeline = Pipeline::builder("tagged").step(identify).returning::<(String, u128)>().build().unwrap();
    let outs = [collect("of step", &input.step(identify)), collect("of pipeline", &input.pipeline(pipeline))];
    flow.run().await.unwrap();
    for out in outs {
        let (uids, starts): (HashSet<_>, Vec<_>) = out.all().into_iter().unzip();
        assert_eq!(uids.len(), 20);
        assert!(starts.is_sorted_by(|earlier, later| earlier < later), "{starts:?}");
    }
}

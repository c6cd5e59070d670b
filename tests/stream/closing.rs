//! Stopping a workflow whose input cannot be read again.

use pipeline::prelude::*;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{from_stream, to_file};
use pipeline::stream::{Delivery, Ending, StreamError, Trigger, Window, Workflow};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::support::*;

#[step]
async fn wait(#[input] millis: &u64) -> u64 {
    sleep(ms(*millis)).await;
    *millis
}

#[tokio::test]
async fn closing_at_once_writes_all_that_is_in_the_channel() {
    let (flow, folder) = (Workflow::new("rows"), Folder::new("", ""));
    let (sender, rows) = live::<u64>(&flow, "in");
    rows.delivery(Delivery { max_pending: 4, ..Delivery::default() }).output("out", to_file(folder.path("out.jsonl")));
    let running = flow.spawn().unwrap();
    (0..70).for_each(|row| sender.try_send(row).unwrap());

    assert_eq!(running.close().await.unwrap().ending, Some(Ending::Stopped));
    assert_eq!(folder.text("out.jsonl").lines().count(), 70);
    assert!(sender.try_send(70).is_err(), "a row was accepted that nobody reads");
}

#[tokio::test(start_paused = true)]
async fn draining_fires_windows_only_if_the_channel_has_ended() {
    for (has_ended, ending, fired) in [(false, Ending::Stopped, vec![]), (true, Ending::Completed, vec![(0, 70)])] {
        let flow = Workflow::new("rows");
        let (sender, rows) = live::<u64>(&flow, "in");
        let waited = rows.step(wait);
        let totals = collect("totals", &waited.window(Window::global("w"), count()).trigger(Trigger::watermark()));
        let (out, running) = (collect("out", &waited), flow.spawn().unwrap());
        (0..70).for_each(|_| sender.try_send(10).unwrap());
        let _kept = (!has_ended).then_some(sender);
        sleep(ms(50)).await;

        assert_eq!(running.close().await.unwrap().ending, Some(ending));
        assert_eq!((out.all().len(), lowers(&totals)), (70, fired));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_gives_its_backlog_and_a_steady_one_does_not_hold_up_the_stop() {
    let flow = Workflow::new("streams");
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let backlog = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let out = collect("out", &flow.input("backlog", from_stream(backlog)).step(wait));
    let ticks = futures_util::stream::unfold((), |()| async { Some((sleep(ms(10)).await, ())) });
    collect("ticked", &flow.input("ticks", from_stream(ticks)));
    (0..300).for_each(|_| sender.send(1u64).unwrap());

    assert_eq!(flow.run_until(sleep(ms(5))).await.unwrap().ending, Some(Ending::Stopped));
    assert_eq!(out.all().len(), 300);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_drained_in_time_is_an_error() {
    for rows in [vec![1000; 70], vec![30_000]] {
        let flow = Workflow::new("rows");
        let (sender, input) = live::<u64>(&flow, "in");
        collect("out", &input.step(wait));
        let running = flow.spawn().unwrap();
        rows.into_iter().for_each(|row| sender.try_send(row).unwrap());
        assert!(matches!(running.close().await, Err(StreamError::Undrained { input }) if input == "in"));
    }
}

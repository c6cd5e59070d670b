//! Requeues, replays, restarts and flux policies.

use pipeline::prelude::*;
use pipeline::stream::aggregation::{conj, sum};
use pipeline::stream::plugin::{About, OutputPlugin, discard, from_iter};
use pipeline::stream::{Delivery, Ending, FluxPolicy, Route, Trigger, Window, Workflow};
use pipeline::{Error, IntoComponent};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Fails as often as a number's tens say.
#[step]
fn flaky(#[input] number: &u32, #[state] calls: &Log<u32>) -> Result<u32, String> {
    if calls.count(*number) as u32 <= number / 10 { Err(format!("not {number}")) } else { Ok(*number) }
}

fn flow() -> (Workflow, Log<u32>) {
    let calls = Log::default();
    (Workflow::new("delivery").state(calls.clone()), calls)
}

#[tokio::test]
async fn a_requeued_segment_gets_n_more_attempts_and_windows_still_see_input_order() {
    let ((flow, calls), before) = (flow(), Log::default());
    let noted = before.clone();
    let input =
        flow.input("in", from_iter([1u32, 20, 2, 30, 3, 40])).filter("before", move |number| noted.count(*number) > 0);
    let task = input.step(flaky).requeue(2).batch_size(6).route_error(
        Route::to(["errors"]),
        |failing| *failing.segment == 40,
        |_| [0],
    );
    let window = collect("window", &task.window(Window::global("w"), conj()).trigger(Trigger::watermark()));
    let (errors, dead) = (collect("errors", &task), collect("dead", &flow.dead_letters()));
    assert_eq!(flow.run().await.unwrap()["flaky"].requeued, 6);
    assert_eq!(calls.all(), [1, 20, 2, 30, 3, 40, 20, 30, 40, 20, 30, 40]);
    assert_eq!((lowers(&window), errors.all(), before.all().len()), (vec![(0, vec![1, 20, 2, 3])], vec![0], 6));
    assert_eq!(
        dead.all()[0].to_string(),
        "task `flaky` rejected segment 4 of in: it failed 3 time(s), last with: not 30"
    );
}

#[tokio::test]
async fn a_replay_runs_the_earlier_tasks_again_and_counts_once() {
    let (flow, fetches) = (Workflow::new("replay"), Log::default());
    let input =
        flow.input("in", from_iter([1u32, 2, 99, 3])).delivery(Delivery { max_replays: 4, ..Delivery::default() });
    // The second half of a number is ready once it has been fetched that often.
    let fetched =
        input.flat_map("fetch", move |number| [(number, true), (number * 100, fetches.count(number) as u32 >= number)]);
    let task = fetched.task("ready").batch_size(1).route(Route::replay(), |at| !at.output.1);
    let total = collect(
        "total",
        &task.window(Window::global("w"), sum(|half: &(u32, bool)| half.0)).trigger(Trigger::watermark()),
    );
    let (out, aside, dead) = (
        collect("out", &task.map("first", |half| half.0)),
        collect("aside", &fetched),
        collect("dead", &flow.dead_letters()),
    );
    assert_eq!(flow.run().await.unwrap()["ready"].replayed, 1 + 4 + 2);
    assert_eq!((out.all(), lowers(&total), aside.all().len()), (vec![1, 100, 2, 200, 99, 3, 300], vec![(0, 705)], 8));
    assert_has(dead.all()[0].to_string(), &["segment 3 of in", "4 replays"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_takes_too_long_is_replayed() {
    let ((flow, calls), start) = (flow(), Instant::now());
    let noted = calls.clone();
    let hanging = step_fn_async("hanging", move |call| {
        let number = *call.input::<u32>().unwrap();
        let hangs = noted.count(number) as u32 <= number;
        async move { Ok(if hangs { std::future::pending().await } else { number }) }
    });
    let delivery =
        Delivery { pending_timeout: ms(2500), input_retry_timeout: ms(1000), max_replays: 2, ..Delivery::default() };
    let out = collect("out", &flow.input("in", from_iter([2u32, 0, 3])).delivery(delivery).step(hanging));
    let dead = collect("dead", &flow.dead_letters());
    flow.run().await.unwrap();
    assert_eq!((out.all(), start.elapsed()), (vec![2, 0], ms(15_000)));
    assert_has(&dead.all()[0].reason, &["after 3s"]);
}

#[tokio::test(start_paused = true)]
async fn what_a_lost_peer_means_depends_on_the_flux_policy() {
    let run = async |policy, numbers: Vec<u32>| {
        let ((flow, _), start) = (flow(), Instant::now());
        let task =
            flow.input("in", from_iter(numbers)).step(flaky).group_by(|number| number % 2).peers(2).flux_policy(policy);
        let task = task.restart_if(|error| error.to_string() != "not 11");
        let totals = collect(
            "totals",
            &task.window(Window::global("w"), sum(|number: &u32| *number)).trigger(Trigger::watermark()),
        );
        flow.run().await.map(|_| (lowers(&totals), start.elapsed().as_secs())).map_err(|error| error.to_string())
    };
    let totals = vec![(0, 4), (0, 16)];
    assert_eq!(run(FluxPolicy::Recover, vec![1, 2, 10, 3, 4]).await, Ok((totals.clone(), 2)));
    assert_eq!(run(FluxPolicy::Continue, vec![1, 2, 10, 3, 4]).await, Ok((totals, 0)));
    assert_has(run(FluxPolicy::Continue, vec![1, 20]).await.unwrap_err(), &["not 20"]);
    assert_has(run(FluxPolicy::Kill, vec![1, 10]).await.unwrap_err(), &["not 10"]);
    assert_has(run(FluxPolicy::Recover, vec![1, 11]).await.unwrap_err(), &["not 11"]);
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_always_fails_its_peer_is_rejected_in_the_end() {
    let (flow, calls) = flow();
    let out = collect("out", &flow.input("in", from_iter([1u32, 990, 2])).step(flaky).restart_if(|_| true));
    let dead = collect("dead", &flow.dead_letters());
    assert_eq!(flow.run().await.unwrap()["flaky"].lost_peers, 11);
    assert_eq!((out.all(), calls.all().len(), dead.all().len()), (vec![1, 2], 13, 1));
}

struct FailsOnce(bool, Log<u32>);

impl OutputPlugin<u32> for FailsOnce {
    fn about(&self) -> About {
        About::new("it fails once")
    }

    async fn write(&mut self, segments: &[u32]) -> Result<(), Error> {
        if std::mem::take(&mut self.0) { Err("not yet".into()) } else { self.1.write(segments).await }
    }
}

#[tokio::test(start_paused = true)]
async fn a_bulk_function_and_a_plugin_get_their_batch_again_after_a_restart() {
    let (flow, (batches, out)) = (Workflow::new("again"), (Log::default(), Log::default()));
    let noted = batches.clone();
    let bulk =
        sink_fn(
            "bulk",
            move |call| if noted.count(call.input::<Vec<u32>>()?.clone()) == 1 { Err("down".into()) } else { Ok(()) },
        );
    let task = flow.input("in", from_iter([1u32, 2])).bulk(bulk).restart_if(|_| true).route_error(
        Route::none(),
        |_| true,
        |_| None,
    );
    task.output("out", FailsOnce(true, out.clone())).restart_if(|_| true);
    flow.run().await.unwrap();
    assert_eq!((batches.all(), out.all()), (vec![vec![1, 2]; 2], vec![1, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_for_a_back_off_and_fires_nothing() {
    let ((flow, _), start) = (flow(), Instant::now());
    let task = flow.input("in", from_iter([1u32, 990])).step(flaky.with_id("task")).restart_if(|_| true);
    task.output("out", discard());
    let totals =
        collect("totals", &task.window(Window::global("w"), sum(|number: &u32| *number)).trigger(Trigger::watermark()));
    assert_eq!(flow.run_until(sleep(ms(100))).await.unwrap().ending, Some(Ending::Interrupted));
    assert_eq!((start.elapsed(), totals.all()), (ms(100), vec![]));
}

#[tokio::test]
async fn a_replay_leaves_out_a_rejected_sibling_and_is_grouped_anew() {
    let ((flow, _), lookups) = (flow(), Log::default());
    let checked = flow.input("in", from_iter([()])).flat_map("split", |()| [990u32, 1]).step(flaky).reject_failures();
    let named = checked.map("look up", move |number| (lookups.count(number) > 1).then_some('a'));
    let task = named.task("users").group_by(|user| *user).route(Route::replay(), |at| at.output.is_none());
    let groups = collect("groups", &task.window(Window::global("w"), conj()).trigger(Trigger::watermark()));
    let dead = collect("dead", &flow.dead_letters());
    flow.run().await.unwrap();
    assert_eq!(
        (Vec::from_iter(groups.all().iter().map(|firing| firing.group)), dead.all().len()),
        (vec![Some('a')], 1)
    );
}

struct Picky(Log<u32>);

impl OutputPlugin<u32> for Picky {
    fn about(&self) -> About {
        About::new("it refuses 2")
    }

    async fn write(&mut self, segments: &[u32]) -> Result<(), Error> {
        if segments.contains(&2) { Err("not 2".into()) } else { self.0.write(segments).await }
    }
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_cannot_be_written_is_rejected_alone() {
    let (flow, out) = (Workflow::new("picky"), Log::default());
    flow.input("in", from_iter([1u32, 2, 3])).output("out", Picky(out.clone())).batch_size(3).restart_if(|_| true);
    let dead = collect("dead", &flow.dead_letters());
    assert_eq!((flow.run().await.unwrap()["out"].written, out.all()), (2, vec![1, 3]));
    assert_has(dead.all()[0].to_string(), &["segment 2 of in", "10 replays, and not 2"]);
}

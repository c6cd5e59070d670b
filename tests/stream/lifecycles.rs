//! Hooks and interval ticks.

use pipeline::Error;
use pipeline::prelude::*;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Lifecycle, Route, Trigger, Window, Workflow};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Notes each hook. It refuses to start at first, and the first call of one hook can fail.
#[derive(Clone, Default)]
struct Noting {
    log: Log<String>,
    refusals: usize,
    fails_in: &'static str,
}

impl Noting {
    fn note(&self, hook: &str) -> Result<(), Error> {
        if self.log.count(hook.into()) == 1 && hook == self.fails_in {
            Err(format!("{hook} failed").into())
        } else {
            Ok(())
        }
    }
}

impl Lifecycle for Noting {
    async fn start_task(&self, _: &mut Context) -> Result<bool, Error> {
        Ok(self.log.count("ask".into()) > self.refusals)
    }

    async fn before_task_start(&self, context: &mut Context) -> Result<(), Error> {
        context.insert("word", "call");
        self.note("start")
    }

    async fn before_batch(&self, _: &mut Context) -> Result<(), Error> {
        self.note("(")
    }

    async fn after_read_batch(&self, _: &mut Context) -> Result<(), Error> {
        self.note("read")
    }

    async fn after_batch(&self, _: &mut Context) -> Result<(), Error> {
        self.note(")")
    }

    async fn after_task_stop(&self, _: &mut Context) -> Result<(), Error> {
        self.note("stop")
    }

    async fn after_ack_segment(&self, _: &mut Context, number: u64) -> Result<(), Error> {
        self.note(&format!("ack{number}"))
    }

    async fn after_retry_segment(&self, _: &mut Context, number: u64) -> Result<(), Error> {
        self.note(&format!("retry{number}"))
    }
}

#[step]
fn called(#[context("word")] word: &str, #[state] hooks: &Noting) -> Result<u8, Error> {
    hooks.note(word).map(|()| 0)
}

async fn hooks_of(hooks: Noting, restarts: bool) -> (bool, String) {
    let flow = Workflow::new("hooks").state(hooks.clone());
    let task = flow
        .input("in", from_iter([1u8, 2, 3]))
        .step(called)
        .batch_size(2)
        .lifecycle(hooks.clone())
        .restart_if(move |_| restarts);
    let total = collect("total", &task.window(Window::global("w"), count()).trigger(Trigger::watermark()));
    let is_ok = flow.run().await.is_ok();
    assert_eq!(lowers(&total), Vec::from_iter(is_ok.then_some((0, 3))));
    (is_ok, hooks.log.all().join(" "))
}

#[tokio::test(start_paused = true)]
async fn hooks_run_in_order_and_what_they_add_reaches_the_function() {
    let start = Instant::now();
    let expected = "ask ask ask start ( read call call ) ( read call ) ( read ) stop";
    assert_eq!(hooks_of(Noting { refusals: 2, ..Noting::default() }, false).await, (true, expected.into()));
    assert_eq!(start.elapsed(), ms(500));
}

#[tokio::test(start_paused = true)]
async fn each_start_has_one_stop_whatever_fails() {
    for fails_in in ["start", "(", "read", "call", ")"] {
        for restarts in [false, true] {
            let (is_ok, log) = hooks_of(Noting { fails_in, ..Noting::default() }, restarts).await;
            let [starts, stops] = ["start", "stop"].map(|hook| log.matches(hook).count());
            assert_eq!((is_ok, starts, stops), (restarts, 1 + usize::from(restarts), starts), "{log}");
            assert_has(log, &[&format!("{fails_in} stop")]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_task_has_empty_batches_and_an_input_hears_of_acks_and_replays() {
    let (flow, hooks, tries) = (Workflow::new("input"), Noting::default(), Log::default());
    let (sender, input) = live::<u8>(&flow, "in");
    let task = input
        .lifecycle(hooks.clone())
        .task("again")
        .route(Route::replay(), move |at| tries.count(*at.output) == 1 && *at.output == 8);
    task.output("out", discard());
    let running = tokio::spawn(flow.run());
    sleep(ms(2500)).await;
    assert_eq!(hooks.log.all().join(" "), "ask start ( read ) ( read ) (");
    [7, 8].into_iter().for_each(|number| sender.try_send(number).unwrap());
    drop(sender);
    running.await.unwrap().unwrap();
    let told = hooks.log.all().into_iter().filter(|hook| hook.len() > 3 && !["read", "start"].contains(&&**hook));
    assert_eq!(Vec::from_iter(told), ["retry2", "ack1", "ack2", "stop"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_starts_with_its_least_peers_and_takes_more_as_they_come() {
    struct Staggered(Instant);
    impl Lifecycle for Staggered {
        async fn start_task(&self, context: &mut Context) -> Result<bool, Error> {
            Ok(self.0.elapsed().as_secs() as usize >= *context.get::<usize>("peer").unwrap())
        }
    }
    let (flow, start) = (Workflow::new("peers"), Instant::now());
    let working = step_fn_async("work", move |call| {
        let at = (start.elapsed().as_secs(), *call.context().get::<usize>("peer").unwrap());
        async move {
            sleep(ms(100)).await;
            Ok(at)
        }
    });
    let out = collect(
        "out",
        &flow
            .input("in", from_iter(0..90u8))
            .step(working)
            .peers_between(2, 3)
            .batch_size(1)
            .lifecycle(Staggered(start)),
    );
    flow.run().await.unwrap();
    assert_eq!((out.all()[0], out.all().iter().map(|at| at.1).max()), ((1, 0), Some(2)));
}

#[tokio::test(start_paused = true)]
async fn ticks_come_while_idle_never_overlap_the_function_and_can_fail_the_peer() {
    let (flow, log, start) = (Workflow::new("ticks"), Log::default(), Instant::now());
    let (sender, input) = live::<u8>(&flow, "in");
    let noted = log.clone();
    let tick = move |context: Context| {
        assert_eq!(context.get::<str>("task"), Some("work"));
        noted.push(start.elapsed().as_millis());
        async move {
            sleep(ms(10)).await;
            if start.elapsed() > ms(700) { Err("a late tick".into()) } else { Ok(()) }
        }
    };
    input.sink(sink_fn_async("work", |_| futures_util::FutureExt::map(sleep(ms(300)), Ok))).interval(ms(100), tick);
    let running = tokio::spawn(flow.run());
    sleep(ms(250)).await;
    sender.send(1).await.unwrap();
    assert_has(running.await.unwrap().unwrap_err().to_string(), &["a late tick"]);
    assert_eq!(log.all(), [100, 210, 550, 660, 770]);
}

//! Whatever passes its check runs to its end.

use std::cell::Cell;
use std::time::Duration;

use pipeline::step_fn;
use pipeline::stream::aggregation::count;
use pipeline::stream::plugin::{discard, from_iter};
use pipeline::stream::{Delivery, Ending, PeerConfig, Route, Segments, StreamError, Task, Trigger, Window, Workflow};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

#[test]
fn a_window_on_a_handle_from_before_the_grouping_is_a_mistake() {
    let flow = Workflow::new("clones");
    let task = flow.input("in", from_iter([1u8, 2])).task("task");
    let grouped = task.clone().group_by(|number| *number);
    collect("each", &grouped.window(Window::global("each"), count()).trigger(Trigger::watermark()));
    collect("all", &task.window(Window::global("all"), count()).trigger(Trigger::watermark()));
    assert_has(flow.check().unwrap_err(), &["window `all`: its task has been grouped through a clone"]);
}

#[derive(Debug, Clone, Copy)]
enum Action {
    Input,
    Task,
    FlatMap,
    FailingStep,
    Merge,
    Join,
    DeadLetters,
    GroupClone,
    Window,
    GroupedWindow,
    Route,
    Replay,
    Tune,
}

/// An action, with two numbers that pick what it applies to and its settings.
type Edit = (Action, usize, usize);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    use Action::*;
    let actions = vec![
        Input,
        Task,
        FlatMap,
        FailingStep,
        Merge,
        Merge,
        Join,
        DeadLetters,
        GroupClone,
        Window,
        GroupedWindow,
        Route,
        Replay,
        Tune,
    ];
    vec((prop::sample::select(actions), 0..840usize, 0..840usize), 1..14)
}

/// Keeps every handle that the builder has given, so that later edits can use outdated ones.
struct Handles {
    flow: Workflow,
    streams: Vec<Segments<i64>>,
    tasks: Vec<Task<i64>>,
    grouped: Vec<Task<i64, i64, i64>>,
}

fn pick<T: Clone>(all: &[T], choice: usize) -> T {
    all[choice % all.len()].clone()
}

impl Handles {
    fn add(&mut self, task: Task<i64>) {
        self.streams.push((*task).clone());
        self.tasks.push(task);
    }

    fn add_input(&mut self, name: &str, choice: usize) {
        let delivery = Delivery { max_pending: pick(&[1, 3, 100], choice), max_replays: 1, ..Delivery::default() };
        self.add(self.flow.input(name, from_iter(0..pick(&[12, 1, 0, 20], choice))).delivery(delivery));
    }

    fn add_window<K: pipeline::stream::Key>(&mut self, name: &str, task: &Task<i64, i64, K>, choice: usize) {
        let key = |number: &i64| *number;
        let window = match choice % 4 {
            0 => Window::global(name),
            1 => Window::fixed(name, key, 4),
            2 => Window::sliding(name, key, 4, 2),
            _ => Window::session(name, key, 2),
        };
        let window = task.window(window, count());
        for index in 0..1 + choice % 7 / 5 {
            let trigger = match (choice + index) % 3 {
                0 => Trigger::watermark().discarding(),
                1 => Trigger::segment(2),
                _ => Trigger::timer(ms(300)),
            };
            let firings = window.trigger(trigger).map(&format!("{name} {index}"), |firing| firing.value as i64);
            self.streams.push((*firings).clone());
        }
    }

    fn apply(&mut self, name: &str, (action, target, choice): Edit) {
        let (stream, task) = (pick(&self.streams, target), pick(&self.tasks, target));
        match action {
            Action::Input => self.add_input(name, choice),
            Action::Task => self.add(stream.task(name)),
            Action::FlatMap => self.add(stream.flat_map(name, |number| vec![number; number as usize % 3])),
            Action::FailingStep => {
                let step = step_fn("step", |call| match *call.input::<i64>()? {
                    3 => Err("not 3".into()),
                    number => Ok(number),
                });
                self.add(stream.step(step).named(name).requeue(1));
            }
            Action::Merge => self.streams.push(stream.merge(&pick(&self.streams, choice))),
            Action::Join => {
                let sides =
                    if choice % 7 == 0 { stream } else { stream.merge(&pick(&self.streams, choice).task(name)) };
                self.add(sides.join(&format!("{name} join"), |number| Some(number % 3), i64::max));
            }
            Action::DeadLetters => self.streams.push((*self.flow.dead_letters().map(name, |_| 1)).clone()),
            Action::GroupClone => self.grouped.push(task.group_by(|number| number % 2)),
            Action::Window => self.add_window(name, &task, choice),
            Action::GroupedWindow if self.grouped.is_empty() => {
                self.add_window(name, &task.group_by(|number| number % 2), choice);
            }
            Action::GroupedWindow => self.add_window(name, &pick(&self.grouped, target), choice),
            Action::Route => {
                self.add(task.task(name));
                task.route(Route::to([name]), |at| at.output % 2 == 0);
            }
            Action::Replay => drop(task.route(Route::replay(), |at| *at.output == 5)),
            Action::Tune => drop(task.peers(1 + choice % 3).batch_size(1 + choice % 5)),
        }
    }
}

fn build(edits: &[Edit], capacity: usize) -> Workflow {
    let config = PeerConfig { inbox_capacity: capacity, outbox_capacity: capacity, ..PeerConfig::default() };
    let flow = Workflow::new("random").peer_config(config);
    let mut handles = Handles { flow, streams: Vec::new(), tasks: Vec::new(), grouped: Vec::new() };
    handles.add_input("in", capacity);
    for (index, &edit) in edits.iter().enumerate() {
        handles.apply(&format!("task {index}"), edit);
    }
    for (index, stream) in handles.streams.iter().enumerate() {
        stream.output(&format!("out {index}"), discard());
    }
    handles.flow.dead_letters().output("dead", discard());
    handles.flow
}

#[test]
fn whatever_passes_its_check_runs_to_its_end() {
    // `PROPTEST_CASES` can ask for more.
    let cases = Config::default().cases.max(400);
    let config = Config { cases, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() };
    let completed = Cell::new(0);
    let outcome = TestRunner::new(config).run(&(edits(), 1..9usize), |(edits, capacity)| {
        let flow = build(&edits, capacity);
        if flow.check().is_err() {
            return Ok(());
        }
        // With paused time, a run that hangs reaches the timeout at once.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        match runtime.block_on(async { tokio::time::timeout(Duration::from_secs(3600), flow.run()).await }) {
            Err(_) => prop_assert!(false, "the run hangs"),
            // A task that follows the dead letters has nowhere to send what it rejects.
            Ok(Err(StreamError::Rejected(_))) if edits.iter().any(|edit| matches!(edit.0, Action::DeadLetters)) => {}
            Ok(Err(error)) => prop_assert!(false, "{error}"),
            Ok(Ok(summary)) => {
                prop_assert_eq!(summary.ending, Some(Ending::Completed));
                for (name, counts) in &summary.tasks {
                    prop_assert_eq!((counts.queued, counts.unmatched), (0, 0), "{}", name);
                }
                completed.set(completed.get() + 1);
            }
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(completed.get() >= 120, "only {} graphs passed their check and completed", completed.get());
}

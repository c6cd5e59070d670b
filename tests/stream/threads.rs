//! Which threads a workflow runs on, and that its results do not depend on them.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pipeline::prelude::*;
use pipeline::stream::aggregation::conj;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Registry, Segments, Task, Trigger, Window, Workflow};

use crate::support::*;

/// The last record. It is not in a task's first batch, so the task has timed its function by then.
const LAST: u32 = 39;

/// The threads on which two tasks have called their function on the last record.
#[derive(Clone, Default)]
struct Meeting(Arc<(Mutex<Vec<ThreadId>>, Condvar)>);

impl Meeting {
    /// Notes this thread, and blocks it until the other task has come too. Tasks that share a thread cannot meet.
    fn join(&self) {
        let (threads, changed) = &*self.0;
        let mut threads = threads.lock().unwrap();
        threads.push(thread::current().id());
        changed.notify_all();
        let (threads, wait) = changed.wait_timeout_while(threads, ms(20_000), |threads| threads.len() < 2).unwrap();
        drop(threads);
        assert!(!wait.timed_out(), "the other task is held up by this one");
    }
}

#[step]
fn heavy(#[input] number: &u32, #[state] meeting: &Meeting) -> u32 {
    thread::sleep(Duration::from_micros(300));
    if *number == LAST {
        meeting.join();
    }
    *number
}

async fn assert_threads_differ(add_task: impl Fn(&Segments<u32>, &Meeting) -> Task<u32, u32>) {
    let meeting = Meeting::default();
    let flow = Workflow::new("threads").state(meeting.clone());
    let input = flow.input("in", from_iter(0..=LAST));
    let left = collect("left out", &add_task(&input, &meeting).named("left").batch_size(10));
    let right = collect("right out", &add_task(&input, &meeting).named("right").batch_size(10));
    flow.run().await.unwrap();
    assert_eq!(left.all(), Vec::from_iter(0..=LAST));
    assert_eq!(right.all(), left.all());
    let threads = meeting.0.0.lock().unwrap();
    assert_ne!(threads[0], threads[1]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn heavy_steps_with_one_peer_each_run_on_different_threads() {
    assert_threads_differ(|input, _| input.step(heavy)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn heavy_pipelines_with_one_peer_each_run_on_different_threads() {
    assert_threads_differ(|input, meeting| {
        input
            .pipeline(Pipeline::builder("heavy").state(meeting.clone()).step(heavy).returning::<u32>().build().unwrap())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_busy_workflow_moves_its_tasks_to_several_threads_and_keeps_their_order() {
    let threads = Arc::new(Mutex::new(HashSet::new()));
    let (noted, seen) = (threads.clone(), threads.clone());
    // An iterator is always read on the thread of its input's task.
    let numbers = (0..).take_while(move |_| noted.lock().unwrap().len() < 2);
    let note_thread = move || {
        let name = thread::current().name().map(String::from);
        seen.lock().unwrap().extend(name.filter(|name| name.starts_with("workflow-")));
    };
    let flow = Workflow::new("threads").threads(4);
    let mut expected = Vec::new();
    for name in ["left", "right"] {
        let note_thread = note_thread.clone();
        let input = flow.input(name, from_iter(numbers.clone().take(5_000_000).inspect(move |_: &u64| note_thread())));
        expected.push(collect(&format!("{name} out"), &input));
    }
    flow.run().await.unwrap();
    assert!(threads.lock().unwrap().len() >= 2);
    for numbers in expected {
        assert!(numbers.all().into_iter().zip(0..).all(|(number, index)| number == index));
    }
}

/// Returns lines of many shapes, of which every 997th is not valid, and the numbers of those lines.
fn untidy_lines(count: u64) -> (String, Vec<u64>) {
    let (mut text, mut invalid) = (String::new(), Vec::new());
    for line in 1..=count {
        let padding = "x".repeat(if line % 9001 == 0 { 100_000 } else { line as usize % 50 });
        match line {
            _ if line % 997 == 0 => {
                invalid.push(line);
                text.push_str("{\"t\":");
            }
            _ if line % 101 == 0 => {}
            _ => write!(text, r#"{{"t":{line},"user":{},"pad":"{padding}"}}"#, line * line % 211).unwrap(),
        }
        text.push_str(if line / 5000 % 2 == 0 { "\n" } else { "\r\n" });
    }
    (text, invalid)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_results_are_the_same_for_any_threads_and_when_a_state_resumes_with_others() {
    let flow = format!(
        r#"workflow = []
        dead-letter = "dead"
        windows = [{{ id = "w", task = "in", type = "sliding", window-key = "t", range = 3000, slide = 1000, aggregation = "count" }}]
        triggers = [{{ window-id = "w", on = "watermark", refinement = "discarding", sync = "out" }}]
        {}{DEAD}"#,
        IN_AND_OUT.replace("\"in.jsonl\"", "\"in.jsonl\"\ngroup-by-key = \"user\""),
    );
    let (text, invalid) = untidy_lines(40_000);
    let mut results = Vec::new();
    for runs in [&[1][..], &[4], &[3, 1, 2]] {
        let folder = Folder::new(&flow, "");
        folder.write("in.jsonl", &text);
        for (run, &threads) in (1..).zip(runs) {
            let flow = Workflow::load(folder.path("flow.toml"), &Registry::default()).unwrap();
            let monitor = flow.monitor();
            let stop = until(|| run < runs.len() as u64 && monitor.summary()["in"].read > run * 10_000);
            flow.threads(threads).checkpoints(folder.path("state.db")).run_until(stop).await.unwrap();
        }
        let dead = folder.text("dead.jsonl").replace(folder.path("").to_str().unwrap(), "");
        results.push((folder.text("out.jsonl"), dead));
    }
    let lines = values(&results[0].1).into_iter().map(|dead| dead["at"]["line"].to::<u64>().unwrap());
    assert_eq!(Vec::from_iter(lines), invalid);
    assert!(results.iter().all(|result| *result == results[0]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_window_over_plain_data_gets_its_segments_in_order_on_any_threads() {
    let flow = Workflow::new("threads").threads(4);
    let window = flow
        .input("in", from_iter(0..300_000u64))
        .filter("even", |number| number % 2 == 0)
        .group_by(|number| number % 3000)
        .window(Window::fixed("w", |number: &u64| *number, 30_000), conj());
    let firings = collect("out", &window.trigger(Trigger::watermark().discarding()));
    flow.run().await.unwrap();
    let firsts = (0..300_000).step_by(30_000).flat_map(|lower| (lower..lower + 3000).step_by(2));
    let expected = firsts.map(|first| Vec::from_iter((0..10).map(|nth| first + nth * 3000)));
    assert!(firings.all().into_iter().map(|firing| firing.value).eq(expected));
}

/// An input writes its records over those that the window has finished with.
#[tokio::test]
async fn no_field_of_an_earlier_record_shows_in_a_later_one() {
    let flow = format!(
        r#"workflow = []
        windows = [{{ id = "w", task = "in", type = "global", aggregation = "conj" }}]
        triggers = [{{ window-id = "w", on = "segment", threshold = 1, refinement = "discarding", sync = "out" }}]
        {IN_AND_OUT}"#
    );
    let record = |n: usize| match n * n % 7 {
        0 => format!(r#"{{"a":{n},"b":"{}"}}"#, "x".repeat(n % 90)),
        1 => format!(r#"{{"a":"{n}","b":[{n}]}}"#),
        2 => format!(r#"{{"b":{n}}}"#),
        _ => n.to_string(),
    };
    let records = Vec::from_iter((0..6000).map(record));
    let folder = Folder::new(&flow, &records.join(" "));
    folder.run(&Registry::default()).await.unwrap();
    let fired = values(&folder.text("out.jsonl"));
    assert_eq!(Vec::from_iter(fired.iter().map(|firing| firing["value"][0].to_string())), records);
}

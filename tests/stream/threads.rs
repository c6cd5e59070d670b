//! Which threads a task's function runs on.

use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pipeline::prelude::*;
use pipeline::stream::plugin::from_iter;
use pipeline::stream::{Segments, Task, Workflow};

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

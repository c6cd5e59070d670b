//! The observer of a pipeline on the dashboard.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Tally;
use super::record::{self, Attempts, Revealed, Run, Span, excerpt};
use crate::admin::limits::{ATTEMPTS, CALLS, RUNS, SLOW_RUNS};
use crate::admin::live::Feed;
use crate::core::lock;
use crate::records::Time;
use crate::{Call, Completion, Description, Observer, Output, RunObserver, Status, Tags};

pub(super) struct Recorder {
    pub books: Mutex<Books>,
    name: String,
    feed: Feed,
    revealed: Arc<Revealed>,
    this: Weak<Self>,
}

/// A background sink adds to it after the run has ended.
pub(super) type Record = Arc<Mutex<Run>>;

#[derive(Default)]
pub(super) struct Books {
    pub started: u64,
    pub runs: Tally,
    pub calls: Vec<Tally>,
    pub recent: VecDeque<Record>,
    /// Apart, so that good runs do not push them out.
    pub failed: VecDeque<Record>,
    /// The slowest first, each with its duration and its end.
    pub slowest: Vec<(Duration, Instant, Record)>,
}

/// Or one bad minute would hide all later ones.
const SLOW_RUN_AGE: Duration = Duration::from_secs(600);

impl Recorder {
    pub fn new(description: &Description, feed: Feed, revealed: Arc<Revealed>) -> Arc<Self> {
        let books = Books { calls: vec![Tally::default(); description.components.len()], ..Books::default() }.into();
        Arc::new_cyclic(|this| Self { books, name: description.name.clone(), feed, revealed, this: this.clone() })
    }
}

impl Observer for Recorder {
    fn run_started(&self, output: &Output, tags: &Tags) -> Option<Arc<dyn RunObserver>> {
        let id = {
            let started = &mut lock(&self.books).started;
            *started += 1;
            *started
        };
        let run = Run {
            id,
            uid: output.tag().uid().into(),
            author: excerpt(format_args!("{}", output.tag().author())),
            tags: excerpt(format_args!("{tags}")),
            started_at: Time::now().millis(),
            input: output.frame().input.item(0).and_then(|input| self.revealed.show(input)),
            span: Span::RUNNING,
            calls: Vec::new(),
            calls_left_out: 0,
        };
        let (run, attempts) = (Arc::new(run.into()), Mutex::default());
        Some(Arc::new(Recording {
            recorder: self.this.upgrade()?,
            started: Instant::now(),
            run,
            attempts,
            tags: tags.clone(),
        }))
    }
}

struct Recording {
    recorder: Arc<Recorder>,
    started: Instant,
    tags: Tags,
    run: Record,
    /// Of the calls that have not ended, by component and object.
    attempts: Mutex<HashMap<(usize, usize), Attempts>>,
}

impl Recording {
    fn keep_in(&self, list: &mut VecDeque<Record>) {
        if list.len() == RUNS {
            list.pop_back();
        }
        list.push_front(self.run.clone());
    }

    fn keep_as_failed(&self, books: &mut Books) {
        if !books.failed.iter().any(|kept| Arc::ptr_eq(kept, &self.run)) {
            self.keep_in(&mut books.failed);
        }
    }

    fn publish(&self, kind: &str, span: &Span, mut more: impl FnMut(&mut serde_json::Value)) {
        self.recorder.feed.publish(kind, span.status, || {
            let (Span { status, ms, error, .. }, tags) = (span, serde_json::Value::from_iter(self.tags.iter()));
            let mut event =
                json!({ "pipeline": self.recorder.name, "status": status, "ms": ms, "error": error, "tags": tags });
            more(&mut event);
            event
        });
    }
}

impl RunObserver for Recording {
    fn attempt_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let (span, mut open) = (Span::ending(self.started.elapsed(), completion), lock(&self.attempts));
        let Attempts { attempts, attempt_count } = open.entry((call.node.position, call.index)).or_default();
        attempts.truncate(ATTEMPTS - 1);
        attempts.push(span);
        *attempt_count += 1;
    }

    fn call_ended(&self, call: &Call<'_>, completion: &Completion<'_>) {
        let (component, span) = (call.node.position, Span::ending(self.started.elapsed(), completion));
        let attempts = lock(&self.attempts).remove(&(component, call.index)).unwrap_or_default();
        let retries = attempts.attempt_count.saturating_sub(1);
        self.publish("call", &span, |event| {
            (event["component"], event["retries"]) = (call.id().into(), retries.into())
        });
        {
            let books = &mut *lock(&self.recorder.books);
            books.calls[component].add(completion, span.error.as_ref());
            books.calls[component].retries += retries;
            if completion.status == Status::Failed && call.node.is_background() {
                self.keep_as_failed(books);
            }
        }
        let mut run = lock(&self.run);
        if run.calls.len() >= CALLS + if span.error.is_some() { CALLS / 10 } else { 0 } {
            run.calls_left_out += 1;
            return;
        }
        let made = || call.cell().kept().into_iter().flat_map(|slot| slot.newest_first());
        let mut values = Vec::from_iter(made().take(ATTEMPTS).filter_map(|value| self.recorder.revealed.show(value)));
        values.reverse();
        let object = call.node.kind.map(|_| call.index);
        run.calls.push(record::Call { component, object, span, attempts, results: made().count(), values });
    }

    fn run_ended(&self, completion: &Completion<'_>) {
        let span = Span::ending(completion.elapsed, completion);
        self.publish("run", &span, |event| event["uid"] = lock(&self.run).uid.clone().into());
        lock(&self.run).span = span.clone();
        let books = &mut *lock(&self.recorder.books);
        books.runs.add(completion, span.error.as_ref());
        self.keep_in(&mut books.recent);
        let now = self.started + completion.elapsed;
        books.slowest.retain(|&(_, ended, _)| now < ended + SLOW_RUN_AGE);
        let rank = books.slowest.partition_point(|&(elapsed, ..)| elapsed >= completion.elapsed);
        books.slowest.insert(rank, (completion.elapsed, now, self.run.clone()));
        books.slowest.truncate(SLOW_RUNS);
        if span.error.is_some() {
            self.keep_as_failed(books);
        }
    }
}

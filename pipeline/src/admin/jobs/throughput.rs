//! Follows the queue's events, for the chart and for live queries.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use crate::admin::live::Feed;
use crate::core::lock;
use crate::jobs::{Event, EventKind, Queue};
use crate::records::Time;

const STEP_MILLIS: i64 = 2000;
const STEPS: i64 = 150;

/// How many attempts completed and failed.
#[derive(Default)]
pub(in crate::admin) struct Throughput(Mutex<Attempts>);

#[derive(Default)]
struct Attempts {
    by_step: BTreeMap<i64, [u64; 2]>,
    totals: [u64; 2],
    first_step: Option<i64>,
}

fn this_step() -> i64 {
    Time::now().millis() / STEP_MILLIS
}

impl Throughput {
    fn add(&self, kind: &EventKind) {
        let outcome = match kind {
            EventKind::Complete => 0,
            EventKind::Failed(_) | EventKind::FailedAttempt(_) => 1,
            _ => return,
        };
        let Attempts { by_step, totals, .. } = &mut *lock(&self.0);
        by_step.entry(this_step()).or_default()[outcome] += 1;
        totals[outcome] += 1;
        if by_step.len() as i64 > STEPS + 1 {
            by_step.pop_first();
        }
    }

    pub fn totals(&self) -> [u64; 2] {
        lock(&self.0).totals
    }

    /// Per second, for each step that it has seen whole.
    pub fn recent(&self) -> Vec<Value> {
        let (attempts, now) = (lock(&self.0), this_step());
        let rates = |step| {
            let counts = attempts.by_step.get(&step).copied().unwrap_or_default();
            let [complete, failed] = counts.map(|count| count as f64 * 1000.0 / STEP_MILLIS as f64);
            json!({ "time": (step + 1) * STEP_MILLIS, "value": { "complete": complete, "failed": failed } })
        };
        (attempts.first_step.unwrap_or(now).max(now - STEPS)..now).map(rates).collect()
    }
}

pub(in crate::admin) async fn follow(queue: Queue, throughput: Arc<Throughput>, feed: Feed) {
    let mut events = loop {
        match queue.events().await {
            Ok(events) => break events,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    };
    lock(&throughput.0).first_step = Some(this_step() + 1);
    loop {
        match events.next().await {
            Ok(event) => {
                throughput.add(&event.kind);
                feed.publish("job", event.kind.name(), || described(&event));
            }
            // The page's own reads report an outage.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

pub(in crate::admin) fn described(Event { kind, job_id, job_type, at, .. }: &Event) -> Value {
    let mut event = json!({ "event": kind.name(), "id": job_id, "type": job_type, "at": at });
    match kind {
        EventKind::Progress(progress) => event["progress"] = json!(progress),
        EventKind::FailedAttempt(error) | EventKind::Failed(error) | EventKind::Error(error) => {
            event["error"] = json!(error)
        }
        _ => {}
    }
    event
}

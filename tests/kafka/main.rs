//! The Kafka plugins, against the broker tansu and against librdkafka's mock cluster.
#![cfg(unix)]

mod broker;
mod faults;

use std::time::Duration;

use pipeline::stream::{Monitor, StreamError, Summary, Workflow};

/// Runs it until that holds, or it ends by itself.
async fn run_until(flow: Workflow, holds: impl Fn(&Summary) -> bool) -> Result<Summary, StreamError> {
    let monitor: Monitor = flow.monitor();
    let stop =
        tests::stores::until(async || Some(monitor.summary()).is_some_and(|now| !now.tasks.is_empty() && holds(&now)));
    tokio::time::timeout(Duration::from_secs(60), flow.run_until(stop)).await.expect("it never came to pass")
}

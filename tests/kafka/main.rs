//! The Kafka plugins, against the broker tansu and against librdkafka's mock cluster.
#![cfg(unix)]

mod broker;
mod faults;
mod logs;
mod messages;
mod placement;
mod relay;
mod sasl;

use std::time::Duration;

use pipeline::stream::{Monitor, StreamError, Summary, Workflow};
use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};

fn producer(brokers: &str, settings: &[(&str, &str)]) -> FutureProducer {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("linger.ms", "0");
    for (key, value) in settings {
        config.set(*key, *value);
    }
    config.create().unwrap()
}

/// Adds numbers to the topic `numbers`. A number has the same timestamp on any broker, as on the replicas of a partition.
async fn add_numbers(brokers: &str, numbers: impl IntoIterator<Item = u32>) {
    let producer = producer(brokers, &[]);
    for number in numbers {
        let text = number.to_string();
        let record =
            FutureRecord::<str, _>::to("numbers").payload(&text).timestamp(1_700_000_000_000 + i64::from(number));
        producer.send(record, Duration::ZERO).await.unwrap();
    }
}

/// Runs it until that holds, or it ends by itself.
async fn run_until(flow: Workflow, holds: impl Fn(&Summary) -> bool) -> Result<Summary, StreamError> {
    let monitor: Monitor = flow.monitor();
    let stop =
        tests::stores::until(async || Some(monitor.summary()).is_some_and(|now| !now.tasks.is_empty() && holds(&now)));
    tokio::time::timeout(Duration::from_secs(60), flow.run_until(stop)).await.expect("it never came to pass")
}

//! Writes and reads a Kafka topic with a workflow, beside bare loops over librdkafka.
//!
//! The broker is librdkafka's mock cluster, which costs little, so the times are mostly those of the clients.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pipeline::records::Value;
use pipeline::stream::Workflow;
use pipeline::stream::plugin::{discard, from_iter, from_kafka, to_kafka};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::types::RDKafkaErrorCode::QueueFull;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;

const ROUNDS: usize = 5;
/// The mock cluster keeps only the last 5 MiB of each partition.
const RECORDS_PER_PARTITION: usize = 25_000;

fn records(count: usize) -> Vec<Value> {
    let record =
        |n: usize| json!({"time": n, "user": format!("user-{}", n % 10_000), "path": "/api/orders", "amount": n % 500});
    (0..count).map(|n| Value::of(&record(n)).unwrap()).collect()
}

fn config(brokers: &str) -> ClientConfig {
    ClientConfig::from_iter([("bootstrap.servers".into(), brokers.into())])
}

/// Writes with the same guarantee, key and header as our output, but waits for the broker only at the end.
fn write_bare(brokers: &str, records: Vec<Value>) {
    let producer: ThreadedProducer<DefaultProducerContext> =
        config(brokers).set("enable.idempotence", "true").create().unwrap();
    for (number, record) in records.iter().enumerate() {
        let (key, value) = (record["user"].text(), serde_json::to_vec(record).unwrap());
        let headers = OwnedHeaders::new().insert(Header { key: "id", value: Some(&format!("flow/out/0/{number}")) });
        let mut message = BaseRecord::to("bare").key(&*key).payload(&value).headers(headers);
        while let Err((error, unsent)) = producer.send(message) {
            assert!(matches!(error, KafkaError::MessageProduction(QueueFull)), "{error}");
            std::thread::sleep(Duration::from_millis(1));
            message = unsent;
        }
    }
    while producer.in_flight_count() > 0 {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[tokio::main]
async fn write_ours(brokers: &str, records: Vec<Value>) {
    let flow = Workflow::new("write");
    let output = to_kafka(brokers, "ours").partition_key(|record: &Value| record["user"].clone());
    flow.input("in", from_iter(records)).output("out", output);
    flow.run().await.unwrap();
}

/// Returns the seconds until the last record, which is parsed into the same type as ours. The default backoff of a
/// second would idle the consumer.
fn read_bare(brokers: &str, partitions: i32, count: usize) -> f64 {
    let start = Instant::now();
    let consumer: BaseConsumer =
        config(brokers).set("group.id", "bare").set("fetch.queue.backoff.ms", "10").create().unwrap();
    let mut assigned = TopicPartitionList::new();
    for partition in 0..partitions {
        assigned.add_partition_offset("ours", partition, Offset::Beginning).unwrap();
    }
    consumer.assign(&assigned).unwrap();
    for _ in 0..count {
        let message = consumer.poll(Duration::from_secs(10)).expect("the topic has every record").unwrap();
        black_box(serde_json::from_slice::<Value>(message.payload().unwrap()).unwrap());
    }
    start.elapsed().as_secs_f64()
}

/// Returns the seconds until the output has the last record.
#[tokio::main]
async fn read_ours(brokers: String, count: usize) -> f64 {
    let (start, mut elapsed) = (Instant::now(), Duration::ZERO);
    let build =
        move |flow: &Workflow| drop(flow.input("in", from_kafka::<Value>(&brokers, "ours")).output("out", discard()));
    let flow = Workflow::partitioned("read", build);
    let monitor = flow.monitor();
    let all_read = async {
        while monitor.summary().tasks.get(1).is_none_or(|(_, counts)| counts.written < count as u64) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        elapsed = start.elapsed();
    };
    flow.run_until(all_read).await.unwrap();
    elapsed.as_secs_f64()
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Prints the round with the median ratio. Each round has the seconds of the bare loop, and ours.
fn report(name: &str, count: usize, mut rounds: Vec<(f64, f64)>) {
    rounds.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (bare, ours) = rounds[ROUNDS / 2];
    let [bare, ours] = [bare, ours].map(|seconds| count as f64 / seconds);
    println!("{name} {count} records: a bare loop {bare:.0}/s, a workflow {ours:.0}/s: {:.2} x", ours / bare);
}

fn main() {
    for partitions in [1, 16] {
        let count = partitions as usize * RECORDS_PER_PARTITION;
        let (mut writes, mut reads) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let cluster = MockCluster::new(1).unwrap();
            for topic in ["bare", "ours"] {
                cluster.create_topic(topic, partitions, 1).unwrap();
            }
            let brokers = cluster.bootstrap_servers();
            let (for_bare, for_ours) = (records(count), records(count));
            writes.push((seconds(|| write_bare(&brokers, for_bare)), seconds(|| write_ours(&brokers, for_ours))));
            reads.push((read_bare(&brokers, partitions, count), read_ours(brokers.clone(), count)));
        }
        report("writing", count, writes);
        report("reading", count, reads);
    }
}

//! `partitioned-by` is checked against the partitions in which keys are found.

use pipeline::records::Value;
use pipeline::stream::plugin::{discard, from_kafka};
use pipeline::stream::{StreamError, Summary, Workflow};
use rdkafka::producer::FutureRecord;
use serde_json::json;
use tests::assert_has;
use tests::stores::ms;

use crate::faults::{Mock, mock};
use crate::{producer, run_until};

const USERS: u64 = 60;

/// Sends two sales for each user, to the partition that `choose` gives for the user and the round, or else by the partitioner.
async fn sell(mock: &Mock, topic: &str, partitioner: &str, choose: fn(u64, u64) -> Option<u64>) {
    mock.create_topic(topic, 3, 1).unwrap();
    let producer = producer(&mock.bootstrap_servers(), &[("partitioner", partitioner)]);
    for round in 0..2 {
        for number in 0..USERS {
            // The names have every length modulo 4, and bytes beyond ASCII.
            let user = format!("é{}{number}", "u".repeat(number as usize % 7));
            let sale = json!({"user": user}).to_string();
            let partition = choose(number, round).map(|partition| partition as i32);
            producer
                .send(FutureRecord { partition, ..FutureRecord::to(topic).key(&user).payload(&sale) }, ms(0))
                .await
                .unwrap();
        }
    }
}

async fn read(mock: &Mock, topics: &'static [&str], field: &'static str) -> Result<Summary, StreamError> {
    let brokers = mock.bootstrap_servers();
    let flow = Workflow::partitioned(topics[0], move |flow| {
        for &topic in topics {
            let input = from_kafka::<Value>(&brokers, topic).partitioned_by(field);
            flow.input(topic, input).output(&format!("{topic} out"), discard());
        }
    });
    run_until(flow, |now| topics.iter().all(|&topic| now[topic].read == 2 * USERS)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_usual_partitioners_pass() {
    let mock = mock();
    for topic in [&["murmur2_random"], &["consistent_random"], &["fnv1a_random"]] {
        sell(&mock, topic[0], topic[0], |_, _| None).await;
        assert_eq!(read(&mock, topic, "user").await.unwrap().warnings, [""; 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_in_two_partitions_is_rejected() {
    let mock = mock();
    sell(&mock, "mixed", "murmur2", |user, round| Some((user + round) % 3)).await;
    assert_has(read(&mock, &["mixed"], "user").await.unwrap_err(), &["too, so the topic is not partitioned by user"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_cannot_be_checked_is_a_warning() {
    let mock = mock();
    sell(&mock, "own", "murmur2", |user, _| Some(user % 3)).await;
    assert_has(read(&mock, &["own"], "user").await.unwrap().warnings.concat(), &["no usual partitioner"]);
    assert_has(read(&mock, &["own"], "usr").await.unwrap().warnings.concat(), &["lacks the field `usr`"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn topics_with_different_partitioners_are_told_of() {
    let mock = mock();
    sell(&mock, "java", "murmur2", |_, _| None).await;
    sell(&mock, "python", "consistent", |_, _| None).await;
    assert_has(read(&mock, &["java", "python"], "user").await.unwrap().warnings.concat(), &["different partitioners"]);
}
